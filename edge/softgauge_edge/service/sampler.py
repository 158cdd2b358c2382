"""Live samples on the engine's grid, in memory that does not grow with the period."""

import math

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.grid import Block, Grid, tick_of
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sources.tags import LiveSamples

STEP = to_ns(10)
LONGEST_CATCH_UP = 64


class Sampler:
    """Columns are the tag table's. A long period is gridded in steps, and its mean is the mean of theirs."""

    def __init__(self, period: float, now: int, current: LiveSamples, means: bool) -> None:
        self._period = to_ns(period)
        step = math.gcd(self._period, STEP)
        self._step = step if self._period > STEP and step >= to_ns(1) else self._period
        self._steps = self._period // self._step
        self.tick = tick_of(now, period)
        """The next to come out."""
        self._pending: list[LiveSamples] = []
        self._last = (current.values[:0], current.doubtful[:0])
        self._total = self._count = np.zeros(0)
        self._seen = 0
        self._regrid(-(-now // self._step), current, means)

    @property
    def due(self) -> int:
        """When `advance` next has work."""
        return self._grid.tick * self._step

    def adapt(self, current: LiveSamples, means: bool) -> None:
        """Take in new columns of the table. The others lose nothing."""
        self._regrid(self._grid.tick, current, means)

    def add(self, samples: list[LiveSamples]) -> None:
        self._pending += samples

    def shift(self, ticks: int, now: int) -> None:
        """Go on from `ticks` later, the clock having been set to `now`."""
        self.tick += ticks
        self._grid.tick = self.tick if self._steps == 1 else -(-now // self._step)

    def advance(self, now: int, offset: int) -> Block | None:
        """The ticks that are due. `offset` puts the steady clock on UTC."""
        last = now // self._step
        if last < self._grid.tick:
            return None
        self._grid.tick = max(self._grid.tick, last - LONGEST_CATCH_UP)
        self._hand_over(last * self._step, offset)
        steps = self._grid.advance(last)
        self._last = steps.values[-1], steps.doubtful[-1]
        if self._steps > 1:
            return self._gather(steps)
        self.tick = last + 1
        return steps

    def _regrid(self, first: int, current: LiveSamples, means: bool) -> None:
        values, doubtful = current.values.copy(), current.doubtful.copy()
        known = len(self._last[0])
        values[:known], doubtful[:known] = self._last
        self._last = values, doubtful
        self._grid = Grid(self._step / 1e9, len(values), first, means)
        self._grid.add(current.columns, 0, values, doubtful)
        self._total, self._count = (np.pad(a, (0, len(values) - known)) for a in (self._total, self._count))

    def _hand_over(self, end: int, offset: int) -> None:
        """The grid gets only what is due, so that what waits is still on the steady clock if UTC is set."""
        pending, self._pending = self._pending, []
        for samples in pending:
            due = int(samples.times.searchsorted((end - offset) / 1e9, side="right"))
            if due < len(samples.times):
                self._pending.append(LiveSamples._make(part[due:] for part in samples))
            columns, times, values, doubtful = (part[:due] for part in samples)
            self._grid.add(
                columns, np.minimum((times * 1e9).astype(np.int64) + offset, end), values, doubtful
            )

    def _gather(self, steps: Block) -> Block | None:
        means = steps.means if steps.means is not None else steps.values[:0]
        tick = (steps.first + len(steps) - 1) // self._steps
        if tick < self.tick:
            self._accumulate(means)
            return None
        row = max(tick * self._steps - steps.first, 0)
        self._accumulate(means[: row + 1][-self._steps :])
        # A period that was mostly over when sampling began has no mean.
        known = (self._count > 0) & np.isfinite(steps.values[row]) & (2 * self._seen >= self._steps)
        mean = np.where(known, self._total / np.maximum(self._count, 1), np.nan)
        self._total[:] = self._count[:] = self._seen = 0
        self._accumulate(means[row + 1 :])
        self.tick = tick + 1
        return Block(tick, steps.values[row : row + 1], steps.doubtful[row : row + 1], mean[None])

    def _accumulate(self, means: Floats) -> None:
        self._total += np.nansum(means, axis=0)
        self._count += np.isfinite(means).sum(axis=0)
        self._seen += len(means)
