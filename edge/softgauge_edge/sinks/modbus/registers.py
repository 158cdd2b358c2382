"""The estimates as 16-bit registers, encoded when they are read."""

import math
import struct
from bisect import bisect_right
from collections.abc import Sequence

from softgauge_edge.engine.quality import REASONS
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.latest import Latest, Tick
from softgauge_edge.sinks.modbus.settings import BLOCK

QUALITY = {"bad": 0, "uncertain": 1, "good": 2}
NO_ESTIMATE, EXPIRED, NO_SENSOR = 200, 201, 202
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
        """None if any of them lies before the first sensor or after the last."""
        blocks, latest, end = self._blocks, self._latest.ticks, address + count
        index = bisect_right(blocks, address, key=lambda block: block[0]) - 1
        if index < 0 or end > blocks[-1][0] + BLOCK:
            return None
        words, at = list[int](), address
        while at < end:
            first, name, period = blocks[index]
            if at < first + BLOCK:
                words += self._block(latest.get(period), name, now)[at - first : end - first]
            else:
                index += 1
                words += self._gap(range(first + BLOCK, blocks[index][0]), at, end)
            at = address + len(words)
        return words

    def _gap(self, gap: range, at: int, end: int) -> list[int]:
        """A SCADA reads its tags in one request, gaps and all. Nothing in one may read as a value."""
        addresses = range(at, min(end, gap.stop))
        if len(gap) % BLOCK:
            # There is no telling where a sensor would start. All ones are NaN in any place and order.
            return [LARGEST] * len(addresses)
        block = self._absent(NO_SENSOR)
        return [block[(address - gap.start) % BLOCK] for address in addresses]

    def _absent(self, reason: int) -> tuple[int, ...]:
        return *self._encode(_NO_NUMBERS), QUALITY["bad"], reason, 0, LARGEST

    def _block(self, tick: Tick | None, name: str, now: float) -> tuple[int, ...]:
        if tick is None or (row := tick.rows.get(name)) is None:
            return self._absent(NO_ESTIMATE)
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
