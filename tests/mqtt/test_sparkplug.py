"""Sparkplug B through Mosquitto, read by Eclipse Tahu's decoder."""

from functools import partial

import pytest
from msgspec.structs import replace

from tests.mqtt.ticks import NOX, O2, START, many, publishing, store, tick, wait_for_problem, wait_until_empty
from tests.peers import tahu, wait_for
from tests.peers.proxy import Proxy

edge_node = partial(publishing, format="sparkplug", group="plant", node="unit1")
COMMANDS, HOST = "spBv1.0/plant/NCMD/unit1", "spBv1.0/STATE/scada"


def heard(subscriber, count):
    """The node's first messages, decoded, with their kind and with their metrics by name."""

    def from_node():
        return [m for m in subscriber.on("spBv1.0/plant/") if m.topic != COMMANDS]

    wait_for(lambda: len(from_node()) >= count, f"{count} messages")
    messages = from_node()[:count]
    return [
        {
            **payload,
            "kind": m.topic.split("/")[2],
            "qos": m.qos,
            "metrics": {x["name"]: x for x in payload["metrics"]},
        }
        for m, payload in zip(messages, tahu.decode([m.payload for m in messages]), strict=True)
    ]


def outline(messages):
    return [(m["kind"], m.get("seq"), m["metrics"].get("bdSeq", {}).get("value")) for m in messages]


def marks(metric):
    return {name: mark["value"] for name, mark in metric["properties"].items()}


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_birth_data_and_death(broker, subscriber, tmp_path, version):
    with edge_node(broker.url, tmp_path, (NOX, O2), version=version) as publisher:
        publisher.publish(tick(1, (NOX, O2), flags=("held:Load", "frozen:O2")))
        publisher.publish(tick(2, (NOX, O2), "uncertain", "out_of_range:Load"))
        publisher.publish(tick(3, (NOX, O2), "bad", "unavailable:Load"))
        wait_until_empty(publisher, 6)
    messages = heard(subscriber, 5)
    assert outline(messages) == [
        ("NBIRTH", 0, 0),
        *[("NDATA", n, None) for n in (1, 2, 3)],
        ("NDEATH", None, 0),
    ]
    assert [message["qos"] for message in messages] == [0, 0, 0, 0, 1]
    birth, good, uncertain, bad, death = (message["metrics"] for message in messages)

    assert list(death) == ["bdSeq"]
    assert birth["bdSeq"]["type"] == "Int64"
    assert birth["Node Control/Rebirth"]["value"] is False
    assert {name: birth[name]["type"] for name in good} == {name: good[name]["type"] for name in good}
    assert marks(birth["nox/value"]) == {"Quality": 0, "engUnit": "mg/m³", "Reason": "unavailable"}
    assert birth["nox/value"]["properties"]["Quality"]["type"] == "Int32"
    assert (birth["nox/value"]["value"], birth["o2/model"]["value"]) == (None, "2c3d")

    time = START // 10**6 + 60_000
    assert {metric["timestamp"] for metric in good.values()} == {time}
    assert {name: metric["value"] for name, metric in good.items() if name.startswith("o2/")} == {
        "o2/value": 1.001,
        "o2/lower": 1.001 - 1,
        "o2/upper": 1.001 + 2,
        "o2/expires": time + 65_000,
        "o2/for_time": time + 120_000,
        "o2/quality": "good",
        "o2/reason": "",
        "o2/uncorrected": 1.001 + 0.5,
        "o2/flags": "held:Load;frozen:O2",
    }
    assert [(each["nox/value"]["value"], marks(each["nox/value"])) for each in (good, uncertain, bad)] == [
        (1, {"Quality": 192, "Reason": ""}),
        (2, {"Quality": 500, "Reason": "out_of_range:Load"}),
        (None, {"Quality": 0, "Reason": "unavailable:Load"}),
    ]


def test_both_counters_wrap_and_bdseq_outlives_a_restart(broker, subscriber, tmp_path):
    (tmp_path / "sparkplug-bdseq").write_text("254")
    with edge_node(broker.url, tmp_path) as publisher:
        for number in range(260):
            publisher.publish(tick(number))
        wait_until_empty(publisher, 260)
    with edge_node(broker.url, tmp_path):
        data = [("NDATA", number % 256, None) for number in range(1, 261)]
        assert outline(heard(subscriber, 264)) == [
            ("NBIRTH", 0, 255),
            *data,
            ("NDEATH", None, 255),  # Once from the node, and once as the will that its DISCONNECT asks for.
            ("NDEATH", None, 255),
            ("NBIRTH", 0, 0),
        ]


def test_rebirth_on_request_and_on_new_sensors(broker, subscriber, tmp_path):
    request = tahu.encode({"metrics": [{"name": "Node Control/Rebirth", "type": "Boolean", "value": True}]})
    with edge_node(broker.url, tmp_path) as publisher:
        publisher.publish(tick(7))
        wait_until_empty(publisher, 1)
        subscriber.publish(COMMANDS, b"\xff\xff not protobuf")
        subscriber.publish(COMMANDS, request)
        wait_for(lambda: len(subscriber.on("spBv1.0/plant/NBIRTH/unit1")) == 2)
        publisher.announce([NOX, O2])
        publisher.publish(tick(8, (NOX, O2)))
        messages = heard(subscriber, 5)
    born, data = ("NBIRTH", 0, 0), ("NDATA", 1, None)
    assert outline(messages) == [born, data, born, born, data]
    assert messages[2]["metrics"]["nox/value"]["value"] == 7
    assert "o2/value" in messages[3]["metrics"]


def test_what_a_dead_link_swallowed_is_replayed_as_historical(broker, subscriber, tmp_path):
    quick = many(2, period=0.05)
    with (
        Proxy(broker.port) as link,
        edge_node(f"mqtt://127.0.0.1:{link.port}", tmp_path, quick, keepalive="2s") as publisher,
    ):
        wait_for(lambda: subscriber.messages)
        link.stall()
        publisher.publish(tick(1, quick))
        wait_for(lambda: publisher.report().backlog == 2)
        link.cut()
        wait_for(lambda: len(subscriber.messages) == 2, "the will")
        link.mend()
        _, death, birth, replay = heard(subscriber, 4)
    assert outline([death]) == [("NDEATH", None, 0)]
    assert birth["metrics"]["bdSeq"]["value"] > 0
    assert replay["metrics"]["s1/value"]["value"] == 1.001
    assert all(metric["isHistorical"] for metric in replay["metrics"].values())


def test_nothing_is_sent_without_the_primary_host(broker, subscriber, tmp_path):
    subscriber.publish(HOST, {"online": False, "timestamp": 100}, retain=True)
    store(tmp_path, [tick(1)])
    with edge_node(broker.url, tmp_path, connected=False, primary_host="scada") as publisher:
        wait_for_problem(publisher, "Waiting for the primary host")
        assert publisher.report().delivered == 0
        subscriber.publish(HOST, {"online": True, "timestamp": 200}, retain=True)
        wait_until_empty(publisher, 1)
        subscriber.publish(HOST, {"online": False, "timestamp": 100})
        publisher.publish(tick(2))
        wait_until_empty(publisher, 2)
        assert publisher.report().reconnects == 0
        subscriber.publish(HOST, {"online": False, "timestamp": 200}, retain=True)
        wait_for_problem(publisher, "Waiting for the primary host")
        publisher.publish(tick(3))
        subscriber.publish(HOST, {"online": True, "timestamp": 300}, retain=True)
        messages = heard(subscriber, 7)
    assert [message["kind"] for message in messages] == [
        "NBIRTH",
        "NDATA",
        "NDATA",
        "NDEATH",
        "NDEATH",
        "NBIRTH",
        "NDATA",
    ]
    assert [messages[n]["metrics"]["nox/value"]["value"] for n in (1, 2, 6)] == [1, 2, 3]


def test_a_sensor_removed_just_after_a_tick_has_no_live_value(broker, subscriber, tmp_path):
    with edge_node(broker.url, tmp_path, (NOX, O2), connected=False, primary_host="scada") as publisher:
        wait_for_problem(publisher, "Waiting for the primary host")
        publisher.publish(tick(1, (NOX, O2)))
        publisher.announce((NOX,))
        subscriber.publish(HOST, {"online": True, "timestamp": 200}, retain=True)
        wait_until_empty(publisher, 2)
        _, birth, replay = (message["metrics"] for message in heard(subscriber, 3))
    assert (birth["nox/quality"]["value"], birth["o2/quality"]["value"]) == ("good", "bad")
    assert replay["o2/value"]["isHistorical"]


def test_history_in_another_unit_is_not_replayed_under_its_successors_name(broker, subscriber, tmp_path):
    store(tmp_path, [tick(1, (replace(NOX, unit="mol/s"),))])
    with edge_node(broker.url, tmp_path, (NOX,)):
        _, birth, replay = (message["metrics"] for message in heard(subscriber, 3))
    assert marks(birth["nox [mol per s]/value"])["engUnit"] == "mol/s"
    assert (replay["nox [mol per s]/value"]["value"], "nox/value" in replay) == (1, False)


def test_removed_sensor_is_born_before_its_history(broker, subscriber, tmp_path):
    store(tmp_path, [tick(1, (O2,))])
    with edge_node(broker.url, tmp_path, (NOX,)):
        _, birth, replay = heard(subscriber, 3)
    assert outline([birth, replay]) == [("NBIRTH", 0, 0), ("NDATA", 1, None)]
    assert set(replay["metrics"]) < set(birth["metrics"])
