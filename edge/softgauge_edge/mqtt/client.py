"""Paho's client on our own wire. All that reaches past paho's public interface is here."""

from typing import Any, Literal

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from softgauge_edge.mqtt.wire import Wire

# What follows the message's number in a plain success, and in "no matching subscribers".
_ACCEPTED = (b"", b"\x10")
_SUCCESS = ReasonCode(PacketTypes.PUBACK)
_NO_PROPERTIES = Properties(PacketTypes.PUBACK)  # type: ignore[no-untyped-call]


class WiredClient(Client):
    wire: Wire

    def _create_socket(self) -> Any:
        return self.wire

    def _handle_pubackcomp(self, cmd: Literal["PUBACK", "PUBCOMP"]) -> MQTTErrorCode:
        """Making these two objects anew for each PUBACK is a third of all that paho spends on a message."""
        packet = self._in_packet["packet"]
        if packet[2:] in _ACCEPTED and (mid := int.from_bytes(packet[:2])) in self._out_messages:
            return self._do_on_publish(mid, _SUCCESS, _NO_PROPERTIES)
        return super()._handle_pubackcomp(cmd)
