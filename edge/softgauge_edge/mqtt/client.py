"""Paho's client on our own wire. All that reaches past paho's public interface is here.

A tick is hundreds of PUBLISH and PUBACK packets, and paho's bookkeeping for them, which a session does itself
anyway, would be half of the time from tick to subscriber. So those two pass it by (MQTT 5.0, 3.3 and 3.4).
"""

import re
import time
from collections.abc import Callable
from typing import Any, Literal

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from softgauge_edge.mqtt.wire import Wire

_PUBLISH = 0x30
# A plain success, and "no matching subscribers". The group is the message's number.
_ACCEPTED = re.compile(rb"\x40(?:\x02(..)|\x03(..)[\x00\x10])", re.DOTALL)


class WiredClient(Client):
    wire: Wire
    on_answer: Callable[[int, str], None]
    """Takes a message's number, and why the broker refused it, if it did."""

    def post(self, topic: bytes, payload: bytes, qos: int, retain: bool) -> int:
        """Put a PUBLISH on the wire, after whatever paho has queued. Returns the message's number."""
        if self._out_packet:
            self.loop_write()
        number, self._last_msg_out = self._mid_generate(), time.monotonic()
        header = b"%b%b%b%b" % (
            len(topic).to_bytes(2),
            topic,
            number.to_bytes(2) if qos else b"",
            b"\0" if self._protocol == MQTTv5 else b"",
        )
        unsent, length = self.wire.unsent, len(header) + len(payload)
        unsent.append(_PUBLISH | qos << 1 | retain)
        while length > 0x7F:
            unsent.append(length & 0x7F | 0x80)
            length >>= 7
        unsent.append(length)
        unsent += header
        unsent += payload
        return number

    def read_all(self) -> None:
        """Take in every packet that the wire has pulled."""
        self._last_bytes_received = time.monotonic()
        while self.wire.unread:
            if not self._in_packet["command"] and (accepted := self.wire.take(_ACCEPTED)):
                self.on_answer(int.from_bytes(accepted[1] or accepted[2]), "")
            elif self.loop_read():
                return

    def _create_socket(self) -> Any:
        return self.wire

    def _handle_pubackcomp(self, cmd: Literal["PUBACK", "PUBCOMP"]) -> MQTTErrorCode:
        """Any other PUBACK, and one that came in pieces."""
        packet = self._in_packet["packet"]
        reason = ReasonCode(PacketTypes.PUBACK, identifier=int.from_bytes(packet[2:3]))
        self.on_answer(int.from_bytes(packet[:2]), refusal_of(reason))
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def refusal_of(reason: ReasonCode) -> str:
    return str(reason) if reason.is_failure else ""
