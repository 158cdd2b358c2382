"""The packets that pass paho by."""

import socket
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311

from softgauge_edge.sinks.mqtt.packets import ANSWERS, Packets, read_answer
from softgauge_edge.sinks.mqtt.wire import PacketSocket

seeded = settings(max_examples=60, deadline=None, derandomize=True)
SIZES = [0, 1, 110, 120, 127, 16_370, 16_384, 2_097_152]
ENDINGS = {
    b"": "",
    b"\x00": "",
    b"\x10": "",
    b"\x10\x00": "",
    b"\x87": "Not authorized",
    b"\x95": "Packet too large",
    b"\xfe": "Reason code 0xfe",
    b"\x97\x06\x1f\x00\x03@\x02a": "Quota exceeded",
}


@pytest.mark.parametrize("protocol", [MQTTv5, MQTTv311])
@seeded
@given(st.text("a/煤é", min_size=1), st.sampled_from(SIZES), st.integers(0, 1), st.booleans())
def test_packets_have_the_bytes_that_paho_would_write(protocol, topic, size, qos, retain):
    near, far = socket.socketpair()
    with near, far:
        paho, wire = Client(CallbackAPIVersion.VERSION2, "c", protocol=protocol), PacketSocket(near)
        paho._create_socket = lambda: wire
        paho.connect("127.0.0.1")
        wire.unsent.clear()
        ours, name = Packets(protocol == MQTTv5), topic.encode()
        written = [
            ours.publish(paho.publish(topic, bytes(size), qos, retain).mid * qos, name, bytes(size), retain),
            ours.subscribe(paho.subscribe(topic, qos)[1], name, qos),
            ours.unsubscribe(paho.unsubscribe(topic)[1], name),
        ]
        assert b"".join(written) == wire.unsent


@seeded
@given(
    st.lists(st.tuples(st.sampled_from([1, 10, 0x4002, 65535]), st.sampled_from(list(ENDINGS))), min_size=1),
    st.sets(st.integers(1, 400)),
)
def test_answers_are_read_wherever_the_stream_is_cut(answers, cuts):
    # A message between them holds what looks like answers.
    message = Packets(True).publish(0, b"t", b"\x40\x02\x00\x07" * 40)
    stream = message.join(bytes([0x40, 2 + len(end)]) + number.to_bytes(2) + end for number, end in answers)
    near, far = socket.socketpair()
    with near, far:
        wire, heard = PacketSocket(near), []
        for start, stop in pairwise([0, *sorted(cut for cut in cuts if cut < len(stream)), len(stream)]):
            far.sendall(stream[start:stop])
            wire.pull()
            heard += [read_answer(p[0], p[body:]) for p, body in wire.packets() if p[0] in ANSWERS]
    assert heard == [(number, ENDINGS[end]) for number, end in answers]
