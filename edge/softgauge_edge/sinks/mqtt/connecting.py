"""From nothing to an accepted connection. `run` and `check` both come this way."""

from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from softgauge_edge.sinks.mqtt.wire import NO_BROKER, BrokerError, Closed, Dialler, PacketSocket

LARGEST_INBOUND = 1 << 20
SESSION_EXPIRY = 7 * 86400
WITH_WILL = 0x04

_LOGIN = (
    "Check mqtt.username, the password, the client certificate and the broker's access list. "
    "After a change to a systemd credential, restart the service: a reload does not read it."
)
_REMEDIES = {
    "Bad user name or password": _LOGIN,
    "Not authorized": _LOGIN,
    "Unsupported protocol version": 'If it has no MQTT 5, set mqtt.version = "3.1.1".',
    "Client identifier not valid": "Set mqtt.client_id to one that it accepts.",
    "QoS not supported": "Let it accept QoS 1.",
    "Session taken over": "Another client has the same mqtt.client_id.",
}
_NOT_OUR_DOING = ("Session taken over", "Server shutting down", "Administrative action", "Keep alive timeout")


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class Inbound(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    """The broker gave it on subscribing, so it may have come before."""


class BrokerConnection(Client):
    """Paho's client on our wire, for one connection: one that is used again would resend its old will.

    It has no thread. Its callbacks only take notes, so nothing that acts on a message can raise inside paho.
    The broker keeps a `persistent` session's subscriptions, and their messages, while the client is away.
    """

    def __init__(
        self, dialler: Dialler, wire: PacketSocket, name: str, will: Will | None, persistent: bool
    ) -> None:
        settings = dialler.settings
        self.modern = settings.version == "5"
        super().__init__(
            CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if self.modern else not persistent,
            protocol=MQTTv5 if self.modern else MQTTv311,
            reconnect_on_failure=False,
        )
        self.wire, self.will = wire, will
        self.limits: Any = None
        """The properties of the broker's acceptance."""
        self.inbound: list[Inbound] = []
        self._ending: BrokerError | None = None
        self.on_connect, self.on_disconnect = self._note_answer, self._note_end
        self.on_message = self._note_message
        if settings.username:
            self.username_pw_set(settings.username, dialler.password)
        if will:
            self.will_set(will.topic, will.payload, 1, will.retain)
        options: dict[str, Any] = {}
        if self.modern:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = LARGEST_INBOUND
            properties.SessionExpiryInterval = SESSION_EXPIRY if persistent else 0
            options = {"clean_start": not persistent, "properties": properties}
        self.connect(*settings.address, keepalive=round(settings.keepalive), **options)
        try:
            self.take(wire.exchange(settings.keepalive))
            if self.limits is None:
                raise BrokerError(NO_BROKER)
            if getattr(self.limits, "MaximumQoS", 1) < 1:
                self.part()
                raise BrokerError("The broker takes no messages at QoS 1. Let it accept QoS 1.")
        except BrokerError:
            wire.socket.close()
            raise

    def take(self, packet: bytes) -> None:
        """Have paho act on one whole packet."""
        self.wire.offered = packet
        self.loop_read()
        if self._ending:
            raise self._ending
        self.loop_write()

    def part(self, with_will: bool = False) -> None:
        """Disconnect in good order. Only MQTT 5 can ask for the will all the same."""
        asked = with_will and self.modern
        self.disconnect(ReasonCode(PacketTypes.DISCONNECT, identifier=WITH_WILL) if asked else None)
        try:
            self.wire.push()
        finally:
            self.wire.socket.close()

    def _create_socket(self) -> Any:
        """The one private name of paho's that is used: it has no public way to be given a socket."""
        return self.wire

    def _note_answer(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, limits: Any) -> None:
        if reason.is_failure:
            kind = Closed if reason == "Retain not supported" else BrokerError
            self._ending = kind(_explain("The broker refused the connection", reason))
        self.limits = limits

    def _note_end(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        kind = BrokerError if self.limits is None or str(reason) in _NOT_OUR_DOING else Closed
        self._ending = self._ending or kind(_explain("The connection to the broker ended", reason))

    def _note_message(self, _client: Any, _data: Any, message: MQTTMessage) -> None:
        self.inbound.append(Inbound(message.topic, bytes(message.payload), message.retain))


def connect(dialler: Dialler, name: str, make_will: Callable[[], Will], persistent: bool) -> BrokerConnection:
    """Blocks. The will is retained only if the broker allows that. Raises BrokerError with the remedy."""
    wire, will = dialler.dial(), make_will()
    try:
        return BrokerConnection(dialler, wire, name, will, persistent)
    except Closed:
        # MQTT 3.1.1 cannot say what was wrong, and a broker that is starting behind a proxy looks the same.
        # So see that it takes a connection at all, and only then ask for less and less.
        try:
            BrokerConnection(dialler, dialler.dial(), name, None, persistent).part()
        except Closed as error:
            # A reset can overtake the TLS alert that would have named the cause.
            wants = "mqtt.certificate_file" if dialler.settings.tls else "mqtts://"
            raise BrokerError(f"{error} Check its log, and whether it wants {wants}.") from error
    for offer in dict.fromkeys([will, will._replace(retain=False)]):
        try:
            return BrokerConnection(dialler, dialler.dial(), name, offer, persistent)
        except Closed:
            continue
    raise BrokerError(
        f"The broker closes any connection that has a will. Let it accept QoS 1, and allow {will.topic}."
    )


def _explain(what: str, reason: ReasonCode) -> str:
    return f"{what}: {reason}. {_REMEDIES.get(str(reason), '')}".rstrip()
