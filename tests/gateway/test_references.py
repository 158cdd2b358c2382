"""References from nodes and from MQTT, and `softgauge-edge correction`."""

import json

from click.testing import CliRunner
from pytest import approx

from softgauge_edge.cli import main
from tests.peers import wait_for
from tests.peers.proxy import Proxy
from tests.sensors import bias_reference


def near(value):
    return approx(value, abs=0.2)


def correction(running, *arguments):
    result = CliRunner().invoke(main, ["correction", str(running.path), "--json", *arguments])
    assert result.exit_code == 0, result.output
    return json.loads(result.output)[0]


def events(running):
    path = running.state_dir / "corrections.jsonl"
    return [json.loads(line)["event"] for line in path.read_text().splitlines()] if path.exists() else []


def test_a_lab_result_from_two_nodes_applies_once_can_be_amended_and_survives_a_kill(
    server, tags, gateway, scada, sensor
):
    nodes = tags.add(a=1, result=0, taken={"type": "DateTime", "value": "2020-01-01T00:00:00Z"})
    reference = {"node": nodes["result"], "time_node": nodes["taken"], "scale": 0.1}
    sensors = {
        "ash": {"model": sensor({"a": 1}, reference=bias_reference(every=10_000)), "reference": reference}
    }
    with Proxy(server.port) as link, gateway(link.port, sensors, nodes) as running:
        sampled = scada.expect("ash", reason="reference_overdue", value=1)["time"]
        wait_for(lambda: events(running) == ["unmatched"])
        tags.set(result=40, taken=sampled)
        scada.expect("ash", value=near(4))
        link.cut()
        running.logged("Cannot reach")
        tags.set(result=30)
        link.mend()
        scada.expect("ash", value=near(3))
        wait_for(lambda: events(running) == ["unmatched", "applied", "amended"])
        assert correction(running)["applied"] == 1

        running.process.kill()
        running.process.wait()
        assert correction(running)["correction"] == near(2)
        running.start()
        sampled = scada.expect("ash", quality="good", value=near(3))["time"]
        for _ in range(12):
            scada.expect("ash")
        assert correction(running)["applied"] == 1
        assert "reference 4 of" in running.log


def test_results_over_mqtt_obey_freeze_and_reset(server, tags, gateway, scada, sensor):
    def send(value, name="ash", **state):
        sampled = scada.expect(name, **state)["time"]
        scada.publish(f"plant/reference/{name}", {"value": value, "time": sampled})
        return sampled

    sensors = {"ash": sensor({"a": 1}, reference=bias_reference(every=10_000)), "plain": sensor({"a": 1})}
    with gateway(server.port, sensors, tags.add(a=1), mqtt={"references": True}) as running:
        sampled = send(3, reason="reference_overdue")
        scada.publish("plant/reference/ash", {"value": 3, "time": sampled})
        scada.expect("ash", value=near(3))
        assert correction(running, "ash", "--freeze")["frozen"]
        send(9, quality="good")
        wait_for(lambda: events(running) == ["applied", "freeze", "frozen"])
        scada.expect("ash", value=near(3))
        send(6, "plain", quality="good")
        scada.expect("plain", reason="drift", value=near(6), uncorrected=1)
        assert correction(running, "plain")["alarm"]
        assert not correction(running, "plain", "--accept")["alarm"]
        scada.expect("plain", quality="good", value=near(6))

        for arguments, remedy in [(["ahs"], "Did you mean 'ash'"), (["--reset"], "or give --all")]:
            refused = CliRunner().invoke(main, ["correction", str(running.path), *arguments])
            assert (refused.exit_code, remedy in refused.output) == (2, True)

        running.stop()
        assert correction(running, "--all", "--reset").items() >= {"correction": 0, "frozen": True}.items()
        assert not correction(running, "ash", "--unfreeze")["frozen"]
        assert events(running)[-2:] == ["reset", "unfreeze"]
        running.start()
        scada.expect("ash", value=1)


def test_an_analyser_tag_corrects_without_flooding_the_log_and_a_held_result_counts_once(
    server, tags, gateway, scada, sensor
):
    nodes = tags.add(a=1, y=4, slow=1)
    sensors = {
        "nox": sensor({"a": 1}, reference=bias_reference(every=1, ride_through=50)),
        "cycling": {
            "model": sensor({"a": 1}, reference=bias_reference(every=500)),
            "tags": {"y": nodes["slow"]},
        },
    }
    with gateway(server.port, sensors, nodes) as running:
        scada.expect("nox", quality="good", value=near(4))
        tags.set(slow=1.01)
        wait_for(lambda: correction(running, "cycling")["last_value"] == 1.01)
        tags.set("BadSensorFailure", y=0)
        scada.expect("nox", reason="riding_through:y", value=near(4))
        assert running.log.count("Sensor 'nox': reference") == 1

        applied = correction(running, "cycling")["applied"]
        running.stop()
        running.start()
        for _ in range(3):
            scada.expect("cycling")
        assert correction(running, "cycling")["applied"] == applied
