"""Sizes that depend on a span of time, such as how far an input moves in it."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats, Ints


class Curves:
    """One for each channel, given at 1, 2, 4, 8... ticks. Its last value is for ever.

    >>> Curves([(1.0, 2.0, 6.0)]).at(np.array([[1], [2], [4], [99]])).ravel()
    array([1., 2., 6., 6.])
    """

    def __init__(self, curves: Sequence[Sequence[float]]) -> None:
        longest = max(map(len, curves), default=1)
        padded = [(*curve, *[curve[-1]] * (longest - len(curve))) for curve in curves]
        self._table = np.array(padded).reshape(len(curves), longest)
        self.first, self.last = self._table[:, 0].copy(), self._table[:, -1].copy()

    def at(self, ticks: Ints | Floats, channels: Ints | None = None) -> Floats:
        """The last axis of `ticks` is for every channel, or for these."""
        channels = np.arange(len(self._table)) if channels is None else channels
        place = np.minimum(np.log2(np.maximum(ticks, 1)), self._table.shape[1] - 1)
        below = place.astype(np.int64)
        low, high = self._table[channels, below], self._table[channels, np.ceil(place).astype(np.int64)]
        return low + (place - below) * (high - low)
