"""Samples at any times become one row of tag values for each tick."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Since, carry_forward
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.settings.durations import to_ns

_Samples = tuple[Ints, Ints, Floats, Bools]
"""Columns, times, values, and which are doubtful."""


def tick_of(time: int, period: float) -> int:
    """The first tick at or after an instant. Tick `n` is at `n * period`, counted from 1970 in UTC."""
    return -(-time // to_ns(period))


@dataclass(frozen=True)
class Block:
    """Consecutive ticks x tags. NaN is an unavailable value."""

    first: int
    values: Floats
    doubtful: Bools
    """The source gave the value as Uncertain."""
    means: Floats | None = None
    """Time-weighted over the period up to each tick."""
    skew: int = 0
    """How far the ticks' numbers are ahead of UTC. They run on evenly through a step of the clock."""

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int, stop: int) -> "Block":
        means = None if self.means is None else self.means[start:stop]
        return Block(self.first + start, self.values[start:stop], self.doubtful[start:stop], means, self.skew)


class Grid:
    """A tag's value at a tick is its last sample at or before it. Add a NaN to end a tag's value.

    A tag in `momentary` has a value only at the ticks whose period holds one of its samples.

    >>> grid = Grid(period=1, tags=1, first=1, means=True)
    >>> grid.add([0, 0], [0, 1_500_000_000], [10.0, 20.0])
    >>> block = grid.advance(3)
    >>> block.values.ravel(), block.means.ravel()
    (array([10., 20., 20.]), array([10., 15., 20.]))
    """

    def __init__(
        self, period: float, tags: int, first: int, means: bool = False, momentary: ArrayLike = ()
    ) -> None:
        self.tick = first
        """The next tick to come out. Set it to skip ticks: earlier samples then count at once."""
        self._period, self._means, self._momentary = to_ns(period), means, indices(momentary)
        self._value, self._doubtful = np.full(tags, np.nan), np.zeros(tags, dtype=bool)
        self._since = Since(Memory(), "sample", np.zeros(tags, dtype=np.int64))
        self._waiting: list[_Samples] = []

    def add(
        self, columns: ArrayLike, times: ArrayLike, values: ArrayLike, doubtful: ArrayLike = False
    ) -> None:
        """Samples, in time order within each tag. One time or flag serves for all of them.

        A sample for a tick that has come out counts from the next tick.
        """
        size = len(tags := indices(columns))
        added = tags, np.empty(size, np.int64), np.empty(size), np.empty(size, bool)
        added[1][:], added[2][:], added[3][:] = times, values, doubtful
        self._waiting.append(added)

    def advance(self, last: int) -> Block:
        """The ticks from `tick` to `last`."""
        first, shape = self.tick, (last - self.tick + 1, len(self._value))
        columns, times, values, doubtful = self._take_due(last * self._period)
        times = np.maximum(times - (first - 1) * self._period, 0)
        values[np.isinf(values)] = np.nan
        cells = np.maximum(times - 1, 0) // self._period * shape[1] + columns

        latest = np.full(shape, -1)
        np.maximum.at(latest.reshape(-1), cells, np.arange(len(cells)))
        since = self._since(latest >= 0)
        held = carry_forward(np.concatenate([values, [np.nan]]).take(latest), since, self._value)
        flags = carry_forward(np.concatenate([doubtful, [False]]).take(latest), since, self._doubtful)
        means = self._average(held, cells, times, values) if self._means else None
        self._value, self._doubtful, self.tick = held[-1].copy(), flags[-1].copy(), last + 1

        if len(self._momentary):
            for table in (held,) if means is None else (held, means):
                table[:, self._momentary] = np.where(
                    since[:, self._momentary] == 0, table[:, self._momentary], np.nan
                )
        return Block(first, held, flags, means)

    def _take_due(self, end: int) -> _Samples:
        if not self._waiting:
            self.add((), (), ())
        waiting, self._waiting = self._waiting, []
        joined = waiting[0] if len(waiting) == 1 else map(np.concatenate, zip(*waiting, strict=True))
        columns, times, values, doubtful = joined
        if not np.count_nonzero(later := times > end):
            return columns, times, values, doubtful
        self._waiting = [(columns[later], times[later], values[later], doubtful[later])]
        return columns[~later], times[~later], values[~later], doubtful[~later]

    def _average(self, held: Floats, cells: Ints, times: Ints, values: Floats) -> Floats:
        """The mean over the valid part of each period, for the tags that are valid at its end."""
        order = np.argsort(cells, kind="stable")
        cells, values = cells[order], values[order]
        starts = times[order] / self._period - cells // held.shape[1]
        closes_cell = cells != np.append(cells[1:], -1)
        spans = np.where(closes_cell, 1.0, np.roll(starts, -1)) - starts
        # What was held from the tick before lasts until the cell's first sample.
        opening = np.ones(held.size)
        np.minimum.at(opening, cells, starts)
        values = np.concatenate([self._value, held[:-1].ravel(), values])
        spans = np.where(np.isnan(values), 0, np.concatenate([opening, spans]))
        cells = np.concatenate([np.arange(held.size), cells])
        # Averaging the distance from the last value keeps a constant tag exactly constant.
        area = np.bincount(cells, np.nan_to_num(values - held.ravel()[cells]) * spans)
        return held + (area / np.maximum(np.bincount(cells, spans), 1e-12)).reshape(held.shape)
