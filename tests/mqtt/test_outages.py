"""Faults of the broker and of the way to it."""

import pytest

from tests.mqtt.ticks import (
    NOX,
    O2,
    many,
    publishing,
    store,
    tick,
    values,
    wait_for_problem,
    wait_until_empty,
)
from tests.peers import wait_for
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.proxy import Proxy

QUICK = many(1, period=0.05)


@pytest.fixture
def link(broker):
    with Proxy(broker.port) as proxy:
        proxy.url = f"mqtt://127.0.0.1:{proxy.port}"
        yield proxy


def test_backlog_follows_as_history_and_never_as_live(link, subscriber, tmp_path):
    link.cut()
    with publishing(link.url, tmp_path, QUICK, connected=False) as publisher:
        for number in range(50):
            publisher.publish(tick(number, QUICK))
        wait_for(lambda: publisher.report().backlog == 50)
        link.mend()
        wait_until_empty(publisher, 50)
    wait_for(lambda: values(subscriber, "plant/history/s0") == list(range(50)))
    assert not subscriber.on("plant/value/")


def test_current_estimate_goes_live_when_the_broker_starts_late(broker, subscriber, tmp_path):
    broker.stop()
    with publishing(broker.url, tmp_path, connected=False) as publisher:
        publisher.publish(tick(1))
        wait_for_problem(publisher, "connection refused")
        broker.start()
        assert wait_for(lambda: values(subscriber, "plant/value/nox")) == [1]


def test_live_values_overtake_a_paced_backlog(broker, subscriber, tmp_path):
    store(tmp_path, map(tick, range(2000)))
    with publishing(broker.url, tmp_path, backlog_rate=5) as publisher:
        wait_for(lambda: len(subscriber.on("plant/history/nox")) >= 3)
        publisher.publish(tick(2000))
        wait_for(lambda: subscriber.on("plant/value/nox"))
        assert publisher.report().backlog > 1000


@pytest.mark.parametrize("format", ["json", "json-batch"])
def test_nothing_is_lost_to_a_broker_that_freezes_and_dies(broker, subscriber, tmp_path, format):
    sensors = many(30, period=0.05)
    with publishing(broker.url, tmp_path, sensors, keepalive="1s", format=format) as publisher:
        broker.stop()
        broker.start()
        wait_for(lambda: publisher.report().reconnects and publisher.report().connected)
        broker.freeze()
        for number in range(5):
            publisher.publish(tick(number, sensors))
        wait_for(lambda: publisher.report().backlog == 150 and not publisher.report().connected)
        broker.kill()
        broker.start()
        wait_until_empty(publisher, 150)
    wait_for(lambda: len(set(values(subscriber, "plant/history/"))) == 150)


def test_silent_link_shows_the_will_and_heals(link, subscriber, tmp_path):
    with publishing(link.url, tmp_path, keepalive="2s") as publisher:
        wait_for(lambda: subscriber.on("plant/status"))
        link.stall()
        publisher.publish(tick(1))
        wait_for(lambda: not publisher.report().connected)
        link.cut()
        wait_for(lambda: subscriber.json("plant/status")[-1] == {"online": False})
        link.mend()
        assert set(wait_for(lambda: values(subscriber, "plant/value/nox"))) == {1}
        assert subscriber.json("plant/status")[-1] == {"online": True}


def test_link_too_slow_for_live_values_loses_none(link, subscriber, tmp_path, caplog):
    sensors = many(20, period=0.05)
    with publishing(link.url, tmp_path, sensors, keepalive="1min") as publisher:
        link.delay = 0.2
        for number in range(10):
            publisher.publish(tick(number, sensors))
        wait_for(lambda: "too slow" in caplog.text)
        link.mend()
        wait_for(
            lambda: len(values(subscriber, "plant/value/") + values(subscriber, "plant/history/")) == 200
        )
        assert publisher.report().reconnects == 0
    live = values(subscriber, "plant/value/s0")
    assert live == sorted(live)
    assert 0 < len(live) < 10


def test_closing_on_a_frozen_broker_keeps_the_tick(broker, subscriber, tmp_path):
    with publishing(broker.url, tmp_path, keepalive="1h") as publisher:
        broker.freeze()
        publisher.publish(tick(1))
    broker.thaw()
    with publishing(broker.url, tmp_path):
        assert wait_for(lambda: values(subscriber, "plant/history/nox")) == [1]


def test_denied_estimates_stay_until_they_are_allowed(tmp_path):
    access = tmp_path / "access"
    access.write_text("topic write plant/status\ntopic write plant/+/nox\n")
    store(tmp_path, [tick(0, (O2,)), tick(0)])
    with (
        Mosquitto(tmp_path, f"acl_file {access}") as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, tmp_path, (NOX, O2)) as publisher,
    ):
        for number in (1, 2):
            publisher.publish(tick(number, (NOX, O2)))
        wait_for_problem(publisher, "refused plant/value/o2: Not authorized")
        wait_for(lambda: publisher.report().backlog == 3)
        wait_for(lambda: subscriber.on("plant/history/nox"), "history to get past what is denied")
        access.write_text("topic write plant/#\n")
        broker.reload()
        wait_until_empty(publisher, 6)
        wait_for(lambda: sorted(values(subscriber, "plant/history/o2")) == [0, 1.001, 2.001])
        assert values(subscriber, "plant/history/nox") == [0]
        publisher.publish(tick(3, (NOX, O2)))
        wait_for(lambda: not publisher.report().problem)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_two_gateways_with_one_client_id_are_told_why_they_lose_the_broker(broker, tmp_path, caplog, version):
    keys = {"client_id": "unit1", "version": version, "connected": False}
    with (
        publishing(broker.url, tmp_path / "a", **keys) as first,
        publishing(broker.url, tmp_path / "b", **keys),
    ):
        wait_for(lambda: "mqtt.client_id" in caplog.text, "the hint")
        wait_for(lambda: "mqtt.client_id" in first.report().warning, "a warning while it is connected")
