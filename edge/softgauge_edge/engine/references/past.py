"""Sensors' recent samples, kept until the references that measure them arrive."""

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.engine.references.bias_filter import NEVER, Records


class SampleRing:
    """A ring of `depths` samples for each member, and between `open` and `close` the block in hand.

    Each sample carries its tick, so a gap in time needs no clearing.
    """

    def __init__(self, depths: Ints, kind: np.dtype[np.void]) -> None:
        self.depths, self._starts = depths, np.cumsum(depths) - depths
        self._deepest = int(depths.max())
        self.blank = np.zeros((), kind)
        self.blank["tick"], self.blank["allowed"] = NEVER, 1
        for field in ("estimate", "reading", "published"):
            self.blank[field] = np.nan
        self._ring = self.blank.reshape(1).repeat(depths.sum())
        self._first, self._block = 0, self._ring[:0]

    def open(self, first: int, block: Records) -> None:
        self._first, self._block = first, block

    def at(self, ticks: Ints, members: Ints | int) -> Records:
        """Blank where the sample is not kept."""
        samples = self._ring.take(self._starts[members] + ticks % self.depths[members])
        if len(self._block) and np.count_nonzero(current := (ticks >= self._first).ravel()):
            cells = ((ticks - self._first) * self._block.shape[1] + members).ravel()
            samples.put(current.nonzero()[0], self._block.take(cells[current], mode="clip"))
        if np.count_nonzero(other := samples["tick"] != ticks):
            samples.put(np.flatnonzero(other), self.blank)
        return samples

    def close(self) -> None:
        block, self._block = self._block[-self._deepest :], self._ring[:0]
        # Where a block is longer than a ring, `put` writes the later sample last.
        self._ring.put(self._starts + block["tick"] % self.depths, block)

    def of(self, member: int) -> Records:
        """Oldest first."""
        samples = self._ring[self._starts[member] :][: self.depths[member]]
        samples = samples[samples["tick"] != NEVER]
        return samples[np.argsort(samples["tick"])]

    def replace(self, member: int, samples: Records) -> None:
        ring = self._ring[self._starts[member] :][: self.depths[member]]
        ring[:] = self.blank
        ring.put(samples["tick"] % len(ring), samples)
