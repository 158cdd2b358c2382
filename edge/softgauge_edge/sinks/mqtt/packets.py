"""The packets that a session writes and reads itself: those that carry its numbers (MQTT 5.0, 3.3 to 3.13).

Through paho's `publish()`, a message and its answer take four times the CPU, which is a quarter more for a
whole gateway of 200 sensors. Paho also raises on a PUBACK code that it does not expect, as Mosquitto sends.
Connecting, disconnecting and inbound messages stay with paho.
"""

from contextlib import suppress

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

PING = b"\xc0\x00"
PUBACK, SUBACK, UNSUBACK, PINGRESP = 0x40, 0x90, 0xB0, 0xD0
ANSWERS = frozenset((PUBACK, SUBACK, UNSUBACK, PINGRESP))
TOO_LARGE = "Packet too large"


class Packets:
    """A `number` of 0 means QoS 0."""

    def __init__(self, modern: bool) -> None:
        self._properties = b"\0" if modern else b""

    def publish(self, number: int, topic: bytes, payload: bytes, retain: bool = False) -> bytes:
        numbered = number.to_bytes(2) if number else b""
        body = b"%b%b%b%b%b" % (len(topic).to_bytes(2), topic, numbered, self._properties, payload)
        return _frame((0x32 if number else 0x30) | retain, body)

    def subscribe(self, number: int, topic: bytes, qos: int) -> bytes:
        return _frame(0x82, self._request(number, topic) + qos.to_bytes())

    def unsubscribe(self, number: int, topic: bytes) -> bytes:
        return _frame(0xA2, self._request(number, topic))

    def _request(self, number: int, topic: bytes) -> bytes:
        return number.to_bytes(2) + self._properties + len(topic).to_bytes(2) + topic


def read_answer(kind: int, body: bytes) -> tuple[int, str]:
    """The number that is answered, and why it was refused, if it was. A ping's is 0.

    >>> read_answer(PUBACK, b"\\0\\7\\x10"), read_answer(PUBACK, b"\\0\\7\\x95")
    ((7, ''), (7, 'Packet too large'))
    """
    code = 0 if len(body) < 3 or kind == UNSUBACK else body[2 if kind == PUBACK else -1]
    return int.from_bytes(body[:2]), _name(code) if code >= 0x80 else ""


def _name(code: int) -> str:
    # A code means the same in every packet, and brokers use some where the standard does not list them.
    for packet in (PacketTypes.PUBACK, PacketTypes.DISCONNECT):
        with suppress(KeyError, ValueError):
            return str(ReasonCode(packet, identifier=code))
    return f"Reason code {code:#x}"


def _frame(first: int, body: bytes) -> bytes:
    header, length = [first], len(body)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return bytes(header) + body
