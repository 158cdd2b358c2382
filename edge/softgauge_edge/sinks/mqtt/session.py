"""One accepted connection: what has been sent on it, and what the broker has answered.

It has no thread: its owner waits on the socket, and calls `receive`, `settle` and `flush` in that order.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from softgauge_edge.sinks.mqtt import packets
from softgauge_edge.sinks.mqtt.connecting import BrokerConnection, Inbound
from softgauge_edge.sinks.mqtt.suspects import CLOSES, LARGEST_PACKET, Suspects
from softgauge_edge.sinks.mqtt.wire import BrokerError

WINDOW = 256
"""Messages awaiting an answer, unless the broker asks for fewer."""
HEADER = 10
"""The most that a PUBLISH adds to its topic and payload, in bytes."""
FAREWELL = 1.0
_ROUND_TRIP = b"softgauge/round-trip"

Receipt = Callable[[str], None]
"""Called with the broker's answer: nothing for success, or why it refused."""
_Sent = tuple[Receipt, str, int]
"""With its topic, and its size if it could be split."""


class Session:
    def __init__(self, connection: BrokerConnection, suspects: Suspects) -> None:
        self.wire, self.modern, self.suspects = connection.wire, connection.modern, suspects
        self._connection, self._packets = connection, packets.Packets(connection.modern)
        limits, will = connection.limits, connection.will
        self.retains = bool(will and will.retain and getattr(limits, "RetainAvailable", True))
        self._window = min(WINDOW, getattr(limits, "ReceiveMaximum", WINDOW))
        self._largest: int = getattr(limits, "MaximumPacketSize", LARGEST_PACKET)
        self._keepalive: int = getattr(limits, "ServerKeepAlive", 0) or connection.keepalive
        self._heard = self._spoke = time.monotonic()
        self._number = self._owed = 0
        self._awaited: dict[int, list[_Sent]] = {}
        """By the number of the answer that covers them. A ping's is 0."""
        self._unconfirmed: list[_Sent] = []
        self._answers: list[tuple[Receipt, str]] = []
        self._queue: deque[tuple[Callable[[], None], bool]] = deque()
        """What must go alone, and whatever came after it."""
        self._alone = self._responsive = False

    @property
    def room(self) -> int:
        """How many more messages may be published now."""
        return 0 if self._queue or self._alone else self._window - self._owed

    def largest_payload(self, topic: str) -> int:
        """By what the broker says. `suspects.limit` has what it has shown."""
        return self._largest - HEADER - len(topic.encode())

    def publish(
        self,
        topic: str,
        payload: bytes,
        qos: int,
        receipt: Receipt,
        divisible: bool = False,
        retain: bool = False,
    ) -> None:
        """At QoS 0 the receipt says only that the broker has read past the message."""
        name, sent = topic.encode(), (receipt, topic, len(payload) if divisible else 0)
        if HEADER + len(name) + len(payload) > self._largest:
            self._answers.append((receipt, f"it is over the maximum packet size of {self._largest} bytes"))
        elif self.suspects.wary or self.room <= 0:
            self._enqueue(sent, partial(self._publish, sent, name, payload, qos, retain), alone=False)
        else:
            self._publish(sent, name, payload, qos, retain)

    def subscribe(self, topic: str, receipt: Receipt, qos: int = 1) -> None:
        """Whatever follows waits for the answer, so the subscription is in force for it."""
        sent = receipt, f"the subscription to {topic}", 0

        def write() -> None:
            self.wire.unsent += self._packets.subscribe(self._expect([sent]), topic.encode(), qos)

        self._enqueue(sent, write, alone=True)

    def unsubscribe(self, topic: str) -> None:
        self.wire.unsent += self._packets.unsubscribe(self._expect([]), topic.encode())

    def flush(self) -> None:
        self._advance()
        if self._unconfirmed:
            # A broker answers in order, so its answer to an UNSUBSCRIBE covers all that went before.
            covered, self._unconfirmed = self._unconfirmed, []
            self._owed -= len(covered)
            self.wire.unsent += self._packets.unsubscribe(self._expect(covered), _ROUND_TRIP)
        now = time.monotonic()
        if now - self._spoke >= self._keepalive and not self.wire.unsent:
            self._ping()
        if self.wire.unsent:
            self._spoke = now
            self.wire.push()

    def receive(self, readable: bool) -> list[Inbound]:
        """The messages that have come in. Call at least four times in a keepalive."""
        if readable:
            self.wire.pull()
            self._heard = time.monotonic()
        for packet, start in self.wire.packets():
            if packet[0] in packets.ANSWERS:
                self._on_answer(*packets.read_answer(packet[0], packet[start:]))
            else:
                self._connection.take(packet)
        if self._awaited and time.monotonic() - self._heard > self._keepalive:
            raise BrokerError(f"The broker has not answered for {self._keepalive:g} s.")
        inbound, self._connection.inbound = self._connection.inbound, []
        return inbound

    def settle(self) -> None:
        """Hand the broker's answers to their receipts."""
        answers, self._answers = self._answers, []
        for receipt, refusal in answers:
            receipt(refusal)

    def assign_blame(self, now: float) -> bool:
        """The broker has closed the connection. True if a message may have been the cause."""
        unanswered = [sent for covered in (*self._awaited.values(), self._unconfirmed) for sent in covered]
        if len(unanswered) == 1 and self._alone and self._responsive:
            [(_, topic, size)] = unanswered
            if self.suspects.doubts(topic):
                self.suspects.convict(topic, size, now)
        self.suspects.closed_on([topic for _, topic, _ in unanswered])
        return bool(unanswered)

    def leave(self, with_will: bool) -> None:
        """Publish the will and disconnect. Unless that is confirmed, just go, so the broker sends it."""
        with contextlib.suppress(BrokerError):
            self._queue.clear()
            if will := self._connection.will:
                self.publish(will.topic, will.payload, 1, lambda _: None, retain=self.retains)
            deadline = time.monotonic() + FAREWELL
            while (self._owed or self._queue) and (left := deadline - time.monotonic()) > 0:
                self.flush()
                self.receive(self.wire.wait(left))
            if not (self._owed or self._queue):
                self._connection.part(with_will)
        self.close()

    def close(self) -> None:
        self.wire.socket.close()

    def _enqueue(self, sent: _Sent, write: Callable[[], None], alone: bool) -> None:
        receipt, topic, _ = sent
        if self.suspects.refuses(topic, time.monotonic()):
            self._answers.append((receipt, CLOSES))
            return
        trial = self.suspects.doubts(topic)
        if trial and not self._responsive:
            # A closing says something about a message only if the broker was answering until then.
            self._queue.append((self._ping, True))
        self._queue.append((write, alone or trial))
        self._advance()

    def _advance(self) -> None:
        while self._queue and not self._alone:
            write, alone = self._queue[0]
            if (self._owed or self._awaited) if alone else self._owed >= self._window:
                return
            self._queue.popleft()
            self._alone = alone
            write()

    def _publish(self, sent: _Sent, topic: bytes, payload: bytes, qos: int, retain: bool) -> None:
        if not qos:
            self._unconfirmed.append(sent)
            self._owed += 1
        self.wire.unsent += self._packets.publish(self._expect([sent]) if qos else 0, topic, payload, retain)

    def _ping(self) -> None:
        if not self._awaited:
            self._heard = time.monotonic()
        self._awaited[0] = []
        self.wire.unsent += packets.PING

    def _expect(self, covered: list[_Sent]) -> int:
        """The number for a packet whose answer will cover these."""
        if not self._awaited:
            self._heard = time.monotonic()
        number = self._number = self._number % 0xFFFF + 1
        if number in self._awaited:
            raise BrokerError("The broker has left a message unanswered for too long.")
        self._awaited[number] = covered
        self._owed += len(covered)
        return number

    def _on_answer(self, number: int, refusal: str) -> None:
        for receipt, topic, size in self._awaited.pop(number, ()):
            self._owed -= 1
            self.suspects.answered(topic)
            if size and refusal == packets.TOO_LARGE:
                self.suspects.too_large(size)
            self._answers.append((receipt, refusal))
        self._responsive = True
        self._alone = self._alone and bool(self._awaited or self._unconfirmed)
