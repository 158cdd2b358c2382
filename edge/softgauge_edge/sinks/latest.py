"""Each sensor's latest estimate, for the servers that give it on request.

A tick only swaps a reference to its batch, and a reader works from the batches that it finds as it begins. So
a tick costs the same for any number of sensors, and no read mixes two ticks of one.
"""

from typing import NamedTuple

from softgauge_edge.sinks.batch import GRACE, Batch


class Tick(NamedTuple):
    batch: Batch
    rows: dict[str, int]
    arrived: float
    beat: int
    """Counts the ticks of its period."""

    def expired(self, now: float) -> bool:
        return now - self.arrived > self.batch.period + GRACE


class Latest:
    """One thread may write while another reads. Times are of the steady clock."""

    def __init__(self) -> None:
        self.ticks: dict[float, Tick] = {}
        """By period. It is replaced, never changed."""

    def write(self, batch: Batch, now: float) -> None:
        last = self.ticks.get(batch.period)
        if last and last.batch.channels is batch.channels:
            rows = last.rows
        else:
            rows = {channel.name: row for row, channel in enumerate(batch.channels)}
        self.ticks = self.ticks | {batch.period: Tick(batch, rows, now, last.beat + 1 if last else 1)}
