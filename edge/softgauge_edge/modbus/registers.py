"""The estimates as 16-bit registers, encoded when they are read."""

import math
import struct
from bisect import bisect_right
from collections.abc import Sequence

from softgauge_edge.batch import Batch, Channel
from softgauge_edge.engine.quality import REASONS
from softgauge_edge.latest import Latest, Tick

QUALITY = {"bad": 0, "uncertain": 1, "good": 2}
NO_ESTIMATE, EXPIRED = 200, 201
"""The reasons that are the server's own."""
LARGEST = 0xFFFF
_NO_NUMBERS = (math.nan,) * 3


class Registers:
    """One thread may write while another reads. Times are of the steady clock."""

    def __init__(self, high_first: bool) -> None:
        order = ">" if high_first else "<"
        self._floats, self._words = struct.Struct(f"{order}3f"), struct.Struct(f"{order}6H")
        self._blocks: list[tuple[int, str, float]] = []
        self._latest = Latest()

    def announce(self, channels: Sequence[Channel]) -> None:
        self._blocks = sorted((c.register, c.name, c.period) for c in channels if c.register is not None)

    def write(self, batch: Batch, now: float) -> None:
        self._latest.write(batch, now)

    def read(self, address: int, count: int, now: float) -> list[int] | None:
        """None if any of them belongs to no sensor. A filler would read as a value."""
        blocks, latest = self._blocks, self._latest.ticks
        index = bisect_right(blocks, address, key=lambda block: block[0]) - 1
        if index < 0:
            return None
        start, words = blocks[index][0], list[int]()
        while start + len(words) < address + count:
            if index == len(blocks) or blocks[index][0] != start + len(words):
                return None
            _, name, period = blocks[index]
            words += self._block(latest.get(period), name, now)
            index += 1
        return words[address - start : address - start + count]

    def _block(self, tick: Tick | None, name: str, now: float) -> tuple[int, ...]:
        if tick is None or (row := tick.rows.get(name)) is None:
            return *self._encode(_NO_NUMBERS), QUALITY["bad"], NO_ESTIMATE, 0, LARGEST
        batch, age = tick.batch, max(0.0, now - tick.arrived)
        numbers = batch.value[row], batch.lower[row], batch.upper[row]
        quality, reason = batch.quality[row], REASONS[batch.reason[row].partition(":")[0]].number
        if tick.expired(now):
            quality, reason = "bad", EXPIRED
        try:
            words = self._encode(_NO_NUMBERS if quality == "bad" else numbers)
        except OverflowError:
            words, quality, reason = self._encode(_NO_NUMBERS), "bad", REASONS["model_failed"].number
        return *words, QUALITY[quality], reason, tick.beat & LARGEST, min(int(age), LARGEST)

    def _encode(self, numbers: tuple[float, ...]) -> tuple[int, ...]:
        return self._words.unpack(self._floats.pack(*numbers))
