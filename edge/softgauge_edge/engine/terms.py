"""Sums over the channels' present values and recent past: the regressions that are no part of the graph."""

from collections.abc import Mapping, Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Recurrence
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.spec import Sum

FAST = 4
"""The fast filter's time constant is the slow one's divided by this."""


class Regressors:
    """What a `Term` weighs: ticks x channels x (the value, its fast filter, its slow filter, its square)."""

    def __init__(self, memory: Memory, owners: Ints, taus: Floats) -> None:
        taus = np.maximum(taus, 1e-9)
        self._keep = np.exp(-np.r_[FAST / taus, 1 / taus])[None]
        self._filters = Recurrence(memory, "recent", np.r_[owners, owners])

    def __call__(self, values: Floats, age: Ints) -> Floats:
        known, running, width = np.where(values == values, values, 0), age > 0, values.shape[1]
        keep = self._keep * np.concatenate([running, running], axis=1)
        filtered = self._filters(keep, (1 - keep) * np.concatenate([known, known], axis=1))
        regressors = np.empty((*values.shape, 4))
        regressors[..., 0], regressors[..., 3] = values, values * values
        regressors[..., 1], regressors[..., 2] = filtered[:, :width], filtered[:, width:]
        return regressors


def slow_moves(regressors: Floats) -> Floats:
    """Each value less its slow filter."""
    return regressors[..., 0] - regressors[..., 2]


class Sums:
    """Many sums at once. Each comes with the channel of each name in its sensor."""

    def __init__(self, sums: Sequence[tuple[Sum, Mapping[str, int]]]) -> None:
        sizes = indices([len(each.terms) for each, _ in sums])
        self._starts = np.cumsum(sizes) - sizes
        self.channels = indices([places[term.input] for each, places in sums for term in each.terms])
        self.firsts = np.repeat(self.channels[self._starts], sizes)
        """For each term: its channel, and that of its sum's first term."""
        self._weights = np.array([term.weights for each, _ in sums for term in each.terms]).reshape(-1, 4)
        self._intercepts = np.array([each.intercept for each, _ in sums])

    def __call__(self, regressors: Floats) -> Floats:
        """Ticks x sums. NaN where a channel is."""
        terms = np.einsum("tij,ij->ti", regressors.take(self.channels, axis=1), self._weights)
        return np.add.reduceat(terms, self._starts, axis=1) + self._intercepts

    def least(self, values: Ints) -> Ints:
        """Of ticks x channels, over each sum's channels."""
        return np.minimum.reduceat(values.take(self.channels, axis=1), self._starts, axis=1)

    def any_after_first(self, marked: Bools) -> Bools:
        """Of ticks x terms, over each sum's terms but the first."""
        return np.logical_or.reduceat(marked & (self.channels != self.firsts), self._starts, axis=1)
