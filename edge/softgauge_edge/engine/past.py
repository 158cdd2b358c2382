"""A sensor's recent rows, kept until the references that measure them arrive."""

from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats


class Past:
    """A ring of `depth` rows, and between `open` and `close` the block in hand, however long."""

    def __init__(self, depth: int, width: int, first: int) -> None:
        self.depth, self.tick = depth, first
        self._origin = first
        self._ring = np.full((depth, width), np.nan)
        self._block = self._ring[:0]

    def skip_to(self, tick: int) -> None:
        self._ring[self._cells(max(self.tick, tick - self.depth), tick)] = np.nan
        self.tick = tick

    def open(self, block: Floats) -> None:
        self._block = block

    def rows(self, last: int, count: int) -> Floats:
        """The `count` rows up to tick `last`."""
        start = last - count + 1
        current = self._block[max(start - self.tick, 0) : max(last + 1 - self.tick, 0)]
        if start >= self.tick:
            return current
        stored = self._ring[self._cells(start, min(last + 1, self.tick))]
        stored[: max(self.tick - self.depth - start, 0)] = np.nan
        return np.concatenate([stored, current])

    def close(self) -> None:
        self.tick += len(self._block)
        kept = self._block[-self.depth :]
        start = (self.tick - len(kept) - self._origin) % self.depth
        if start + len(kept) <= self.depth:
            self._ring[start : start + len(kept)] = kept
        else:
            self._ring[self._cells(self.tick - len(kept), self.tick)] = kept
        self._block = self._ring[:0]

    def shift(self, ticks: int) -> None:
        self.tick, self._origin = self.tick + ticks, self._origin + ticks

    def forget(self) -> None:
        self._ring[:] = np.nan

    def save(self) -> list[Any]:
        return [self.tick, self._origin, self._ring.astype("<f8").tobytes()]

    def load(self, saved: list[Any]) -> None:
        """Rows of another layout are forgotten."""
        cells = np.frombuffer(saved[2], "<f8")
        self._ring[:] = cells.reshape(self._ring.shape) if cells.size == self._ring.size else np.nan
        self.tick, self._origin = saved[:2]

    def _cells(self, start: int, stop: int) -> Any:
        return np.arange(start - self._origin, stop - self._origin) % self.depth
