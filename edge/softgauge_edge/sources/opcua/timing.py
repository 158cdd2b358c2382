"""How late a link's values are, judged from its probes and from when its messages come."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from softgauge_edge.scheduling.clock import steady

OVERDUE = 1.5
"""Seconds that a keep-alive may be late before the server's tags are unavailable."""
TOGETHER = 0.01
"""Seconds. Messages this close were read in one go."""


class LinkTiming:
    def __init__(self) -> None:
        self.heard = steady()
        self._bunch, self._before_bunch = 0, self.heard
        """How many reports were last read in one go, and when the link was heard before that."""
        self._round_trip, self._probe_sent = 0.0, 0.0
        self._overdue = 0.0

    @property
    def round_trip(self) -> float:
        """That of the last probe, or of one that has been out for longer."""
        sent = self._probe_sent
        return max(self._round_trip, steady() - sent if sent else 0.0)

    def take_overdue(self) -> float:
        """The most that a message was late since the last call."""
        overdue, self._overdue = self._overdue, 0.0
        return overdue

    def miss(self) -> None:
        """A message has been given up on."""
        self._overdue = OVERDUE

    @contextmanager
    def probing(self) -> Iterator[None]:
        self._probe_sent = sent = steady()
        try:
            yield
            self._round_trip = steady() - sent
        finally:
            self._probe_sent = 0.0

    def hear(self, now: float, keep_alive: float, reports: bool) -> None:
        self._overdue = max(self._overdue, min(now - self.heard - keep_alive, OVERDUE))
        if now - self.heard > TOGETHER:
            self._bunch, self._before_bunch = 0, self.heard
        self._bunch += reports
        self.heard = now

    async def unread(self, interval: float) -> float:
        """For how long reports, sent every `interval`, had lain in the socket until now."""
        if steady() - self.heard > 2 * interval:
            # What is in the socket takes three turns of the loop to be delivered.
            for _ in range(3):
                await asyncio.sleep(0)
        unread = self.heard - self._before_bunch
        bunched = self._bunch > 1 and steady() - self.heard < TOGETHER
        return unread if bunched and unread > 2 * interval else 0.0
