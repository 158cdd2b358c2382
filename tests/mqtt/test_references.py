import json
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.sinks.mqtt.references import read_reference
from tests.mqtt.ticks import publishing, tick, wait_until_empty
from tests.peers import wait_for

SAMPLE = {"value": 3.25, "time": "2023-11-15T06:13:20+08:00"}
RECEIVED = ("nox", 1_700_000_000 * 10**9, 3.25, False)


@pytest.fixture
def gateway(broker, tmp_path):
    """Opens a publisher. The references that it passes on gather in `gateway.received`."""

    def start(references=True, **keys):
        note = keys.pop("on_reference", lambda *reference: start.received.append(reference))
        return publishing(broker.url, tmp_path, on_reference=note, references=references, **keys)

    start.received = []
    return start


def round_trip(publisher, number=1):
    publisher.publish(tick(number))
    wait_until_empty(publisher, number)


def test_unsound_references_are_logged_and_the_next_one_counts(gateway, subscriber, caplog):
    with gateway() as publisher:
        round_trip(publisher)
        subscriber.publish("plant/reference/nox", {"value": 1, "time": "2023-11-15T06:13:20"})
        subscriber.publish("plant/reference/nox", b"\xff{")
        subscriber.publish("plant/reference/noxx", SAMPLE)
        subscriber.publish("plant/reference/nox", SAMPLE)
        assert wait_for(lambda: gateway.received) == [RECEIVED]
    assert "timezone" in caplog.text
    assert "Did you mean 'nox'?" in caplog.text


def test_a_retained_reference_is_marked_as_left_over(gateway, subscriber):
    with gateway() as publisher:
        round_trip(publisher)
        subscriber.publish("plant/reference/nox", SAMPLE, retain=True)
        assert wait_for(lambda: gateway.received) == [RECEIVED]
    with gateway():
        wait_for(lambda: (*RECEIVED[:3], True) in gateway.received, "the retained one")


def test_references_are_off_by_default(gateway, subscriber):
    subscriber.publish("plant/reference/nox", SAMPLE, retain=True)
    with gateway(references=False) as publisher:
        round_trip(publisher)
    assert not gateway.received


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_reference_sent_while_the_gateway_is_down_arrives(gateway, subscriber, version):
    with gateway(version=version) as publisher:
        round_trip(publisher)
    subscriber.publish("plant/reference/nox", SAMPLE)
    with gateway(version=version):
        assert wait_for(lambda: gateway.received) == [RECEIVED]


def test_publishing_outlives_an_exception_in_the_callback(gateway, subscriber, caplog):
    with gateway(on_reference=lambda *_: 1 / 0) as publisher:
        round_trip(publisher)
        subscriber.publish("plant/reference/nox", SAMPLE)
        wait_for(lambda: "ZeroDivisionError" in caplog.text)
        round_trip(publisher, 2)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"value": 1}',
        b'{"value": NaN, "time": "2023-11-15T06:13:20Z"}',
        b'{"value": 1e999, "time": "2023-11-15T06:13:20Z"}',
        b'{"value": true, "time": "2023-11-15T06:13:20Z"}',
        b'{"value": 1, "time": "9999-12-31T23:59:59-23:00"}',
        b'{"value": 1, "time": "0001-01-01T00:00:00Z"}',
        b'{"note":' + b"[" * 100_000,
    ],
    ids=range(7),
)
def test_unsound_payload_is_refused(payload):
    with pytest.raises(ValueError):
        read_reference(payload)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.integers(0, 4 * 10**9),
    st.integers(-12 * 60, 14 * 60),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_any_offset_gives_the_same_instant(second, offset, value):
    time = datetime.fromtimestamp(second, timezone(timedelta(minutes=offset))).isoformat()
    assert read_reference(json.dumps({"value": value, "time": time}).encode()) == (second * 10**9, value)
