"""The few operations with a past from which every stage is built. Arrays are ticks x channels.

A gateway passes one tick at a time, and there the number of NumPy calls is the cost. So some have a short way
for it, which the chunking properties hold to the long one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.memory import Memory

LONG_AGO = 10**15


def _rows(count: int) -> Ints:
    return np.arange(count)[:, None]


class Since:
    """Ticks since a condition last held.

    >>> since = Since(Memory(), "example", np.array([0]))
    >>> since(np.array([[False], [True], [False]])).ravel(), since(np.array([[False]])).ravel()
    (array([1, 0, 1]), array([2]))
    """

    def __init__(self, memory: Memory, name: str, owners: Ints, initial: int = 0) -> None:
        self.ticks = memory.keep_ages(name, owners, initial)
        """As of the last tick."""

    def __call__(self, condition: Bools) -> Ints:
        ticks = self.ticks[None] + 1
        if len(condition) == 1:
            ticks[condition] = 0
        else:
            rows = _rows(len(condition))
            ticks = rows - np.maximum.accumulate(np.where(condition, rows, -ticks), axis=0)
        self.ticks[:] = ticks[-1]
        return ticks


def carry_forward(values: NDArray[Any], since: Ints, before: NDArray[Any]) -> NDArray[Any]:
    """Each cell takes the value `since` rows above it, or `before` if that is above the block."""
    if len(values) == 1:
        return np.where(since == 0, values, before)
    source = _rows(len(values)) - since
    return np.where(source >= 0, np.take_along_axis(values, np.maximum(source, 0), axis=0), before)


class Latch:
    """The last value that was not NaN, and its age in ticks.

    >>> latch = Latch(Memory(), "example", np.array([0]))
    >>> [part.ravel() for part in latch(np.array([[np.nan], [5.0], [np.nan]]))]
    [array([nan,  5.,  5.]), array([1, 0, 1])]
    """

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self._since = Since(memory, f"{name} age", owners)
        self._value = memory.keep(name, owners, np.nan)

    def __call__(self, values: Floats) -> tuple[Floats, Ints]:
        since = self._since(values == values)
        latched = carry_forward(values, since, self._value) if np.count_nonzero(since) else values
        self._value[:] = latched[-1]
        return latched, since


class Hold:
    """The last value that was not NaN. It need not be called for ticks that are all NaN.

    >>> Hold(Memory(), "example", np.array([0]))(np.array([[np.nan], [5.0], [np.nan]])).ravel()
    array([0., 5., 5.])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints, initial: float = 0.0) -> None:
        self.value = memory.keep(name, owners, initial)

    def __call__(self, values: Floats) -> Floats:
        if len(values) == 1:
            np.copyto(self.value, values[0], where=values[0] == values[0])
            return self.value[None].copy()
        rows = _rows(len(values))
        since = rows - np.maximum.accumulate(np.where(values == values, rows, -1), axis=0)
        held = carry_forward(values, since, self.value)
        self.value[:] = held[-1]
        return held

    def before(self, values: Floats) -> Floats:
        """The same, as it was before each tick's own value."""
        first = self.value[None].copy()
        held = self(values)
        return first if len(values) == 1 else np.vstack([first, held[:-1]])


class Hysteresis:
    """True from when one condition holds until another does. The first wins where both hold.

    >>> rises, falls = np.array([[[0], [1], [0], [0]], [[0], [0], [0], [1]]], dtype=bool)
    >>> Hysteresis(Memory(), "example", np.array([0]))(rises, falls).ravel()
    array([False,  True,  True, False])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self._state = Hold(memory, name, owners)
        self.value = self._state.value
        """One or zero, as of the last tick."""

    @property
    def any(self) -> bool:
        return bool(np.count_nonzero(self.value))

    def __call__(self, rises: Bools, falls: Bools) -> Bools:
        return self._state(np.where(rises, 1.0, np.where(falls, 0.0, np.nan))) > 0


class Before:
    """The last value before each tick's own that was not NaN, and how many ticks ago that was.

    >>> before = Before(Memory(), "example", np.array([0]))
    >>> [part.ravel() for part in before(np.array([[5.0], [np.nan], [6.0]]))]
    [array([nan,  5.,  5.]), array([1, 1, 2])]
    """

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self.since = Since(memory, f"{name} age", owners)
        self.value = memory.keep(name, owners, np.nan)

    def __call__(self, values: Floats) -> tuple[Floats, Ints]:
        before, ago = self.value[None].copy(), self.since.ticks[None] + 1
        since = self.since(values == values)
        latched = carry_forward(values, since, self.value)
        self.value[:] = latched[-1]
        if len(values) == 1:
            return before, ago
        return np.vstack([before, latched[:-1]]), np.vstack([ago, since[:-1] + 1])


class Previous:
    """The value one tick ago."""

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self._value = memory.keep(name, owners, np.nan)

    def __call__(self, values: Floats) -> Floats:
        previous = np.concatenate([self._value[None], values[:-1]])
        self._value[:] = values[-1]
        return previous


class Recurrence:
    """`y[t] = keep[t] * y[t - 1] + add[t]`, in log2(ticks) array steps. One row of `keep` may serve all.

    >>> recurrence = Recurrence(Memory(), "example", np.array([0]))
    >>> recurrence(np.full((3, 1), 0.5), np.ones((3, 1))).ravel()
    array([1.  , 1.5 , 1.75])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self.value = memory.keep(name, owners, 0.0)

    def __call__(self, keep: Floats, add: Floats) -> Floats:
        if len(add) == 1:
            total = add + keep * self.value
            self.value[:] = total
            return total
        total, span = add.copy(), 1
        total[0] += keep[0] * self.value
        while span < len(total) and keep.any():
            if len(keep) == 1:
                total[span:] += keep * total[:-span]
                keep = keep * keep
            else:
                total[span:] += keep[span:] * total[:-span]
                keep = np.vstack([keep[:span], keep[span:] * keep[:-span]])
            keep[keep < 1e-100] = 0  # Subnormal numbers are slow.
            span *= 2
        self.value[:] = total[-1]
        return total


class Ewma:
    """An exponentially weighted moving average, which starts at zero and stands still at a NaN.

    >>> Ewma(Memory(), "example", np.array([0]))(np.array([0.5]), np.array([[4.0], [np.nan], [4.0]])).ravel()
    array([2., 2., 3.])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self._recurrence = Recurrence(memory, name, owners)
        self.value = self._recurrence.value

    def __call__(self, pace: Floats, terms: Floats) -> Floats:
        known = terms == terms
        return self._recurrence(1 - pace * known, np.where(known, pace * terms, 0))


class Cusum:
    """A running sum that is held between zero and its limit, in log2(ticks) array steps. NaN adds nothing.

    >>> cusum = Cusum(Memory(), "example", np.array([0]), limits=np.array([3.0]))
    >>> cusum(np.array([[-1.0], [2.0], [np.nan], [2.0], [-1.0]])).ravel()
    array([0., 2., 2., 3., 2.])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints, limits: Floats) -> None:
        self.value, self._limits = memory.keep(name, owners, 0.0), limits

    def __call__(self, terms: Floats) -> Floats:
        # A run of ticks adds `total` to the sum before it, and holds the result between `low` and `high`.
        total, span = np.where(terms == terms, terms, 0), 1
        low, high = np.zeros(total.shape), self._limits[None].repeat(len(total), axis=0)
        while span < len(total):
            added, floor, ceiling = total[span:], low[span:], high[span:]
            low[span:], high[span:] = (np.clip(end[:-span] + added, floor, ceiling) for end in (low, high))
            total[span:] = total[:-span] + added
            span *= 2
        sums = np.minimum(np.maximum(self.value + total, low), high)
        self.value[:] = sums[-1]
        return sums


class HighPass:
    """A first-order high-pass filter, which takes no step into or out of a gap.

    >>> high_pass = HighPass(Memory(), "example", np.array([0]), taus=1 / np.log([2]))
    >>> high_pass(np.array([[0.0], [8.0], [np.nan], [80.0]])).ravel()
    array([0., 4., 2., 1.])
    """

    def __init__(self, memory: Memory, name: str, owners: Ints, taus: Floats) -> None:
        self._keep = np.exp(-1 / taus)[None]
        self._previous, self._passed = (
            Previous(memory, f"{name} from", owners),
            Recurrence(memory, name, owners),
        )

    def __call__(self, values: Floats) -> Floats:
        steps = values - self._previous(values)
        steps[~np.isfinite(steps)] = 0
        return self._passed(self._keep, self._keep * steps)


class Taps:
    """Tap `k` is channel `channels[k]`, `lags[k]` ticks ago, but never from before the channel's restart.

    >>> taps = Taps(Memory(), "example", np.array([0]), channels=np.array([0]), lags=np.array([2]))
    >>> taps(np.array([[1.0], [2.0], [3.0], [4.0]]), age=np.array([[0], [1], [2], [3]])).ravel()
    array([1., 1., 1., 2.])
    """

    def __init__(
        self, memory: Memory, name: str, owners: Ints, channels: Ints, lags: Ints, initial: float = 0.0
    ) -> None:
        """`initial` stands for what came before the first tick."""
        depths = np.zeros_like(owners)
        np.maximum.at(depths, channels, lags)
        self._channels, self._lags, self._reach = channels, lags, int(lags.max(initial=0))
        self._ringed = np.flatnonzero(depths)
        self._depths = depths[self._ringed]
        self._starts = np.cumsum(self._depths) - self._depths
        self._ring = memory.keep(name, owners[self._ringed], initial, self._depths)
        self._head = memory.keep(f"{name} head", owners[self._ringed], 0)
        # A tap on a channel without a ring never looks back, so any ring will do for it.
        self._ring_of = np.minimum(np.searchsorted(self._ringed, channels), len(self._ringed) - 1)
        self._lagged = lagged = np.flatnonzero(lags)
        rings = self._ring_of[lagged]
        self._looks = channels[lagged], lags[lagged], rings, self._starts[rings], self._depths[rings]

    def __call__(self, values: Floats, age: Ints | None) -> Floats:
        """`age` is ticks since each restart. None is for no restart within any lag."""
        if not self._reach:
            return values.take(self._channels, axis=1)
        count, width = values.shape
        if count == 1:
            return self._one_tick(values[0], age)[None]
        lags = self._lags if age is None else np.minimum(self._lags, age[:, self._channels])
        source = _rows(count) - lags
        tapped = values.take(np.maximum(source, 0) * width + self._channels)

        early, ring = source[: self._reach], self._ring_of
        stored = self._ring[self._starts[ring] + (self._head[ring] + early) % self._depths[ring]]
        np.copyto(tapped[: self._reach], stored, where=early < 0)

        late = _rows(count)[-self._reach :]
        cells = self._starts + (self._head + late) % self._depths
        lasting = late >= count - self._depths
        self._ring[cells[lasting]] = values[-self._reach :, self._ringed][lasting]
        self._head[:] = (self._head + count) % self._depths
        return tapped

    def _one_tick(self, values: Floats, age: Ints | None) -> Floats:
        tapped, (channels, lags, rings, starts, depths) = values.take(self._channels), self._looks
        if age is not None:
            lags = np.minimum(lags, age.take(channels))
        cells = self._head.take(rings) - lags
        stored = self._ring.take(cells + starts + depths * (cells < 0))
        tapped[self._lagged] = stored if age is None else np.where(lags, stored, values.take(channels))
        self._ring[self._starts + self._head] = values.take(self._ringed)
        self._head += 1
        self._head[self._head == self._depths] = 0
        return tapped
