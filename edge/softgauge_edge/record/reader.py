"""The record's way out, a table at a time, so that memory does not grow with the span."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.grid import Block, tick_of
from softgauge_edge.engine.memory import indices
from softgauge_edge.errors import InputError
from softgauge_edge.record.segments import EARLIEST, LATEST, Segment, Stream, frames, list_segments
from softgauge_edge.record.tables import Layout, Series, Table, joined

CELLS = 20_000
BLOCK_TICKS = 2048
COARSEST = 4
"""Periods. Rows that are further apart say too little of what a sensor would have read."""

Unwritten = Callable[[Stream], Sequence[tuple[Layout, Table]]]
Choice = tuple[int, Sequence[int]] | None
"""A layout's rank, and the columns to read from it, or None if it has nothing of use."""


class _Part(NamedTuple):
    rank: int
    first: int
    last: int
    layout: Layout
    read: Callable[[int, int], Iterator[Table]]


class Record:
    """In the gateway itself, `unwritten` adds the rows that wait for the disk. Spans include both ends."""

    def __init__(self, folder: Path, unwritten: Unwritten = lambda _: ()) -> None:
        self.folder, self._unwritten = folder, unwritten

    def tables(
        self, stream: Stream, choose: Callable[[Layout], Choice], start: int = EARLIEST, end: int = LATEST
    ) -> Iterator[tuple[Layout, Table]]:
        """In order of time. Where segments overlap, the highest rank stands, and then the last written."""
        parts = sorted(self._parts(stream, choose, start, end), key=lambda part: part.rank)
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
    ) -> Iterator[tuple[Layout, Table]]:
        """The fields of what the sensor published, or of one model, as a candidate too. Then any `tags`."""

        def choose(layout: Layout) -> Choice:
            member = layout.models.get((lineage, model)) if model else layout.published.get(lineage)
            if member is None:
                return None
            return 0, [*layout.columns(member), *(layout.members[member].tags.get(tag, -1) for tag in tags)]

        return self.tables(stream, choose, start, end)

    def of_tags(
        self, tags: Mapping[str, Series], period: float, lineage: str | None, start: int, end: int
    ) -> Iterator[tuple[Layout, Table]]:
        """A column for each tag. With `lineage`, a tag is whatever node that sensor then read for it."""

        def choose(layout: Layout) -> Choice:
            member = layout.published.get(lineage or "")
            then = {} if member is None else layout.members[member].tags
            columns = [then.get(tag, layout.find(series)) for tag, series in tags.items()]
            found = sum(column >= 0 for column in columns)
            if not found or (lineage and member is None and layout.period != period):
                return None
            return 2 * (len(tags) + 1 if then else found) + (layout.period == period), columns

        return self.tables("ticks", choose, start, end)

    def blocks(
        self, tags: Mapping[str, Series], period: float, first: int, stop: int, lineage: str | None = None
    ) -> Iterator[Block]:
        """These ticks as an engine takes them, but for gaps. Those of another period are held or thinned."""
        step = to_ns(period)
        for layout, table in self.of_tags(tags, period, lineage, first * step, (stop - 1) * step):
            if (spacing := to_ns(layout.period)) > COARSEST * step:
                continue
            for times in np.split(table.times, np.flatnonzero(np.diff(table.times) > spacing) + 1):
                begin = max(first, tick_of(int(times[0]), period))
                first = max(begin, min(stop, tick_of(int(times[-1]) + spacing, period)))
                for tick in range(begin, first, BLOCK_TICKS):
                    ticks = np.arange(tick, min(tick + BLOCK_TICKS, first))
                    rows = table.times.searchsorted(ticks * step, "right") - 1
                    values = table.values.T[rows]
                    yield Block(tick, values, table.doubtful.T[rows], values)

    def span(self, lineage: str) -> tuple[int, int] | None:
        """The times of a sensor's first and last ticks."""
        parts = list(self._parts("ticks", lambda of: (0, []) if lineage in of.published else None))
        return (min(part.first for part in parts), max(part.last for part in parts)) if parts else None

    def last_time(self, end: int) -> int | None:
        """Of the latest segment of ticks that begins by then."""
        if unwritten := self._unwritten("ticks"):
            return int(unwritten[-1][1].times[-1])
        spans = (segment.extent() for segment in reversed(self._segments("ticks")))
        return next((span[1] for span in spans if span and span[0] <= end), None)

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


def _read(segment: Segment, columns: Ints, start: int, end: int) -> Iterator[Table]:
    return (Table.of(frame, columns).between(start, end) for frame in frames(segment.read(), start, end))


def _pick(table: Table, columns: Ints, start: int, end: int) -> Iterator[Table]:
    yield table.between(start, end).select(columns)
