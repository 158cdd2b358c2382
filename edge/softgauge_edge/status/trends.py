"""Each sensor's recent estimates, in one ring of arrays that a tick writes with a few array operations."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Ints
from softgauge_edge.batch import Batch, Channel
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.status.snapshot import ReferenceReport

POINTS = 30_000
"""Shared among the sensors, within the limits below."""
SHORTEST, LONGEST = 120, 900
_CODES = {quality: code for code, quality in enumerate(QUALITIES)}


class Trend(Struct):
    """Oldest first. Times are UTC milliseconds."""

    time: list[int]
    value: list[float]
    lower: list[float]
    upper: list[float]
    quality: list[str]
    references: list[ReferenceReport]


class Trends:
    def __init__(self, channels: Sequence[Channel], earlier: "Trends | None" = None) -> None:
        """A sensor that was in `earlier` under the same name and unit keeps its trend."""
        self._length = min(LONGEST, max(SHORTEST, POINTS // max(1, len(channels))))
        self._rows = {(channel.name, channel.unit): row for row, channel in enumerate(channels)}
        self._groups: dict[tuple[Channel, ...], Ints] = {}
        # The last row takes what a removed sensor may still deliver.
        shape = (len(channels) + 1, self._length)
        self._counts = np.zeros(shape[0], np.int64)
        self._times = np.zeros(shape, np.int64)
        self._numbers = np.zeros((3, *shape), np.float32)
        self._qualities = np.zeros(shape, np.uint8)
        if earlier:
            self._inherit(earlier)

    def record(self, batch: Batch) -> None:
        rows = self._groups.get(batch.channels)
        if rows is None:
            found = [self._rows.get((channel.name, channel.unit), -1) for channel in batch.channels]
            rows = self._groups[batch.channels] = np.array(found, np.int64)
        slots = self._counts[rows] % self._length
        self._times[rows, slots] = batch.time_ms
        with np.errstate(over="ignore"):
            self._numbers[:, rows, slots] = batch.value, batch.lower, batch.upper
        self._qualities[rows, slots] = list(map(_CODES.__getitem__, batch.quality))
        self._counts[rows] += 1

    def of(self, channel: Channel, references: list[ReferenceReport]) -> Trend:
        row = self._rows.get((channel.name, channel.unit), -1)
        slots = self._slots(row)
        value, lower, upper = self._numbers[:, row, slots].tolist()
        quality = [QUALITIES[code] for code in self._qualities[row, slots].tolist()]
        return Trend(self._times[row, slots].tolist(), value, lower, upper, quality, references)

    def _slots(self, row: int) -> Ints:
        """Oldest first, without the slot that the next tick writes, so that readers need no lock."""
        count = int(self._counts[row])
        return np.arange(max(0, count - self._length + 1), count) % self._length

    def _inherit(self, earlier: "Trends") -> None:
        for key in self._rows.keys() & earlier._rows.keys():
            row, old = self._rows[key], earlier._rows[key]
            slots = earlier._slots(old)[-self._length :]
            count = self._counts[row] = len(slots)
            self._times[row, :count] = earlier._times[old, slots]
            self._numbers[:, row, :count] = earlier._numbers[:, old, slots]
            self._qualities[row, :count] = earlier._qualities[old, slots]
