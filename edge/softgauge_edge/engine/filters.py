"""From readings to features: holding over gaps, the median filter, first-order filters and lags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Recurrence, Since, Taps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.spec import Input


def clip_limits(inputs: Sequence[Input]) -> Floats:
    """The lower limits, then the upper."""
    return np.array([input.clip or (-np.inf, np.inf) for input in inputs]).T


def _if_young(age: Ints, reach: int) -> Ints | None:
    """None once every restart is out of reach."""
    return age if np.count_nonzero(age <= reach) else None


class Cleaned(NamedTuple):
    """Ticks x inputs."""

    values: Floats
    """NaN where the input is unavailable."""
    silent: Ints
    """Ticks since the last valid reading."""
    age: Ints
    """Ticks since the buffers restarted."""


class Cleaner:
    """Holds each input for `holds` ticks, then takes its median over the last `medians` ticks.

    An input that has not had a value yet takes its number in `standins`, unless that is NaN. It is silent
    only from when another of its sensor's has had one, so the time before that changes nothing.

    >>> cleaner = Cleaner(Memory(), np.array([0]), holds=np.array([1]), medians=np.array([3]))
    >>> cleaner(np.array([[1, 9, 2, np.nan, np.nan, 7]]).T).values.ravel()
    array([ 1.,  1.,  2.,  2., nan,  7.])
    """

    def __init__(
        self, memory: Memory, owners: Ints, holds: Ints, medians: Ints, standins: Floats | None = None
    ) -> None:
        self._holds, self._standins = holds, standins
        self._latch = Latch(memory, "held", owners)
        self._since_gap, self._awaited = Since(memory, "gap", owners), Since(memory, "awaited", owners)
        _, self._starts, self._sensors = np.unique(owners, return_index=True, return_inverse=True)
        self._groups = [(int(size), np.flatnonzero(medians == size)) for size in set(medians.tolist()) - {1}]
        nothing = np.empty(0, dtype=np.int64)
        channels = np.concatenate([nothing, *(np.repeat(members, size) for size, members in self._groups)])
        lags = np.concatenate([nothing, *(np.tile(np.arange(size), len(of)) for size, of in self._groups)])
        self._windows = Taps(memory, "median", owners, channels, lags)
        self._longest = int(medians.max(initial=1))

    def __call__(self, readings: Floats) -> Cleaned:
        held, silent = self._latch(readings)
        values = np.where(silent <= self._holds, held, np.nan)
        if np.count_nonzero(absent := np.isnan(held)):
            begun = np.logical_or.reduceat(~absent, self._starts, axis=1).take(self._sensors, axis=1)
            silent = np.where(absent, np.maximum(self._awaited(~(absent & begun)), 1), silent)
            if self._standins is not None:
                absent &= begun & ~np.isnan(self._standins)
                values, silent = np.where(absent, self._standins, values), np.where(absent, LONG_AGO, silent)
        age = np.maximum(self._since_gap(np.isnan(values)) - 1, 0)
        windows, start = self._windows(values, _if_young(age, self._longest)), 0
        for size, members in self._groups:
            stop = start + size * len(members)
            ranked = windows[:, start:stop].reshape(len(values), len(members), size)
            ranked.sort()
            values[:, members] = (ranked[..., (size - 1) // 2] + ranked[..., size // 2]) / 2
            start = stop
        return Cleaned(values, silent, age)


class Dynamics:
    """Feature `(channel, lag, tau)` is that signal through a first-order filter, `lag` ticks ago."""

    def __init__(
        self, memory: Memory, owners: Ints, features: Sequence[tuple[int, int, float]], prefix: str = ""
    ) -> None:
        lines = {line: at for at, line in enumerate(dict.fromkeys((c, tau) for c, _, tau in features))}
        self._channels = indices([channel for channel, _ in lines])
        taus = np.array([tau for _, tau in lines])
        self._filtered = np.flatnonzero(taus > 0)
        self._keep, self._reach = np.exp(-1 / taus[None, self._filtered]), max(lag for _, lag, _ in features)
        owners = owners[self._channels]
        self._filters = Recurrence(memory, f"{prefix}filter", owners[self._filtered])
        tapped = indices([lines[channel, tau] for channel, _, tau in features])
        self._taps = Taps(
            memory.for_delay_lines(), f"{prefix}lag", owners, tapped, indices([lag for _, lag, _ in features])
        )

    def __call__(self, values: Floats, age: Ints) -> Floats:
        lines, young = values.take(self._channels, axis=1), _if_young(age, self._reach)
        if young is not None:
            young = young.take(self._channels, axis=1)
        if len(filtered := self._filtered):
            raw, keep = lines.take(filtered, axis=1), self._keep
            if young is not None:
                keep = keep * (young.take(filtered, axis=1) > 0)
            missing = np.isnan(raw)
            raw[missing] = 0
            smooth = self._filters(keep, (1 - keep) * raw)
            smooth[missing] = np.nan
            lines[:, filtered] = smooth
        return self._taps(lines, young)
