"""Confirming a message by hearing it back, for where a broker drops messages and says nothing."""

import math
import time
from dataclasses import dataclass
from functools import partial

from softgauge_edge.sinks.mqtt.session import Receipt

NO_ECHO = "it does not pass it on"
PATIENCE = 1.0
"""Seconds that an echo may follow the broker's answer."""


def same_topic(heard: str, subscribed: str) -> bool:
    """RabbitMQ takes a dot for a slash, and passes it on as one.

    >>> same_topic("spBv1/0/STATE/scada", "spBv1.0/STATE/scada")
    True
    """
    return heard.replace(".", "/") == subscribed.replace(".", "/")


@dataclass(eq=False)
class _Awaited:
    topic: str
    payload: bytes
    receipt: Receipt
    until: float = math.inf


class Echoes:
    """For one session, which must be subscribed to the topics."""

    def __init__(self) -> None:
        self.awaited: list[_Awaited] = []

    def expect(self, topic: str, payload: bytes, receipt: Receipt) -> Receipt:
        """The receipt to publish it with. The given one is called at the echo, or with why there is none."""
        self.awaited.append(_Awaited(topic, payload, receipt))
        return partial(self._answered, self.awaited[-1])

    def hear(self, topic: str, payload: bytes) -> None:
        for each in [e for e in self.awaited if same_topic(topic, e.topic) and e.payload == payload]:
            self._conclude(each, "")

    def expire(self) -> None:
        for each in [each for each in self.awaited if time.monotonic() > each.until]:
            self._conclude(each, NO_ECHO)

    def _answered(self, awaited: _Awaited, refusal: str) -> None:
        awaited.until = time.monotonic() + PATIENCE
        if refusal and awaited in self.awaited:
            self._conclude(awaited, refusal)

    def _conclude(self, awaited: _Awaited, refusal: str) -> None:
        self.awaited.remove(awaited)
        awaited.receipt(refusal)
