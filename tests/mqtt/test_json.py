import re
import sqlite3
from contextlib import closing

import pytest

from softgauge_edge.sinks.mqtt.outbox import FILE_NAME
from tests.mqtt.ticks import NOX, O2, many, probe, publishing, settings, store, tick, values, wait_until_empty
from tests.peers import wait_for
from tests.peers.mosquitto import Mosquitto, Subscriber

# As softgauge 0.1.0 wrote it.
FORMAT_1_ROW = bytes.fromhex(
    "78019b3e69eae2bcfc8a45b9e94b0c120d934e3bf83180c16908c5c0307551bed142d52546c9c6290849873888f479f1e973"
    "fe996931304c3aede07200a2b1fe07440e2404619d4612726d4053b5243d3f3f65715262caa4051b4af312cb123373129372"
    "52ad7cf2135300cb9d2e33"
)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_estimate_has_every_field(broker, subscriber, tmp_path, version):
    with publishing(broker.url, tmp_path, (NOX, O2), version=version) as publisher:
        publisher.publish(tick(1, (NOX, O2), flags=("held:Load", "frozen:O2")))
        ahead = wait_for(lambda: subscriber.json("plant/value/o2"))
    assert subscriber.json("plant/value/nox") == [
        {
            "sensor": "nox",
            "time": "2023-11-14T22:14:20.000Z",
            "value": 1.0,
            "lower": 0.0,
            "upper": 3.0,
            "unit": "mg/m³",
            "quality": "good",
            "reason": "",
            "model": "0a1b",
            "expires": "2023-11-14T22:15:25.000Z",
            "uncorrected": 1.5,
            "flags": ["held:Load", "frozen:O2"],
        }
    ]
    assert ahead[0]["for_time"] == "2023-11-14T22:16:20.000Z"
    assert subscriber.on("plant/value/nox")[0].qos == 1
    assert re.findall(r"as softgauge\w+ \((p\d)", broker.log) == [{"5": "p5", "3.1.1": "p2"}[version]]


def test_bad_estimate_is_null(broker, subscriber, tmp_path):
    with publishing(broker.url, tmp_path) as publisher:
        publisher.publish(tick(1, quality="bad", reason='unavailable:给煤量 "A"'))
        [estimate] = wait_for(lambda: subscriber.json("plant/value/nox"))
    assert [estimate[key] for key in ("value", "lower", "upper", "uncorrected")] == [None] * 4
    assert (estimate["quality"], estimate["reason"]) == ("bad", 'unavailable:给煤量 "A"')


def test_only_the_status_is_retained(broker, tmp_path):
    with publishing(broker.url, tmp_path) as publisher:
        publisher.publish(tick(1))
        wait_until_empty(publisher, 1)
        with Subscriber(broker) as newcomer:
            publisher.publish(tick(2))
            wait_for(lambda: newcomer.on("plant/value/nox"))
            assert newcomer.json("plant/status") == [{"online": True}]
            assert values(newcomer, "plant/value/nox") == [2]
    with Subscriber(broker) as latecomer:
        assert wait_for(lambda: latecomer.json("plant/status")) == [{"online": False}]


def test_history_of_batches_has_a_topic_for_each_sensor(broker, subscriber, tmp_path):
    store(tmp_path, [tick(1)])
    with publishing(broker.url, tmp_path, format="json-batch"):
        assert wait_for(lambda: values(subscriber, "plant/history/nox")) == [1]
    assert not subscriber.on("plant/values")


def test_outbox_of_format_1_is_replayed(broker, subscriber, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute("CREATE TABLE batches (key INTEGER PRIMARY KEY, estimates INTEGER, body BLOB)")
        database.execute("INSERT INTO batches VALUES (1, 2, ?)", (FORMAT_1_ROW,))
    with publishing(broker.url, tmp_path):
        wait_for(lambda: len(subscriber.on("plant/history/")) == 2)
    keys = "sensor", "value", "upper", "quality", "uncorrected", "flags"
    assert [[estimate[key] for key in keys] for estimate in subscriber.json("plant/history/")] == [
        ["nox", 41.5, 43.0, "good", None, []],
        ["o2", None, None, "bad", None, ["unavailable:Load"]],
    ]


def test_batch_is_one_array(broker, subscriber, tmp_path):
    with publishing(broker.url, tmp_path, many(300), format="json-batch") as publisher:
        publisher.publish(tick(1, many(300)))
        [array] = wait_for(lambda: subscriber.json("plant/values"))
    assert [(each["sensor"], each["value"]) for each in array] == [
        (f"s{n}", 1 + n / 1000) for n in range(300)
    ]


def test_batch_is_split_at_the_brokers_packet_limit(tmp_path):
    with (
        Mosquitto(tmp_path, "max_packet_size 2000") as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, tmp_path, many(50), format="json-batch") as publisher,
    ):
        publisher.publish(tick(1, many(50)))
        wait_for(lambda: sum(map(len, subscriber.json("plant/values"))) == 50)
        assert publisher.report().reconnects == 0


def test_brokers_receive_maximum_is_kept(tmp_path):
    with (
        Mosquitto(tmp_path, "max_inflight_messages 2") as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, tmp_path, many(100)) as publisher,
    ):
        publisher.publish(tick(1, many(100)))
        wait_until_empty(publisher, 100)
        wait_for(lambda: len(subscriber.on("plant/value/")) == 100)
        assert publisher.report().reconnects == 0


def test_closing_delivers_the_last_tick_once(broker, subscriber, tmp_path):
    for number in (1, 2):
        with publishing(broker.url, tmp_path) as publisher:
            publisher.publish(tick(number))
            wait_for(lambda: publisher.report().delivered)
    wait_for(lambda: len(subscriber.on("plant/status")) == 4)
    assert values(subscriber, "plant/value/nox") == [1, 2]
    assert not subscriber.on("plant/history/")


def test_probe_does_not_disturb_a_running_gateway(broker, subscriber, tmp_path):
    with publishing(broker.url, tmp_path, client_id="unit1") as publisher:
        assert (
            probe(settings(broker.url, client_id="unit1")).text
            == f"{broker.url}: MQTT 5, json, not encrypted."
        )
        publisher.publish(tick(1))
        wait_for(lambda: subscriber.on("plant/value/nox"))
        assert [message.topic for message in subscriber.messages] == ["plant/status", "plant/value/nox"]
