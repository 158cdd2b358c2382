"""The packets that pass paho by."""

import socket
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, MQTTv5, MQTTv311

from softgauge_edge.mqtt.client import WiredClient
from softgauge_edge.mqtt.wire import Wire

seeded = settings(max_examples=60, deadline=None, derandomize=True)
SIZES = [0, 1, 110, 120, 127, 16_370, 16_384, 2_097_152]
ANSWERS = {
    b"": "",
    b"\x00": "",
    b"\x10": "",
    b"\x10\x00": "",
    b"\x87": "Not authorized",
    b"\x97\x06\x1f\x00\x03@\x02a": "Quota exceeded",
}


def connected(near, protocol=MQTTv5):
    client = WiredClient(CallbackAPIVersion.VERSION2, "c", protocol=protocol)
    client.wire = Wire(near)
    client.connect("127.0.0.1")
    client.wire.unsent.clear()
    return client


@pytest.mark.parametrize("protocol", [MQTTv5, MQTTv311])
@seeded
@given(st.text("a/煤é", min_size=1), st.sampled_from(SIZES), st.integers(0, 1), st.booleans())
def test_a_publish_has_the_bytes_that_paho_would_write(protocol, topic, size, qos, retain):
    near, far = socket.socketpair()
    with near, far:
        ours, theirs = connected(near, protocol), connected(near, protocol)
        number = ours.post(topic.encode(), bytes(size), qos, retain)
        assert number == theirs.publish(topic, bytes(size), qos, retain).mid
        assert ours.wire.unsent == theirs.wire.unsent


@seeded
@given(
    st.lists(st.tuples(st.sampled_from([1, 10, 0x4002, 65535]), st.sampled_from(list(ANSWERS))), min_size=1),
    st.sets(st.integers(1, 60)),
)
def test_answers_are_read_wherever_the_stream_is_cut(answers, cuts):
    # A message between them holds what looks like an answer.
    message = b"\x30\x08\x00\x01t\x00\x40\x02\x00\x07"
    stream = message.join(bytes([0x40, 2 + len(end)]) + number.to_bytes(2) + end for number, end in answers)
    near, far = socket.socketpair()
    with near, far:
        client, heard = connected(near), []
        client.on_answer = lambda *answer: heard.append(answer)
        for start, stop in pairwise([0, *sorted(cut for cut in cuts if cut < len(stream)), len(stream)]):
            far.sendall(stream[start:stop])
            client.wire.pull()
            client.read_all()
    assert heard == [(number, ANSWERS[end]) for number, end in answers]
