"""Time as the journal counts it: UTC, plus a skew that takes up each step of the clock.

No time passes in such a step, so buffers and corrections go on as if there had been none.
"""

from collections.abc import Sequence

from softgauge_edge.engine.grid import tick_of
from softgauge_edge.journal.entries import ClockSet
from softgauge_edge.settings.durations import to_ns


def in_ticks(skew: int, period: float) -> int:
    return round(skew / to_ns(period))


def tick_at(time: int, skew: int, period: float) -> int:
    return tick_of(time, period) + in_ticks(skew, period)


class Timeline:
    def __init__(self, steps: Sequence[ClockSet]) -> None:
        self._steps, self._unlogged, self._first = list(steps), {0}, 0

    def recall(self, skews: Sequence[int]) -> None:
        """Takes the skews of steps that the log has lost, in order. The last holds until its first step."""
        if skews:
            self._unlogged.update(skews)
            self._first = skews[-1]

    @property
    def skew(self) -> int:
        return self._steps[-1].skew if self._steps else self._first

    @property
    def skews(self) -> set[int]:
        return self._unlogged | {step.skew for step in self._steps}

    def add(self, step: ClockSet) -> None:
        self._steps.append(step)

    def skew_at(self, time: int, now: int) -> int:
        """When the clock last showed this time. If it never has, the time is taken as by today's clock."""
        end = now
        for step in reversed(self._steps):
            if step.time <= time <= end:
                return step.skew
            end = step.left
        return self._first if time <= end else self.skew

    def laps(self, time: int) -> int:
        """How often the clock has been set back over this time."""
        return sum(step.time <= time <= step.left for step in self._steps)

    def after_step(self, step: int, unwatched: bool) -> int:
        """The skew once the clock has been set on by `step`. What that does not take up is a gap.

        A machine without a battery starts its clock from where it stopped, or from long before. The step
        that puts it right is then time that has passed `unwatched`.
        """
        even = self.skew - step
        if self._steps and self._steps[-1].at_start and (earlier := self._put_right(even)) is not None:
            return earlier
        return self.skew if unwatched and step > 0 else even

    def after_stop(self, even: int, margin: int) -> int:
        """The skew at a start, if `even` would leave no gap. A gap of unknown length is at least `margin`."""
        if self.skew < even:
            return even + margin
        if (earlier := self._put_right(even)) is not None:
            return min(max(earlier, even + margin), self.skew)
        return self.skew

    def _put_right(self, even: int) -> int | None:
        """The skew from before the clock fell behind, if the clock has made up for that."""
        return min((skew for skew in self.skews if even <= skew < self.skew), default=None)
