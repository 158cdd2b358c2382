"""What the gateway knows of each mapped node, and the samples that no tick has taken yet.

A column is a source's node with its scale and offset. Each source writes its columns through a `Feed`, which
only puts arriving reports aside. The arithmetic is done on all of them together, when a tick takes them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.sources.clocks import DeviceClocks

BAD = 0x8000_0000
UNCERTAIN = 0x4000_0000
"""A status has its severity in the top two of 32 bits. The rest is the source's own, also on a good value."""
WAITING = BAD | 0x32_0000
"""No report has come yet."""

_ROW = [
    ("scale", float),
    ("offset", float),
    ("feed", np.int64),
    ("value", float),
    ("status", np.int64),
    ("arrived", float),
    ("stamp", float),
    ("initial", bool),  # The first report of a subscription, whose value may have stood for any time.
]


class MappedNode(Protocol):
    """What a column reads, as the configuration maps it."""

    @property
    def source(self) -> str: ...

    @property
    def node(self) -> str: ...

    @property
    def scale(self) -> float: ...

    @property
    def offset(self) -> float: ...


class Changes(NamedTuple):
    """An entry for each reported value, in the source's order."""

    columns: Ints
    values: Floats
    """NaN for what is not a number."""
    statuses: Ints
    stamps: Floats
    """When each was measured, in seconds since 1970 by its device's clock. Not above zero if unknown."""


class LiveSamples(NamedTuple):
    columns: Ints
    times: Floats
    """Of arrival, by the steady clock."""
    values: Floats
    """In the training data's units. NaN where the tag became unavailable."""
    doubtful: Bools


class TagTable:
    def __init__(self) -> None:
        self.mappings: list[MappedNode] = []
        self.rows = np.zeros(0, _ROW)
        """Each column's latest report, with the value as its source gave it."""
        self._columns: dict[MappedNode, int] = {}
        self._feeds: dict[str, Feed] = {}

    def feed(self, source: str) -> "Feed":
        if source not in self._feeds:
            self._feeds[source] = Feed(self, len(self._feeds))
        return self._feeds[source]

    @property
    def dark(self) -> set[str]:
        """The sources that are not live."""
        return {source for source, feed in self._feeds.items() if not feed.live}

    def columns(self, mappings: Sequence[MappedNode]) -> list[int]:
        """Adds those that are new. A number is never used again for another node."""
        new = [mapping for mapping in dict.fromkeys(mappings) if mapping not in self._columns]
        for mapping in new:
            self._columns[mapping] = len(self.mappings)
            self.feed(mapping.source).clocks.add(mapping.node, len(self.mappings))
            self.mappings.append(mapping)
        if new:
            unreported = (np.nan, WAITING, steady(), 0.0, True)
            rows = [(m.scale, m.offset, self.feed(m.source).number, *unreported) for m in new]
            self.rows = np.concatenate([self.rows, np.array(rows, _ROW)])
        return [self._columns[mapping] for mapping in mappings]

    def current(self, time: float) -> LiveSamples:
        """A sample of every column, as of the last `take`."""
        rows, live = self.rows, np.array([feed.live for feed in self._feeds.values()], bool)
        statuses = np.where(live[rows["feed"]], rows["status"], BAD)
        return self.scaled(np.arange(len(rows)), np.full(len(rows), time), rows["value"], statuses)

    def take(self) -> list[LiveSamples]:
        return [samples for feed in self._feeds.values() for samples in feed.take()]

    def scaled(self, columns: Ints, times: Floats, values: Floats, statuses: Ints) -> LiveSamples:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values * self.rows["scale"][columns] + self.rows["offset"][columns]
        scaled[(statuses >= BAD) | np.isinf(scaled)] = np.nan
        return LiveSamples(columns, times, scaled, statuses >> 30 == UNCERTAIN >> 30)


class Feed:
    """One source's columns. It outlives the source, which a reload may replace."""

    def __init__(self, table: TagTable, number: int) -> None:
        self.table, self.number = table, number
        self.live = False
        self.count = 0
        self.clocks = DeviceClocks()
        self.set_lags({})
        self._arrived: list[tuple[float, Changes]] = []
        self._ready: list[LiveSamples] = []

    @property
    def columns(self) -> Ints:
        return np.flatnonzero(self.table.rows["feed"] == self.number)

    @property
    def has_values(self) -> bool:
        self.apply_changes()
        return self.live and not (self.table.rows["status"][self.columns] == WAITING).any()

    def set_lags(self, lags: Mapping[int, float]) -> None:
        """For each column that is sampled less often than was asked, the seconds that this adds."""
        self.lagging, self.lags = np.array(list(lags), np.int64), np.array(list(lags.values()), float)
        self.longest_lag = max(lags.values(), default=0.0)

    def behind(self, server: str, now: float) -> Floats | None:
        """For each column, how far the server in use has fallen behind its device. None if it has not."""
        self.apply_changes()
        rows = self.table.rows
        reported = (rows["feed"] == self.number) & (rows["status"] != WAITING)
        return self.clocks.behind(server, rows, reported, now)

    def receive(self, changes: Changes, now: float) -> None:
        self.count += len(changes.columns)
        self._arrived.append((now, changes))

    def fail(self, columns: Sequence[int] | Ints, status: int) -> None:
        size = len(columns)
        values, statuses, stamps = np.full(size, np.nan), np.full(size, status), np.zeros(size)
        self._arrived.append((steady(), Changes(np.array(columns, np.int64), values, statuses, stamps)))
        self.apply_changes()

    def set_live(self, live: bool, since: float) -> None:
        """While a source is not live its tags are unavailable. Reports are kept for its return."""
        self.apply_changes()
        self.live, own = live, self.columns
        if live:
            self.clocks.went_live()
        self._ready.append(LiveSamples._make(part[own] for part in self.table.current(since)))

    def apply_changes(self) -> None:
        """Bring the table's rows up to date."""
        if not self._arrived:
            return
        times, batches = zip(*self._arrived, strict=True)
        self._arrived, rows = [], self.table.rows
        changes = Changes._make(np.concatenate(part) for part in zip(*batches, strict=True))
        columns = changes.columns
        arrived = np.repeat(times, [len(batch.columns) for batch in batches])
        if not len(columns) or not len(rows):
            return
        # The numbers come from the other side, and one in error must not reach another source's tag.
        own = (columns < len(rows)) & (rows["feed"][np.minimum(columns, len(rows) - 1)] == self.number)
        if not own.all():
            changes, arrived = Changes._make(part[own] for part in changes), arrived[own]
        columns, values, statuses, stamps = changes
        rows["initial"][columns] = rows["status"][columns] == WAITING
        rows["value"][columns] = values
        rows["status"][columns] = statuses
        rows["arrived"][columns] = arrived
        rows["stamp"][columns] = stamps
        if self.live:
            self._ready.append(self.table.scaled(columns, arrived, values, statuses))

    def take(self) -> list[LiveSamples]:
        self.apply_changes()
        ready, self._ready = self._ready, []
        return ready
