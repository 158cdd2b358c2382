"""The gateway's clock: UTC, followed through its steps, each of which goes into the journal."""

import logging

from softgauge_edge.journal.entries import ClockSet
from softgauge_edge.journal.journal import Journal
from softgauge_edge.scheduling.clock import steady, utc_offset

log = logging.getLogger(__name__)

STEP_FORWARD, STEP_BACK = 250_000_000, 2_000_000_000
"""Smaller changes of the clock are only an early or a late tick."""


class Clockwork:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._timeline = journal, journal.timeline
        self.offset, self._looked = utc_offset(), steady()
        self._stopped, self._void = range(0), 0
        """The span of the timeline for which the gateway seemed stopped, and how much of it is void."""

    @property
    def now(self) -> int:
        """UTC, as the clock was set at the last tick."""
        return round(steady() * 1e9) + self.offset

    @property
    def skew(self) -> int:
        return self._timeline.skew

    def start(self, margin: int) -> None:
        """Goes on from the journal's end. If the clock is behind that, `margin` is the least gap."""
        if (end := self._journal.end()) is None:
            return
        now = self.now
        skew = self._timeline.after_stop(end - now - STEP_BACK, margin + STEP_BACK)
        if skew > self.skew:
            log.warning("The clock is behind the journal. Sensors go on as after a gap.")
        if skew != self.skew:
            self._journal.append(ClockSet(time=now, skew=skew, left=end - self.skew, at_start=True))
        else:
            self._stopped = range(end, now + skew)

    def take_back(self, step: int) -> tuple[int, int] | None:
        """The void part of the last stop, if the clock has been set back by no more than that had lasted."""
        if step >= 0 or self._void - step > len(self._stopped):
            return None
        self._void -= step
        return self._stopped.stop - self._void, self._stopped.stop

    def follow(self, unwatched: bool) -> int:
        """Returns the step by which the clock has been set, if it has. See `Timeline.after_step`."""
        offset, looked, self._looked = utc_offset(), self._looked, steady()
        step, self.offset = offset - self.offset, offset
        if -STEP_BACK < step < STEP_FORWARD:
            return 0
        log.warning(
            "The clock was set %s by %.1f s. Ticks follow it.", "back" if step < 0 else "on", abs(step) / 1e9
        )
        now = round(looked * 1e9) + offset + 1  # All that has not run yet goes by the new clock.
        self._journal.append(
            ClockSet(time=now, skew=self._timeline.after_step(step, unwatched), left=now - step)
        )
        return step
