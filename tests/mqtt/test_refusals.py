"""Brokers that deny a topic, limit sizes or lack a feature, and do not say so beforehand."""

import time
from contextlib import contextmanager
from functools import partial

import pytest

from softgauge_edge.sinks.mqtt import echoes, suspects
from softgauge_edge.terminal.findings import Level
from tests.mqtt.ticks import (
    many,
    probe,
    publishing,
    settings,
    store,
    tick,
    values,
    wait_for_problem,
    wait_until_empty,
)
from tests.peers import wait_for
from tests.peers.aedes import Aedes
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.proxy import Proxy

SPARKPLUG = {"format": "sparkplug", "group": "plant", "node": "unit1"}
STAMP = b"frozen"
VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])
old_style = partial(publishing, version="3.1.1", connected=False)


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(echoes, "PATIENCE", 0.2)


@pytest.fixture(scope="module")
def aedes():
    with Aedes() as broker:
        yield broker


@pytest.fixture
def listener(aedes):
    with Subscriber(aedes) as listening:
        yield listening


@contextmanager
def mosquitto(folder, *options):
    with Mosquitto(folder, *options) as broker, Subscriber(broker) as subscriber:
        yield broker, subscriber


@pytest.mark.parametrize("denied", [["s1"], ["s0", "s3"]])
def test_denied_topic_is_found_named_and_set_aside(aedes, listener, tmp_path, denied):
    sensors, allowed = many(5), sorted({f"s{n}" for n in range(5)} - set(denied))
    aedes.deny(*(f"write plant/(value|history)/{name}" for name in denied))
    with old_style(aedes.url, tmp_path, sensors) as publisher:
        publisher.publish(tick(0, sensors))
        wait_for_problem(publisher, f"refused plant/value/{denied[0]}: it closes the connection")
        reconnects = publisher.report().reconnects
        for number in range(1, 6):
            publisher.publish(tick(number, sensors))
        for name in allowed:
            wait_for(
                lambda name=name: {int(v) for v in values(listener, f"plant/value/{name}")} == {*range(6)}
            )
        assert publisher.report().reconnects <= reconnects + 1
        aedes.deny()
        publisher.announce(sensors)  # As a reload does.
        publisher.publish(tick(6, sensors))
        wait_for(
            lambda: len(set(values(listener, "plant/value/") + values(listener, "plant/history/"))) == 35
        )
        wait_for(lambda: not publisher.report().problem and not publisher.report().warning)


def test_denied_history_does_not_stop_live_values(aedes, listener, tmp_path):
    sensors = many(50)
    store(tmp_path, [tick(number, sensors) for number in range(3)])
    aedes.deny("write plant/history/")
    with old_style(aedes.url, tmp_path, sensors) as publisher:
        wait_for(lambda: "refused plant/history/" in publisher.report().warning)
        for number in range(3, 8):
            publisher.publish(tick(number, sensors))
        wait_for(lambda: len(set(values(listener, "plant/value/"))) == 250)
        wait_for(lambda: (report := publisher.report()).backlog == 150 and not report.problem)
        assert publisher.report().reconnects < 8


@pytest.mark.parametrize("denial", ["write plant/status", "read plant/reference"])
def test_denied_greeting_does_not_stop_estimates(aedes, listener, tmp_path, denial, caplog):
    aedes.deny(denial)
    with old_style(aedes.url, tmp_path, references=True) as publisher:
        wait_for(lambda: "it closes the connection" in caplog.text)
        publisher.publish(tick(1))
        assert wait_for(lambda: values(listener, "plant/value/nox")) == [1]


@pytest.mark.parametrize(
    ("keys", "topic"), [({"format": "json-batch"}, "plant/values"), (SPARKPLUG, "NDATA")]
)
def test_denied_topic_of_whole_ticks_is_not_taken_for_a_size_limit(aedes, listener, tmp_path, keys, topic):
    aedes.deny(f"write .*{topic}")
    with old_style(aedes.url, tmp_path, many(2), **keys) as publisher:
        publisher.publish(tick(1, many(2)))
        wait_for_problem(publisher, topic)
        aedes.deny()
        publisher.announce(many(2))
        publisher.publish(tick(2, many(2)))
        wait_until_empty(publisher, 4)

        publisher.publish(tick(3, many(2), "uncertain", STAMP.decode()))
        wait_until_empty(publisher, 6)
        last = wait_for(lambda: [m for m in listener.messages if topic in m.topic and STAMP in m.payload])
        assert b"s0" in last[0].payload and b"s1" in last[0].payload


def test_trials_of_denied_topics_grow_rarer_and_take_turns():
    known, trials = suspects.Suspects("history/"), []
    for topic in "ab":
        known.convict(topic, 0, now=0)
    for now in range(7200):
        for topic in "ab":
            if not known.refuses(topic, now):
                known.convict(topic, 0, now)
                trials.append((now, topic))
    assert [topic for _, topic in trials[-4:]] in (list("abab"), list("baba"))
    assert trials[0][0] == suspects.FIRST_TRIAL
    assert trials[-1][0] - trials[-2][0] == suspects.LAST_TRIAL


@VERSIONS
@pytest.mark.parametrize("limit", ["message_size_limit 2000", "max_packet_size 2000"])
def test_array_is_split_to_any_limit(tmp_path, version, limit, caplog):
    keys = {"format": "json-batch", "version": version, "keepalive": "1s"}
    with (
        mosquitto(tmp_path, limit) as (broker, subscriber),
        publishing(broker.url, tmp_path, many(30), **keys) as publisher,
    ):
        for number in (1, 2):
            publisher.publish(tick(number, many(30)))
            wait_until_empty(publisher, 30 * number)
        wait_for(lambda: len({e["value"] for array in subscriber.json("plant/values") for e in array}) == 60)
    assert "unexpected" not in caplog.text


@VERSIONS
@pytest.mark.parametrize("limit", ["message_size_limit 2000", "max_packet_size 2000"])
def test_birth_over_any_limit_is_explained_and_loses_nothing(tmp_path, version, limit):
    keys = {**SPARKPLUG, "version": version, "keepalive": "1s"}
    with (
        mosquitto(tmp_path, limit) as (broker, subscriber),
        publishing(broker.url, tmp_path, many(30), connected=False, **keys) as publisher,
    ):
        publisher.publish(tick(1, many(30)))
        wait_for_problem(publisher, "refused spBv1.0/plant/NBIRTH/unit1")
        report = publisher.report()
        assert (report.delivered, report.outbox.estimates, report.connected) == (0, 30, False)
        assert not subscriber.on("spBv1.0/plant/NDATA/unit1")
        publisher.announce(many(1))
        wait_for(lambda: subscriber.on("spBv1.0/plant/NBIRTH/unit1"))


def test_check_fails_a_birth_over_the_stated_limit(tmp_path):
    with Mosquitto(tmp_path, "max_packet_size 2000") as broker:
        found = [probe(settings(broker.url, **SPARKPLUG), tmp_path, many(count)) for count in (1, 30)]
    assert [finding.level for finding in found] == [Level.OK, Level.FAIL]
    assert not (tmp_path / "sparkplug-bdseq").exists()


@pytest.mark.parametrize(
    "keys", [SPARKPLUG, {**SPARKPLUG, "version": "3.1.1"}, {"format": "json-batch", "version": "3.1.1"}]
)
def test_gateway_that_may_not_read_its_own_topics_still_delivers(tmp_path, keys):
    access = tmp_path / "access"
    access.write_text(
        "topic write plant/#\ntopic write spBv1.0/plant/+/unit1\ntopic read spBv1.0/plant/NCMD/unit1\n"
    )
    with (
        mosquitto(tmp_path, f"acl_file {access}") as (broker, subscriber),
        publishing(broker.url, tmp_path, many(3), keepalive="1s", **keys) as publisher,
    ):
        publisher.publish(tick(1, many(3)))
        wait_until_empty(publisher, 3)
        found = wait_for(lambda: subscriber.on("plant/values") + subscriber.on("spBv1.0/plant/NDATA/unit1"))
        assert len(found) == 1


@VERSIONS
def test_broker_without_retain_gets_estimates_and_the_will(tmp_path, version):
    with mosquitto(tmp_path, "retain_available false") as (broker, subscriber):
        finding = probe(settings(broker.url, version=version))
        assert finding.level == Level.WARN and "retains nothing" in finding.text
        with (
            Proxy(broker.port) as link,
            publishing(f"mqtt://127.0.0.1:{link.port}", tmp_path, version=version) as publisher,
        ):
            publisher.publish(tick(1))
            wait_until_empty(publisher, 1)
            link.cut()
            wait_for(lambda: subscriber.json("plant/status") == [{"online": True}, {"online": False}])


@VERSIONS
def test_check_fails_a_broker_without_qos_1(tmp_path, version):
    with Mosquitto(tmp_path, "max_qos 0") as broker:
        finding = probe(settings(broker.url, version=version))
    assert finding.level == Level.FAIL and "Let it accept QoS 1" in finding.text


def test_check_says_when_the_broker_has_no_mqtt_5(aedes):
    assert 'set mqtt.version = "3.1.1"' in probe(settings(aedes.url)).text


@pytest.mark.parametrize(("version", "farewell"), [("5", b"\xe0\x01\x04"), ("3.1.1", b"\xe0\x00")])
def test_sparkplug_disconnects_with_its_will(broker, tmp_path, version, farewell):
    with Proxy(broker.port, record=True) as link:
        with publishing(f"mqtt://127.0.0.1:{link.port}", tmp_path, version=version, **SPARKPLUG):
            pass
        wait_for(lambda: link.sent.endswith(farewell))


def test_sparkplug_history_stays_under_100_messages_a_second(broker, subscriber, tmp_path):
    store(tmp_path, map(tick, range(500)))
    began = time.monotonic()
    with publishing(broker.url, tmp_path, **SPARKPLUG):
        wait_for(lambda: len(subscriber.on("spBv1.0/plant/NDATA/unit1")) >= 30)
        assert len(subscriber.on("spBv1.0/plant/NDATA/unit1")) <= 10 + 50 * (time.monotonic() - began)
