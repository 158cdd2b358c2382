"""A redundant pair and a further server: three of node-opcua, each with values of its own."""

import signal
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import polars as pl
import pytest
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.sensor.spec import Feature
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.terminal import describe, fetch
from softgauge_trainer.cli import main as trainer
from tests.peers import free_port, wait_for
from tests.peers.opcua import OpcuaServer, node
from tests.peers.proxy import Proxy

THEN = 1_700_000_000


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    options = {"modes": ["None", "SignAndEncrypt"], "policies": ["Basic256Sha256"], "path": "/dcs"}
    tags = [{"load": {"value": n, "history": [[THEN, 10 * n]]}} for n in (1, 2)]
    tags[0]["only_a"] = 0
    servers = [OpcuaServer(tmp_path_factory.mktemp("twin"), each, **options) for each in tags]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(OpcuaServer.start, servers))
        yield servers
    finally:
        for server in servers:
            server.kill()


@pytest.fixture
def pair(twins):
    for server in twins:
        server.set_service_level(255)
        server.set_fastest_publishing(0.05)
    return twins


def address(peer):
    return f"opc.tcp://127.0.0.1:{peer.port}"


@pytest.fixture
def plant(gateway, sensor, tags):
    """Sensor `dcs` reads the pair, `cems` the further server, and `both` reads both."""

    def make(a, b, cems, **tables):
        nox = tags.add(nox={"value": 40, "history": [[THEN, 30]]})["nox"]
        sensors = {
            "dcs": sensor({"load": 1}, target="dcs"),
            "cems": sensor({"nox": 1}, target="cems"),
            "both": sensor({"load": 1, "nox": 1}),
        }
        running = gateway(
            a.port, sensors, {"load": node("load"), "nox": {"source": "cems", "node": nox}}, **tables
        )
        running.config["opcua"]["endpoint"] = [address(a), address(b)]
        running.config["sources"] = {"cems": {"endpoint": address(cems), "security": "none"}}
        return running

    return make


def edge(running, command, *arguments, input=None):
    running.write()
    return CliRunner().invoke(main, [command, str(running.path), *arguments], input=input)


def test_each_source_fails_alone_and_a_pair_follows_its_service_levels(pair, server, plant, scada):
    a, b = pair
    status = StatusSettings(listen=f"127.0.0.1:{free_port()}")
    a.set_service_level(150)
    with Proxy(b.port) as to_b, Proxy(server.port) as to_cems:
        running = plant(a, to_b, to_cems, status={"listen": status.listen})
        running.write()
        with running:
            scada.expect("both", quality="good", value=42)
            seen = len(scada.estimates("dcs"))
            to_cems.cut()
            scada.expect("both", quality="bad", reason="unavailable:nox")
            assert "bad" not in {e["quality"] for e in scada.estimates("dcs")[seen:]}
            snapshot = fetch(status)
            assert [problem.partition(":")[0] for problem in snapshot.problems] == ["OPC UA cems"]
            assert {tag.name: tag.state for tag in snapshot.plant.tags} == {"load": "good", "nox": "bad"}
            assert f"standby    {address(a)}, ServiceLevel 150" in describe(snapshot)
            metrics = urlopen(f"http://{status.listen}/metrics").read().decode()
            assert 'softgauge_source_connected{source="cems"} 0.0' in metrics
            assert 'softgauge_source_connected{source="opcua"} 1.0' in metrics
            to_cems.mend()
            scada.expect("cems", quality="good")

            seen = len(scada.estimates("cems"))
            b.set_service_level(100)
            scada.expect("dcs", quality="good", value=1)
            wait_for(lambda: b.counts()["subscriptions"] == 0)
            b.set_service_level(1)
            a.set_service_level(0)
            scada.expect("dcs", quality="bad")
            assert "ServiceLevel 0 (in maintenance)" in fetch(status).plant.problem
            b.set_service_level(200)
            scada.expect("dcs", quality="good", value=2)
            a.set_service_level(255)
            to_b.stall()
            scada.expect("dcs", quality="good", value=1)
            assert fetch(status).plant.sources[0].failovers == 3
            # It is the keep-alives that tell, sooner than any request's timeout.
            assert f"Failing over to {address(a)}. Cannot reach" not in running.log
            to_b.mend()
            wait_for(lambda: fetch(status).plant.sources[0].servers[1].state == "standby")
            a.set_service_level(199)
            scada.expect("dcs", quality="good", value=2)
            assert "bad" not in {e["quality"] for e in scada.estimates("cems")[seen:]}

            # A reload that drops one source leaves the other's session alone.
            before = b.counts()
            del running.config["sources"], running.config["tags"]["nox"], running.config["sensors"][1:]
            assert running.reload()
            scada.expect("dcs", quality="good", value=2)
            assert b.made_since(before) == (0, 0)
            assert [source.name for source in fetch(status).plant.sources] == ["opcua"]
    assert scada.good_values("dcs") == {1, 2}


def test_a_start_waits_for_a_healthy_twin_and_a_failover_flags_what_lags_hold_of_the_silence(
    pair, gateway, scada, sensor
):
    a, b = pair
    a.set_service_level(150)
    with Proxy(b.port) as to_b:
        running = gateway(a.port, {"s": sensor({Feature(input="load", lag=10): 1})}, ["load"])
        running.config["opcua"]["endpoint"] = [address(a), address(to_b)]
        running.write()
        to_b.stall()
        with running:
            running.logged("stands by (ServiceLevel 150)")
            time.sleep(1.1)
            to_b.mend()
            scada.expect("s", value=2)
            assert "Failing over" not in running.log
            to_b.stall()
            running.logged("Failing over")
            scada.expect("s", reason="input_uncertain:load")
            # The silent server's last level, which is the higher, does not win it back.
            assert running.log.count("Failing over") == 1


def test_rates_that_a_server_revises_upwards_count_as_delay(pair, server, tags, plant, scada, sensor):
    a, b = pair
    for each in pair:
        each.set_fastest_publishing(0.8)
    running = plant(a, b, server, opcua={"max_delay": "500ms"})
    scanned = tags.add(scanned={"value": 5, "fastest": 3000})["scanned"]
    running.config["tags"]["scanned"] = {"source": "cems", "node": scanned}
    running.config["sensors"] += [
        {"name": "scanned", "model": str(sensor({"scanned": 1}))},
        {"name": "slow", "model": str(sensor({"load": 1}, period=1))},
    ]
    checked = edge(running, "check").output
    assert f"FAIL  subscription: {address(a)}" in checked and "so dcs, both would be uncertain" in checked
    assert "FAIL  subscription of cems" in checked and "so scanned would be uncertain" in checked
    with running:
        scada.expect("slow", quality="good")
        scada.expect("cems", quality="good")
        scada.expect("scanned", reason="input_uncertain:scanned")
        scada.expect("dcs", reason="input_uncertain:load")
    assert not scada.good_values("dcs") | scada.good_values("scanned")


def test_a_stop_that_meets_a_lost_link_ends_the_process(server, tags, gateway, scada, sensor):
    with Proxy(server.port) as link, gateway(link.port, {"s": sensor({"a": 1})}, tags.add(a=1)) as running:
        scada.expect("s", quality="good")
        running.process.send_signal(signal.SIGSTOP)
        link.cut()
        time.sleep(0.3)
        running.process.terminate()
        running.process.send_signal(signal.SIGCONT)
        assert running.process.wait(30) == 0


def test_trust_pins_each_server_for_its_own_source(pair, server, plant):
    a, b = pair
    running = plant(a, b, server)
    del running.config["opcua"]["security"]
    first = edge(running, "trust", input="y\nn\n")
    assert first.exit_code == 1 and first.output.count("presents this certificate") == 2
    assert f"{address(b)} is not trusted yet" in edge(running, "check").output
    fingerprint = first.output.split("SHA-256")[2].split()[0]
    assert edge(running, "trust", "--fingerprint", fingerprint).exit_code == 0
    running.config["opcua"]["endpoint"].reverse()
    checked = edge(running, "check")
    assert checked.exit_code == 0 and checked.output.count("encrypted, anonymous, ServiceLevel 255") == 2

    running.config["sources"]["cems"] = {"endpoint": address(a)}
    assert "is not trusted yet" in edge(running, "browse", "load", "--source", "cems").output
    running.config["opcua"]["endpoint"][0] = f"opc.tcp://127.0.0.1:{free_port()}"
    partly = edge(running, "trust", "--yes")
    assert partly.exit_code == 2 and "Cannot reach" in partly.output
    assert edge(running, "browse", "load", "--source", "cems").exit_code == 0


def test_check_goes_on_past_a_dead_source_and_compares_twins(pair, server, plant):
    a, b = pair
    with Proxy(server.port) as to_cems:
        to_cems.cut()
        running = plant(a, b, to_cems)
        running.config["sensors"][0]["tags"] = {"load": node("only_a")}
        checked = edge(running, "check").output
    assert "FAIL  OPC UA server of cems: Cannot reach" in checked
    assert f"FAIL  OPC UA server: {address(b)} does not give {node('only_a')}" in checked
    assert "estimate dcs" in checked and "estimate both" not in checked


def test_browse_and_pull_take_each_tag_from_its_source_and_a_pair_from_its_better_server(
    pair, server, tags, plant, sensor, tmp_path
):
    a, b = pair
    a.set_service_level(1)
    running = plant(a, b, server)
    running.write()
    span = ["--start", "2023-11-01", "--end", "2023-12-01", "-o", str(tmp_path / "past.csv")]
    assert CliRunner().invoke(trainer, ["pull", str(running.path), *span]).exit_code == 0
    assert dict(pl.read_csv(tmp_path / "past.csv").select("tag", "value").rows()) == {"load": 20, "nox": 30}

    stack = tags.add(stack={"value": 1, "browse_name": "StackOpacity"})["stack"]
    running.config["tags"] = {}
    running.config["sensors"] = [{"name": "s", "model": str(sensor({"load": 1, "Stack opacity": 1}))}]
    proposed = tomllib.loads(edge(running, "browse").output)["tags"]
    assert proposed == {"load": node("load"), "Stack opacity": {"source": "cems", "node": stack}}
    running.config["sources"]["cems"]["endpoint"] = f"opc.tcp://127.0.0.1:{free_port()}"
    assert "--source" in edge(running, "browse").output
    listed = edge(running, "browse", "load").output
    assert "Double, 2" in listed and "# Left out: Cannot reach" in listed


@pytest.mark.parametrize("security", ["encrypt", "none"])
def test_the_session_is_opened_on_the_path_of_the_chosen_endpoint(pair, gateway, security):
    with Proxy(pair[0].port, record=True) as link:
        opcua = {"endpoint": f"{address(link)}/dcs/discovery", "security": security}
        running = gateway(link.port, {}, {}, opcua=opcua)
        edge(running, "trust", "--yes")
        assert edge(running, "browse", "load").exit_code == 0
    hello = link.sent[link.sent.rindex(b"HELF") :]
    assert hello[32 : hello[4]].decode() == f"{address(link)}/dcs"


def test_a_server_in_maintenance_is_left_until_its_twin_fails(pair, gateway, scada, sensor):
    a, b = pair
    running = gateway(a.port, {"s": sensor({"load": 1})}, ["load"])
    running.config["opcua"]["endpoint"] = [address(a), address(b)]
    running.write()
    with running:
        scada.expect("s", quality="good", value=1)
        before = a.counts()
        a.set_service_level(0)
        scada.expect("s", quality="good", value=2)
        wait_for(lambda: a.counts()["sessions"] == before["sessions"] - 1)
        a.set_service_level(255)
        time.sleep(2.5)
        assert a.made_since(before)[0] <= 1 and a.counts()["sessions"] < before["sessions"]
        b.set_service_level(1)
        scada.expect("s", quality="good", value=1)
