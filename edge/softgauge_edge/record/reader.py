"""The record's way out, a table at a time, so that memory does not grow with the span."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.engine.grid import Block, tick_of
from softgauge_edge.engine.memory import indices
from softgauge_edge.errors import InputError
from softgauge_edge.record.segments import EARLIEST, LATEST, Segment, Stream, frames, list_segments
from softgauge_edge.record.tables import Layout, Series, TickTable, joined
from softgauge_edge.settings.durations import to_ns

CELLS = 20_000
BLOCK_TICKS = 2048
LONGEST_ROUNDING = 43_200
"""Seconds. A layout has its skew in whole ticks."""
COARSEST = 4
"""Periods. Rows that are further apart say too little of what a sensor would have read."""

Unwritten = Callable[[Stream], Sequence[tuple[Layout, TickTable]]]
Choice = tuple[int, Sequence[int]] | None
"""A layout's rank, and the columns to read from it, or None if it has nothing of use."""


class _Part(NamedTuple):
    rank: int
    first: int
    last: int
    layout: Layout
    read: Callable[[int, int], Iterator[TickTable]]


class Record:
    """In the gateway itself, `unwritten` adds the rows that wait for the disk. Spans include both ends."""

    def __init__(
        self,
        folder: Path,
        unwritten: Unwritten = lambda _: (),
        skews: Callable[[], Collection[int]] = lambda: [0],
    ) -> None:
        self.folder, self._unwritten, self._skews = folder, unwritten, skews

    def tables(
        self, stream: Stream, choose: Callable[[Layout], Choice], start: int = EARLIEST, end: int = LATEST
    ) -> Iterator[tuple[Layout, TickTable]]:
        return self._in_order(self._parts(stream, choose, start, end))

    def _in_order(self, found: Iterable[_Part]) -> Iterator[tuple[Layout, TickTable]]:
        """Where parts overlap, the highest rank stands, and then the last written."""
        parts = sorted(found, key=lambda part: part.rank)
        edges = np.unique([time for part in parts for time in (part.first, part.last + 1)])
        owners = np.full(len(edges), -1)
        for at, part in enumerate(parts):
            owners[edges.searchsorted(part.first) : edges.searchsorted(part.last + 1)] = at
        changes = np.flatnonzero(np.diff(owners, prepend=-1))
        for here, after in zip(changes[:-1].tolist(), changes[1:].tolist(), strict=True):
            if owners[here] >= 0:
                part = parts[owners[here]]
                tables = part.read(int(edges[here]), int(edges[after]) - 1)
                yield from ((part.layout, table) for table in joined(filter(len, tables), CELLS))

    def of_sensor(
        self,
        stream: Stream,
        lineage: str,
        start: int = EARLIEST,
        end: int = LATEST,
        model: str | None = None,
        tags: Sequence[str] = (),
    ) -> Iterator[tuple[Layout, TickTable]]:
        """The fields of what the sensor published, or of one model, as a candidate too. Then any `tags`."""

        def choose(layout: Layout) -> Choice:
            member = layout.models.get((lineage, model)) if model else layout.published.get(lineage)
            if member is None:
                return None
            return 0, [*layout.columns(member), *(layout.members[member].tags.get(tag, -1) for tag in tags)]

        return self.tables(stream, choose, start, end)

    def of_tags(
        self, tags: Mapping[str, Series], period: float, lineage: str, start: int, end: int
    ) -> Iterator[tuple[Layout, TickTable]]:
        """A column for each tag, which is whatever node the sensor then read for it."""

        def choose(layout: Layout) -> Choice:
            member = layout.published.get(lineage)
            then = {} if member is None else layout.members[member].tags
            columns = [then.get(tag, layout.find(series)) for tag, series in tags.items()]
            found = sum(column >= 0 for column in columns)
            if not found or (member is None and layout.period != period):
                return None
            return 2 * (len(tags) + 1 if then else found) + (layout.period == period), columns

        return self.tables("ticks", choose, start, end)

    def blocks(self, series: Sequence[Series], period: float, first: int, stop: int) -> Iterator[Block]:
        """The timeline's ticks as an engine takes them. Those of another period are held or thinned."""
        step = to_ns(period)

        def choose(layout: Layout) -> Choice:
            columns = list(map(layout.find, series))
            found = sum(column >= 0 for column in columns)
            if not found or layout.period > COARSEST * period:
                return None
            return 2 * found + (layout.period == period), columns

        for layout, table in self._in_order(self._on_timeline(choose, first * step, (stop - 1) * step)):
            spacing, skew = to_ns(layout.period), round(layout.skew * layout.period / period)
            for times in np.split(table.times, np.flatnonzero(np.diff(table.times) > spacing) + 1):
                begin = max(first, tick_of(int(times[0]), period))
                first = max(begin, min(stop, tick_of(int(times[-1]) + spacing, period)))
                for tick in range(begin, first, BLOCK_TICKS):
                    ticks = np.arange(tick, min(tick + BLOCK_TICKS, first))
                    rows = table.times.searchsorted(ticks * step, "right") - 1
                    values = table.values.T[rows]
                    yield Block(tick, values, table.doubtful.T[rows], values, skew)

    def count(self, period: float, first: int, stop: int) -> int:
        """At most so many of the timeline's ticks are recorded. None of them is read."""
        step = to_ns(period)
        parts = self._on_timeline(lambda _: (0, []), first * step, (stop - 1) * step)
        return sum((part.last - part.first) // step + 1 for part in parts)

    def spans(self, lineage: str) -> list[tuple[int, int]]:
        """The first and last times of each stretch of a sensor's ticks, in the order of writing."""
        parts = self._parts("ticks", lambda layout: (0, []) if lineage in layout.published else None)
        return [(part.first, part.last) for part in parts]

    def end(self, period: float | None = None) -> tuple[int, int] | None:
        """The time of the tick that was written last, of this period or of any, and the skew then."""
        for segment in reversed(self._segments("ticks")):
            layout = Layout.of(heading) if (heading := segment.heading()) else None
            if layout and period in (None, layout.period) and (span := segment.extent()):
                return span[1], _skew(layout)
        return None

    def models(self) -> set[str]:
        """Those whose estimates it holds."""
        return {member.model for layout in self._layouts() for member in layout.members}

    def skews(self) -> list[int]:
        """Those under which its ticks were written, in order."""
        return [_skew(layout) for layout in self._layouts()]

    def _layouts(self) -> list[Layout]:
        return [Layout.of(heading) for each in self._segments("ticks") if (heading := each.heading())]

    def _on_timeline(self, choose: Callable[[Layout], Choice], start: int, end: int) -> Iterator[_Part]:
        """Parts of ticks, with each one's skew added to its times."""
        skews = self._skews()
        slack = to_ns(LONGEST_ROUNDING) if any(skews) else 0
        for part in self._parts("ticks", choose, start - max(skews) - slack, end - min(skews) + slack):
            skew = _skew(part.layout)
            first, last = max(part.first + skew, start), min(part.last + skew, end)
            if first <= last:
                yield part._replace(first=first, last=last, read=partial(_skewed, part.read, skew))

    def _segments(self, stream: Stream) -> list[Segment]:
        try:
            return list_segments(self.folder, stream)
        except OSError as error:
            raise InputError(
                f"Cannot read the record in {self.folder}: {error.strerror}. Run as the service's user."
            ) from error

    def _parts(
        self, stream: Stream, choose: Callable[[Layout], Choice], start: int = EARLIEST, end: int = LATEST
    ) -> Iterator[_Part]:
        # What is written between these two steps is then found twice, which does no harm.
        unwritten = self._unwritten(stream)
        for segment in self._segments(stream):
            if segment.span and (segment.span[1] < start or end < segment.span[0]):
                continue
            layout = Layout.of(heading) if (heading := segment.heading()) else None
            if layout and (choice := choose(layout)) and (span := segment.extent()):
                first, last = max(span[0], start), min(span[1], end)
                if first <= last:
                    yield _Part(choice[0], first, last, layout, partial(_read, segment, indices(choice[1])))
        for layout, table in unwritten:
            if len(table := table.between(start, end)) and (choice := choose(layout)):
                first, last = table.times[[0, -1]].tolist()
                yield _Part(choice[0], first, last, layout, partial(_pick, table, indices(choice[1])))


def _read(segment: Segment, columns: Ints, start: int, end: int) -> Iterator[TickTable]:
    return (TickTable.of(frame, columns).between(start, end) for frame in frames(segment.read(), start, end))


def _skew(layout: Layout) -> int:
    return layout.skew * to_ns(layout.period)


def _skewed(
    read: Callable[[int, int], Iterator[TickTable]], skew: int, start: int, end: int
) -> Iterator[TickTable]:
    return (dataclasses.replace(table, times=table.times + skew) for table in read(start - skew, end - skew))


def _pick(table: TickTable, columns: Ints, start: int, end: int) -> Iterator[TickTable]:
    yield table.between(start, end).select(columns)
