"""What the gateway knows of each mapped node, and the samples that no tick has taken yet.

A column is a node with its scale and offset, and its number is its monitored item's handle. Arriving
messages are only put aside. The arithmetic is done on all of them together, when a tick takes them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from asyncua import ua

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.clock import steady
from softgauge_edge.config import TagMapping
from softgauge_edge.opcua.notifications import Changes
from softgauge_edge.opcua.values import BAD, UNCERTAIN

WAITING = ua.StatusCodes.BadWaitingForInitialData

_ROW = [("scale", float), ("offset", float), ("value", float), ("status", np.int64), ("arrived", float)]


class Samples(NamedTuple):
    columns: Ints
    times: Floats
    """Of arrival, by the steady clock."""
    values: Floats
    """In the training data's units. NaN where the tag became unavailable."""
    doubtful: Bools


class TagTable:
    def __init__(self) -> None:
        self.mappings: list[TagMapping] = []
        self.rows = np.zeros(0, _ROW)
        """Each column's latest report, with the value as the server gave it."""
        self.live = False
        self.count = 0
        self._columns: dict[TagMapping, int] = {}
        self._arrived: list[tuple[float, Changes]] = []
        self._ready: list[Samples] = []

    def columns(self, mappings: Sequence[TagMapping]) -> list[int]:
        """Adds those that are new. A number is never used again for another node."""
        new = [mapping for mapping in dict.fromkeys(mappings) if mapping not in self._columns]
        for mapping in new:
            self._columns[mapping] = len(self.mappings)
            self.mappings.append(mapping)
        if new:
            rows = np.array([(each.scale, each.offset, np.nan, WAITING, steady()) for each in new], _ROW)
            self.rows = np.concatenate([self.rows, rows])
        return [self._columns[mapping] for mapping in mappings]

    def receive(self, changes: Changes, now: float) -> None:
        self.count += len(changes.handles)
        self._arrived.append((now, changes))

    def fail(self, columns: Sequence[int], status: int) -> None:
        size = len(columns)
        changes = Changes(np.array(columns, np.int64), np.full(size, np.nan), np.full(size, status))
        self._arrived.append((steady(), changes))

    def set_live(self, live: bool, since: float) -> None:
        """While the link is not live every tag is unavailable. Reports are kept for its return."""
        self.absorb()
        self.live = live
        self._ready.append(self.current(since))

    def current(self, time: float) -> Samples:
        """A sample of every column, as of the last `absorb`."""
        rows = self.rows
        statuses = rows["status"] if self.live else np.full(len(rows), BAD)
        return self._samples(np.arange(len(rows)), np.full(len(rows), time), rows["value"], statuses)

    def absorb(self) -> None:
        """Bring `rows` up to date."""
        if not self._arrived:
            return
        times, batches = zip(*self._arrived, strict=True)
        self._arrived = []
        columns, values, statuses = (np.concatenate(part) for part in zip(*batches, strict=True))
        arrived = np.repeat(times, [len(batch.handles) for batch in batches])
        if len(columns) and columns.max() >= len(self.rows):
            known = columns < len(self.rows)
            columns, values, statuses, arrived = (a[known] for a in (columns, values, statuses, arrived))
        self.rows["value"][columns] = values
        self.rows["status"][columns] = statuses
        self.rows["arrived"][columns] = arrived
        if self.live:
            self._ready.append(self._samples(columns, arrived, values, statuses))

    def take(self) -> list[Samples]:
        self.absorb()
        ready, self._ready = self._ready, []
        return ready

    def _samples(self, columns: Ints, times: Floats, values: Floats, statuses: Ints) -> Samples:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values * self.rows["scale"][columns] + self.rows["offset"][columns]
        scaled[(statuses >= BAD) | np.isinf(scaled)] = np.nan
        return Samples(columns, times, scaled, statuses >> 30 == UNCERTAIN >> 30)
