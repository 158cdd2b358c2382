"""What the payload formats have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.mqtt.connecting import Will
from softgauge_edge.sinks.mqtt.session import Receipt, Session

log = logging.getLogger(__name__)

Rows = Sequence[int]
Message = tuple[str, bytes, Rows]
"""A topic, a payload, and the rows of the batch that it carries."""


class Dialect(ABC):
    """A format's topics, payloads and etiquette. It outlives the sessions that it speaks on."""

    waiting_for = ""
    """What holds publishing back on an accepted connection, if anything."""
    warning = ""
    leaves_with_will = False
    """Whether a clean disconnect still asks the broker for the will."""

    @abstractmethod
    def will(self, rehearsal: bool = False) -> Will:
        """The will of a new connection. A `rehearsal` leaves no trace for a running gateway."""

    @abstractmethod
    def greet(self, session: Session) -> None:
        """The broker has accepted the connection."""

    @abstractmethod
    def messages(self, session: Session, batch: Batch, rows: Rows, live: bool) -> Iterator[Message]:
        """Each is published before the next is asked for."""

    @abstractmethod
    def publish(
        self, session: Session, topic: str, payload: bytes, receipt: Receipt, divisible: bool
    ) -> None:
        """Send one of `messages`."""

    def admits(self, session: Session, batch: Batch) -> bool:
        """Whether the batch's messages may go now."""
        return True

    def obstacle(self, session: Session) -> str:
        """Why this broker's stated limits will keep every estimate back, if they will."""
        return ""

    def announce(self, channels: Sequence[Channel]) -> None:  # noqa: B027
        """These are all the gateway's sensors from now on."""

    def observe(self, batch: Batch) -> None:  # noqa: B027
        """These are its sensors' current estimates, whether or not they can be sent."""

    @abstractmethod
    def hear(self, topic: str, payload: bytes) -> None:
        """A message has come in. Raises `Dismissed` if it ends the session."""

    @abstractmethod
    def speak(self, session: Session) -> None:
        """Publish whatever has to come before the next estimate."""


class Dismissed(Exception):
    """The session should say farewell and connect anew."""


def describe_refusal(what: str, refusal: str) -> str:
    return f"The broker refused {what}: {refusal}. Check its access list and limits."


def warn_if_refused(what: str) -> Receipt:
    def receipt(refusal: str) -> None:
        if refusal:
            log.warning("%s", describe_refusal(what, refusal))

    return receipt


def split_to_fit(rows: Rows, encode: Callable[[Rows], bytes], limit: int) -> Iterator[tuple[bytes, Rows]]:
    """Halve the rows until each payload is within the limit, or holds a single estimate.

    >>> list(split_to_fit(range(4), bytes, 3))
    [(b'\\x00\\x01', range(0, 2)), (b'\\x02\\x03', range(2, 4))]
    """
    payload = encode(rows)
    if len(payload) <= limit or len(rows) == 1:
        yield payload, rows
    else:
        yield from split_to_fit(rows[: len(rows) // 2], encode, limit)
        yield from split_to_fit(rows[len(rows) // 2 :], encode, limit)
