"""What the payload formats have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from softgauge_edge.batch import Batch, Channel
from softgauge_edge.mqtt.session import Receipt, Session, Will

log = logging.getLogger(__name__)

Message = tuple[str, bytes, Sequence[int]]
"""A topic, a payload, and the rows of the batch that it carries."""


class Dialect(ABC):
    """A format's topics, payloads and etiquette. It outlives the sessions that it speaks on."""

    qos = 1
    waiting_for = ""
    """What holds publishing back on an accepted connection, if anything."""

    @abstractmethod
    def will(self) -> Will:
        """The will of a new connection."""

    @abstractmethod
    def greet(self, session: Session) -> None:
        """The broker has accepted the connection."""

    @abstractmethod
    def messages(self, session: Session, batch: Batch, live: bool) -> Iterator[Message]:
        """Each is published before the next is asked for."""

    def announce(self, channels: Sequence[Channel]) -> None:  # noqa: B027
        """These are all the gateway's sensors from now on."""

    def observe(self, batch: Batch) -> None:  # noqa: B027
        """These are its sensors' current estimates, whether or not they can be sent."""

    def hear(self, topic: str, payload: bytes) -> None:  # noqa: B027
        """A message has come in. Raises `Dismissed` if it ends the session."""

    def speak(self, session: Session) -> None:  # noqa: B027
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


def split_to_fit(rows: range, encode: Callable[[range], bytes], limit: int) -> Iterator[tuple[bytes, range]]:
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
