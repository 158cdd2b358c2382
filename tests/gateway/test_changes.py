"""`reload`, `try`, `promote` and `rollback`, on a running gateway."""

import getpass
import json
import tomllib
from datetime import datetime, timedelta

import pytest
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.commands import changing
from softgauge_edge.sensor.file import file_id
from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.service import orders
from tests.peers import wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer, node
from tests.sensors import linear_sensor

COMMENT = "# Signed off by the shift.\n"


class Site:
    """The sensor y is 2 × a at first. Its own table maps a, and `[tags]` the rest."""

    def __init__(self, gateway, scada):
        self.gateway, self.scada, self.folder = gateway, scada, gateway.folder

    def run(self, command, *arguments):
        return CliRunner().invoke(main, [command, str(self.gateway.path), *map(str, arguments)])

    def model(self, name, weights, **fields):
        return linear_sensor(self.folder / f"{name}.onnx", weights, period=0.2, **fields)

    def runs(self, path):
        model = file_id(path.read_bytes())
        wait_for(lambda: [e["model"] for e in self.scada.json("plant/value/y")][-1:] == [model], path.name)

    def audit(self, event):
        [log] = (self.gateway.state_dir / "audit").iterdir()
        return [line for line in map(json.loads, log.read_text().splitlines()) if line["event"] == event]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    tags = {"a": 1.0, "b": 5.0, "broken": {"value": 1.0, "status": "BadSensorFailure"}}
    with OpcuaServer(folder, tags) as server, Mosquitto(folder) as broker, Subscriber(broker) as scada:
        sensors = {"y": {"model": "first.onnx", "tags": {"a": node("a")}}}
        site = Site(Gateway(folder, server.endpoint, broker.url, sensors, ["b", "broken"]), scada)
        site.gateway.path.write_text(COMMENT + site.gateway.path.read_text())
        site.model("first", {"a": 2.0})
        with site.gateway:
            site.runs(folder / "first.onnx")
            yield site


def test_a_refused_reload_fails_with_its_cause(site):
    text = site.gateway.path.read_text()
    site.gateway.path.write_text(text.replace("first.onnx", "absent.onnx"))
    refused = site.run("reload")
    assert refused.exit_code == 1 and "absent.onnx" in refused.output
    site.gateway.path.write_text(text)
    assert site.run("reload").exit_code == 0
    assert site.audit("reload")[-1]["user"] == getpass.getuser()


def test_what_cannot_run_or_does_not_exist_changes_nothing(site):
    text = site.gateway.path.read_text()
    for arguments, cause in [
        (["try", "y", site.model("unmapped", {"c": 1.0})], "needs a node"),
        (["try", "y", site.model("other", {"a": 1.0}, target="z")], "a sensor of its own"),
        (["try", "y", site.folder / "first.onnx"], "already"),
        (["promote", "y"], "has no candidate"),
        (["rollback", "y"], "none to go back to"),
    ]:
        assert cause in site.run(*arguments).output
    configure = ["workbench", "configure", str(site.gateway.path), "--was"]
    assert "edited meanwhile" in CliRunner().invoke(main, [*configure, "0"], input="").output
    digest = json.loads(CliRunner().invoke(main, ["workbench", "describe", configure[2]]).output)["digest"]
    moved = json.dumps({"text": text.replace('"off"', '"127.0.0.1:0"')})
    assert "needs a restart" in CliRunner().invoke(main, [*configure, digest], input=moved).output
    assert site.gateway.path.read_text() == text


def test_a_candidate_without_values_is_not_promoted(site):
    assert site.run("try", "y", site.model("dead", {"broken": 1.0})).exit_code == 0
    refused = site.run("promote", "y")
    assert refused.exit_code == 1 and "not giving values" in refused.output


def test_a_failed_model_needs_a_reason_and_is_rolled_back_though_the_old_file_has_gone(site):
    failed = site.model(
        "failed", {"b": 3.0}, verdict=Verdict("fail", "Fails: it is no better than the mean.")
    )
    site.run("try", "y", failed)
    refused = site.run("promote", "y")
    assert refused.exit_code == 1 and "no better than the mean" in refused.output
    assert site.run("promote", "y", "--despite", "probe a is gone").exit_code == 0
    site.runs(failed)
    [swap] = site.audit("model")
    assert swap["user"] == getpass.getuser() and "probe a is gone" in swap["note"]
    assert "candidate" not in tomllib.loads(site.gateway.path.read_text())["sensors"][0]

    first = (site.folder / "first.onnx").rename(site.folder / "first.archived")
    assert site.run("rollback", "y").exit_code == 0
    site.runs(first)
    assert site.gateway.path.read_text().startswith(COMMENT)


def test_a_sound_candidate_is_promoted_once_it_gives_values(site):
    site.run("try", "y", sound := site.model("sound", {"a": 2.5}))
    wait_for(lambda: site.run("promote", "y").exit_code == 0, "its promotion")
    site.runs(sound)


def test_an_estimate_stands_until_the_first_of_a_slower_model(site):
    slow = linear_sensor(site.folder / "slow.onnx", {"b": 1.0}, period=2.0)
    site.run("try", "y", slow)
    assert site.run("promote", "y", "--despite", "it has yet to tick").exit_code == 0
    site.runs(slow)
    estimates = site.scada.json("plant/value/y")
    swap = [estimate["model"] for estimate in estimates].index(file_id(slow.read_bytes()))
    last, first = estimates[swap - 1 : swap + 1]
    between = datetime.fromisoformat(first["time"]) - timedelta(milliseconds=1)
    told = json.loads(site.run("explain", "y", "--at", between.isoformat(), "--json").output)
    assert (told["at"], told["value"]) == (last["time"], pytest.approx(last["value"]))
    assert site.run("explain", "y", "--at", first["time"], "--since", between.isoformat()).exit_code == 0


def test_a_service_that_fails_to_start_again_and_again_counts_as_stopped(tmp_path, monkeypatch):
    gateway = Gateway(tmp_path, "opc.tcp://127.0.0.1:1", "mqtt://127.0.0.1:1", {"y": "first.onnx"}, ["a"])
    site = Site(gateway, None)
    site.model("first", {"a": 2.0})
    attempts = iter([True, False])
    monkeypatch.setattr(changing, "in_use", lambda folder: next(attempts))
    monkeypatch.setattr(orders, "PATIENCE", 0.1)
    tried = site.run("try", "y", site.model("second", {"a": 3.0}))
    assert tried.exit_code == 0 and "not running" in tried.output and "candidate" in gateway.path.read_text()
