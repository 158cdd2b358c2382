"""What a broker will not take, where it does not say. This outlives the sessions that find it out.

Some brokers answer a denied topic or an oversized message by closing the connection, which takes every other
sensor down with it. A topic that is left unanswered by two closings running becomes a suspect, and its next
message goes alone, as a trial. If that ends the connection too, the message was too large where it can be
split, and otherwise its topic is set aside. Each later trial may cost a connection, so they grow rarer.
"""

from collections import Counter
from collections.abc import Sequence

from softgauge_edge.sinks.mqtt.backoff import Backoff

LARGEST_PACKET = 268_435_455
CLOSES = "it closes the connection"
STRIKES = 2
FIRST_TRIAL, LAST_TRIAL = 10.0, 600.0


class Suspects:
    """Topics under `history` can wait, so not even their first trials come in quick succession."""

    def __init__(self, history: str) -> None:
        self.limit = LARGEST_PACKET
        """Payloads are split to this many bytes, where they can be."""
        self._history = history
        self._proven: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._aside: dict[str, float] = {}
        """When each may next have a trial, so that they take turns."""
        self._retrials = Backoff(FIRST_TRIAL, LAST_TRIAL)
        self._history_trials = Backoff(FIRST_TRIAL / 5, LAST_TRIAL)
        self.wary = False
        """Until this is set, nothing is doubted or refused."""

    def doubts(self, topic: str) -> bool:
        return self._strikes[topic] >= STRIKES or bool(self._aside and topic not in self._proven)

    def refuses(self, topic: str, now: float) -> bool:
        if topic in self._aside:
            return now < max(self._aside[topic], self._retrials.until)
        return now < self._history_trials.until and topic.startswith(self._history) and self.doubts(topic)

    def answered(self, topic: str) -> None:
        self._proven.add(topic)
        if self.wary:
            self._strikes.pop(topic, None)
            if self._aside.pop(topic, None) is not None:
                # Someone has mended the access list. Splitting did not help before, so it is undone.
                self.limit = LARGEST_PACKET
                self._retrials.reset()
                self._history_trials.reset()
                self.try_again()
            self.wary = bool(self._strikes or self._aside)

    def too_large(self, size: int) -> None:
        self.limit = min(self.limit, size * 3 // 4)

    def closed_on(self, topics: Sequence[str]) -> None:
        self._strikes.update(set(topics))
        self._proven.difference_update(topics)
        self.wary = bool(self._strikes or self._aside)

    def convict(self, topic: str, divisible_size: int, now: float) -> None:
        """The connection ended in this topic's trial. The size is 0 if the message could not be split."""
        if topic in self._aside:
            self._retrials.fail(now)
        elif divisible_size:
            self.too_large(divisible_size)
            return
        elif topic.startswith(self._history):
            self._history_trials.fail(now)
        self._aside[topic] = now + self._retrials.pause * max(1, len(self._aside))

    def try_again(self) -> None:
        """Something may have changed, so the next trial need not wait. If it fails, the pauses go on."""
        self._aside = dict.fromkeys(self._aside, 0.0)
        self._retrials.until = self._history_trials.until = 0.0
