"""Faults of the OPC UA server and its nodes, between node-opcua and Mosquitto."""

from pytest import approx

from tests.peers import wait_for
from tests.peers.opcua import OpcuaServer


def test_it_starts_with_the_server_down_and_follows_a_restart_that_moves_the_namespace(
    tmp_path, gateway, scada, sensor
):
    names = list("abcde")
    server = OpcuaServer(tmp_path, dict.fromkeys(names, 1), limits={"maxMonitoredItemsPerCall": 2})
    with gateway(server.port, {"sum": sensor(dict.fromkeys(names, 1))}, names) as running:
        assert scada.expect("sum", quality="bad")["value"] is None
        running.logged("Connection refused")
        with server:
            scada.expect("sum", quality="good", value=5)
            server.kill()
            scada.expect("sum", quality="bad")
            server.tags["a"]["value"] = 2
            server.start(namespaces_before=["urn:another"])
            scada.expect("sum", quality="good", value=6)
            assert server.counts()["sessions"] == 1
            running.stop()
            assert server.counts()["sessions"] == 0
    assert scada.good_values("sum") == {5, 6}


def test_a_subscription_or_its_items_dying_on_a_healthy_link_is_mended(server, tags, gateway, scada, sensor):
    before = server.counts()
    with gateway(server.port, {"s": sensor({"a": 1})}, tags.add(a=1)) as running:
        scada.expect("s", quality="good", value=1)
        server.end_subscriptions()
        tags.set(a=2)
        scada.expect("s", quality="good", value=2)
        server.mute_items()
        tags.set(a=3)
        scada.expect("s", quality="good", value=3)
        assert "stopped reporting" in running.log
        assert server.made_since(before) == (1, 2)
        wait_for(lambda: server.counts()["items"] == before["items"] + 1)


def test_a_late_or_vanished_node_degrades_only_its_own_sensor(server, tags, gateway, scada, sensor):
    nodes = tags.add(a=1) | tags.nodes("late") | {"lost": "nsu=urn:nowhere;s=x"}
    sensors = {tag: sensor({tag: 1}) for tag in nodes}
    with gateway(server.port, sensors, nodes) as running:
        scada.expect("a", quality="good")
        seen = len(scada.estimates("a"))
        scada.expect("late", quality="bad", reason="unavailable:late")
        tags.add(late=2)
        scada.expect("late", quality="good", value=2)
        tags.remove("late")
        scada.expect("late", quality="bad")
        tags.add(late=3)
        scada.expect("late", quality="good", value=3)
        assert {e["quality"] for e in scada.estimates("lost")} == {"bad"}
        assert "bad" not in {e["quality"] for e in scada.estimates("a")[seen:]}
        assert running.log.count("urn:nowhere") == 1


def test_every_numeric_type_is_read_and_status_codes_set_the_quality(server, tags, gateway, scada, sensor):
    numbers = {
        **{"Boolean": True, "SByte": -100, "Byte": 200, "Int16": -30_000, "UInt16": 60_000},
        **{"Int32": -2 * 10**9, "UInt32": 4 * 10**9, "Int64": -(10**12), "UInt64": 10**13},
        **{"Float": 1.5, "Double": 1013.2},
    }
    others = {"text": {"type": "String", "value": "12"}, "array": {"value": [1, 2]}, "nan": "NaN"}
    nodes = tags.add(**{kind: {"type": kind, "value": value} for kind, value in numbers.items()}, **others)
    sensors = {tag: sensor({tag: 1}) for tag in nodes}
    kelvin = {"Double": {"node": nodes["Double"], "scale": 0.1, "offset": -1}}
    sensors["scaled"] = {"model": sensors["Double"], "tags": kelvin}
    with gateway(server.port, sensors, nodes, opcua={"sampling": "100ms"}):
        scada.expect("scaled", quality="good", value=approx(100.32))
        assert set(server.counts()["sampling"]) == {0.1}
        for kind, value in numbers.items():
            wait_for(lambda kind=kind: scada.good_values(kind))
            assert scada.good_values(kind) == {value}
        for tag in others:
            assert {e["quality"] for e in scada.estimates(tag)} == {"bad"}

        tags.set("UncertainSensorNotAccurate", Double=5)
        scada.expect("Double", quality="uncertain", reason="input_uncertain:Double", value=5)
        tags.set("BadSensorFailure", Double=6)
        scada.expect("Double", quality="bad", value=None)
        tags.set("GoodLocalOverride", Double=7)
        scada.expect("Double", quality="good", value=7)
        assert 6 not in {e["value"] for e in scada.estimates("Double")}
