"""One MQTT connection, from CONNECT to its end, on a paho client of its own.

A client that is used again resends its old will and floods the broker with what it queued meanwhile. This
one has no thread either: its owner waits on the socket. Paho's callbacks only take notes, so nothing that
acts on a message can raise inside paho.
"""

import contextlib
import select
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from softgauge_edge.mqtt.client import WiredClient, refusal_of
from softgauge_edge.mqtt.wire import BrokerError, Dialler, Wire

WINDOW = 256
"""Messages awaiting an answer, unless the broker asks for fewer."""
LARGEST_PACKET = 268_435_455
LARGEST_INBOUND = 1 << 20
HEADER = 10
"""The most that a PUBLISH adds to its topic and payload, in bytes."""
SESSION_EXPIRY = 7 * 86400
FAREWELL = 1.0

Receipt = Callable[[str], None]
"""Called with the broker's answer: nothing for success, or why it refused."""

_LOGIN = "Check mqtt.username, the password, the client certificate and the broker's access list."
_REMEDIES = {
    "Bad user name or password": _LOGIN,
    "Not authorized": _LOGIN,
    "Unsupported protocol version": 'If it has no MQTT 5, set mqtt.version = "3.1.1".',
    "Client identifier not valid": "Set mqtt.client_id to one that it accepts.",
    "QoS not supported": "Let it accept QoS 1.",
    "Session taken over": "Another client has the same mqtt.client_id.",
}


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class Session:
    def __init__(
        self, dialler: Dialler, wire: Wire, client_id: str, will: Will | None = None, persistent: bool = False
    ) -> None:
        """The broker keeps a `persistent` session's subscriptions, and their messages, while it is away."""
        self.accepted = False
        self.wire = wire
        self._will = will
        self._patience = float(dialler.settings.keepalive)
        self._heard = time.monotonic()
        self._window, self._largest = WINDOW, LARGEST_PACKET
        self._awaited: dict[int | None, Receipt] = {}
        self._unconfirmed: list[Receipt] = []
        self._round_trips: dict[int | None, list[Receipt]] = {}
        self._owed = 0
        self._answers: list[tuple[Receipt, str]] = []
        self._inbound: list[tuple[str, bytes]] = []
        self._ended = ""
        self._client = self._connect(dialler, client_id, persistent)

    @property
    def room(self) -> int:
        """How many more messages may be published now. Paho itself ignores the broker's Receive Maximum."""
        return self._window - self._owed

    def largest_payload(self, topic: str) -> int:
        return self._largest - HEADER - len(topic.encode())

    def publish(self, topic: str, payload: bytes, qos: int, receipt: Receipt, retain: bool = False) -> None:
        """At QoS 0 the receipt says only that the broker has read past the message."""
        name = topic.encode()
        if HEADER + len(name) + len(payload) > self._largest:
            self._answers.append((receipt, f"Larger than the broker's limit of {self._largest} bytes"))
            return
        number = self._client.post(name, payload, qos, retain)
        if number in self._awaited:
            raise BrokerError("The broker has left a message unanswered for too long.")
        self._expect()
        if qos:
            self._awaited[number] = receipt
        else:
            self._unconfirmed.append(receipt)

    def subscribe(self, topic: str, receipt: Receipt) -> None:
        self._expect()
        self._awaited[self._client.subscribe(topic, qos=1)[1]] = receipt

    def flush(self) -> None:
        if self._unconfirmed:
            # A broker answers in order, so its answer to an UNSUBSCRIBE covers all that went before.
            self._round_trips[self._client.unsubscribe("softgauge/round-trip")[1]] = self._unconfirmed
            self._unconfirmed = []
        if self._client.want_write():
            self._client.loop_write()
        self.wire.push()

    def receive(self, readable: bool) -> list[tuple[str, bytes]]:
        """The topics and payloads that have come in. Call at least once a second, and `settle` afterwards."""
        if readable:
            self.wire.pull()
            self._heard = time.monotonic()
            self._client.read_all()
        self._client.loop_misc()
        if self._ended:
            raise BrokerError(self._ended)
        # Paho would take twice the keepalive to notice a frozen broker.
        if (self._owed or not self.accepted) and time.monotonic() - self._heard > self._patience:
            raise BrokerError(f"The broker has not answered for {self._patience:g} s.")
        inbound, self._inbound = self._inbound, []
        return inbound

    def settle(self) -> None:
        """Hand the broker's answers to their receipts."""
        answers, self._answers = self._answers, []
        for receipt, refusal in answers:
            receipt(refusal)

    def wait(self, done: Callable[[], object], seconds: float) -> None:
        """Block until `done`, or for that long, passing over any messages that come in."""
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            self.flush()
            readable = select.select([self.wire], [self.wire] if self.wire.unsent else [], [], min(left, 1))[
                0
            ]
            self.receive(bool(readable))

    def leave(self) -> None:
        """Publish the will and disconnect. Unless that is confirmed, just go, so the broker sends it."""
        with contextlib.suppress(BrokerError):
            if self._will and self.accepted:
                self.wait(lambda: self.room > 0, FAREWELL)
                self.publish(self._will.topic, self._will.payload, 1, lambda _: None, self._will.retain)
                self.wait(lambda: not self._owed, FAREWELL)
            if self.accepted and not self._owed:
                self._client.disconnect()
                self.flush()
        self.close()

    def close(self) -> None:
        self.wire.socket.close()

    def _expect(self) -> None:
        if not self._owed:
            self._heard = time.monotonic()
        self._owed += 1

    def _connect(self, dialler: Dialler, client_id: str, persistent: bool) -> WiredClient:
        settings = dialler.settings
        modern = settings.version == "5"
        client = WiredClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if modern else not persistent,
            protocol=MQTTv5 if modern else MQTTv311,
            reconnect_on_failure=False,
        )
        client.wire = self.wire
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_answer, client.on_subscribe = self._on_answer, self._on_subscribe
        client.on_unsubscribe = self._on_unsubscribe
        client.on_message = self._on_message
        # With this set, paho queues its packets until `flush`.
        client.on_socket_register_write = lambda *_: None
        if settings.username:
            client.username_pw_set(settings.username, dialler.password)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, 1, self._will.retain)
        options: dict[str, Any] = {}
        if modern:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = LARGEST_INBOUND
            properties.SessionExpiryInterval = SESSION_EXPIRY if persistent else 0
            options = {"clean_start": not persistent, "properties": properties}
        client.connect(*settings.address, keepalive=round(settings.keepalive), **options)
        return client

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, limits: Any) -> None:
        if reason.is_failure:
            self._end("The broker refused the connection", reason)
            return
        self.accepted = True
        self._window = min(WINDOW, getattr(limits, "ReceiveMaximum", WINDOW))
        self._largest = getattr(limits, "MaximumPacketSize", LARGEST_PACKET)

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        self._end("The connection to the broker ended", reason)

    def _end(self, what: str, reason: ReasonCode) -> None:
        self._ended = self._ended or f"{what}: {reason}. {_REMEDIES.get(str(reason), '')}".rstrip()

    def _on_message(self, _client: Any, _data: Any, message: MQTTMessage) -> None:
        self._inbound.append((message.topic, bytes(message.payload)))

    def _on_answer(self, mid: int, refusal: str) -> None:
        if receipt := self._awaited.pop(mid, None):
            self._owed -= 1
            self._answers.append((receipt, refusal))

    def _on_subscribe(
        self, _client: Any, _data: Any, mid: int, reasons: list[ReasonCode], _more: Any
    ) -> None:
        self._on_answer(mid, refusal_of(reasons[0]))

    def _on_unsubscribe(self, _client: Any, _data: Any, mid: int, _reasons: Any, _more: Any) -> None:
        receipts = self._round_trips.pop(mid, [])
        self._owed -= len(receipts)
        self._answers += [(receipt, "") for receipt in receipts]
