"""From a table to a recording, in which each series of each column is a track."""

from collections.abc import Iterator

import msgspec
import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.clocks import find_clocks
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.joining import merge
from softgauge_trainer.history.layout import ColumnBlock, find_blocks
from softgauge_trainer.history.names import fold, listed, short_names, split_unit, stem_of
from softgauge_trainer.history.ordering import SortedRows, in_order, passes_twice
from softgauge_trainer.history.series import holds_units, series_by
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import NoDataError, Table, check_memory
from softgauge_trainer.history.track import Recording, Track, distinct
from softgauge_trainer.history.vocabulary import CREW, EQUIPMENT, TAG, VALUE

TRACK_BYTES = 2000


def record(table: Table, source: Source, name: str) -> Recording:
    first = next(table.chunks, None)
    if first is None or first.is_empty():
        raise NoDataError("It has no rows.")
    clocks = find_clocks(table, first.head(5000), source)
    sheet = Sheet(table, first, [index for clock in clocks for index in clock.with_endings], source)
    blocks, notes = find_blocks(sheet, clocks, source), table.notes
    if sheet.summary.any():
        notes.append(f"Dropped {sheet.rows(sheet.summary)}: summaries or repeated headers.")

    reader, by_name = _Reader(sheet, source), dict[str, list[Track]]()
    for track in (track for block in blocks for track in reader.tracks(block)):
        by_name.setdefault(track.name, []).append(track)
    if not by_name:
        raise NoDataError(" ".join(["It has no column of numbers.", *notes[-1:]]))
    # Each shift's columns are a block, and give their part of the same tags.
    most = len(blocks) if blocks[0].clock and blocks[0].clock.hours else 1
    if twice := [tag for tag, parts in by_name.items() if len(parts) > most]:
        raise InputError(f"Different series would be called {listed(twice)}. Give each a name of its own.")
    merged_rows: dict[tuple[int, ...], tuple[Ints, Ints]] = {}
    tracks = [merge(parts, merged_rows)[0] if parts[1:] else parts[0] for parts in by_name.values()]
    if len({zone is None for zone in reader.zones}) > 1:
        raise InputError("Some of its time columns have a zone and others have none. Give --timezone.")

    rows = list({id(track.rows): track.rows for track in tracks}.values())
    if repeats := max(int(np.sum(times[1:] == times[:-1])) for times in rows):
        notes.append(
            f"{repeats:,} rows repeat the time of another. All are kept, and an input takes the last. "
            "Seconds may have been cut off, or the clocks went back and --timezone is needed."
        )
    if repeats > len(sheet.summary) / 2:
        table.warnings.append("Most rows repeat the time of another, and an input takes only the last.")
    if sheet.words:
        common = ", ".join(f"{word[:30]!r} ({count:,})" for word, count in sheet.words.most_common(8))
        notes.append(f"{sheet.words.total():,} cells hold no value and count as invalid: {common}.")
    if reader.mostly_lost:
        more = f"; and {len(reader.mostly_lost) - 8} more tags" if len(reader.mostly_lost) > 8 else ""
        lost = "; ".join(reader.mostly_lost[:8]) + more
        table.warnings.append(f"Most values are dropped, of {lost}. `softgauge inspect` says why.")
    crews = [index for index in sheet.written if sheet.columns[index].says(CREW)]
    return Recording(
        name,
        msgspec.structs.replace(source, **{key: v for key, v in table.found.items() if v is not None}),
        tracks,
        times=distinct(np.concatenate(rows)),
        timed=blocks[0].clock is not None,
        zone=min(reader.zones, key=str),
        repeats=repeats,
        stops=np.concatenate(reader.stops),
        notes=list(dict.fromkeys(notes)),
        warnings=table.warnings,
        crew=frozenset(entry for index in crews for entry in sheet.entries(index).drop_nulls().unique()),
    )


class _Reader:
    def __init__(self, sheet: Sheet, source: Source) -> None:
        self.sheet, self.source = sheet, source
        self.zones: set[str | None] = set()
        self.stops: list[Ints] = [np.empty(0, np.int64)]
        self.mostly_lost: list[str] = []

    def tracks(self, block: ColumnBlock) -> Iterator[Track]:
        series = series_by(self.sheet, block.series)
        check_memory(len(series.names) * len(block.values) * TRACK_BYTES)
        ordered = in_order(self.sheet, block, series.numbers, self.source)
        self.zones.add(ordered.zone)
        count = len(series.names)
        kept, written = _groups(series.numbers[ordered.rows], count), _groups(series.numbers, count)
        tags = list(dict.fromkeys([*block.values.values(), *(parts[0] for parts in series.names if parts)]))
        shorter, labels = dict(zip(tags, short_names(tags), strict=True)), self._constant_labels(block)
        for parts, own, all_rows in zip(series.names, kept, written, strict=True):
            if parts and parts[0].startswith("$RT_"):  # WinCC's marks for a stopped runtime or a lost link
                if parts[0] != "$RT_COUNT$":
                    self.stops.append(ordered.times[own])
                    self.sheet.notes.append(f"{len(own)} {parts[0]} markers end every tag's hold.")
                continue
            rows = ordered._replace(rows=ordered.rows[own], times=ordered.times[own])
            for track in self._of_series(block, parts, rows, all_rows, shorter):
                track.labels |= labels
                for label in track.labels.values():  # the names that it would have beside another file's
                    track.aliases += (f"{track.name}.{label}", f"{label}.{track.name}")
                if self.source.suffix:
                    track.add_to_name(self.source.suffix)
                yield track

    def _of_series(
        self,
        block: ColumnBlock,
        parts: tuple[str, ...],
        own: SortedRows,
        all_rows: Ints,
        shorter: dict[str, str],
    ) -> Iterator[Track]:
        """A track for each column. The one series of a wide table has no `parts`.

        `all_rows` includes those that are dropped.
        """
        sheet, rows = self.sheet, own.rows
        as_written = bool((np.diff(rows) > 0).all())
        picked = slice(None) if as_written and len(rows) == len(sheet.summary) else rows
        series = ".".join(filter(None, [shorter[parts[0]], *parts[1:]])) if parts else ""
        unit = self._unit_of(series, block, rows) or split_unit("".join(parts[:1]))[1]
        every = picked if len(all_rows) == len(rows) else all_rows
        given = {index: int(np.sum(~sheet.cells(index).blank[every])) for index in block.values}
        used = [index for index in block.values if given[index]]
        # A long table may have a column for each type of value.
        typed = len(used) == 1 and all(sheet.columns[index].says(VALUE) for index in block.values)
        for index in used:
            column, tag = sheet.columns[index], block.values[index]
            values, blank, state = sheet.cells(index).take(picked)
            if state.any() and not np.isin(values[~np.isnan(values)], (0, 1)).all():
                values[state] = np.nan  # the instrument is off, and the value is not 0
                sheet.words["ON, OFF or the like among measurements"] += int(state.sum())
            track = Track(
                ".".join(filter(None, [series, shorter[tag]])), own.times, values, window=own.window
            )
            track.unit = unit or column.unit or sheet.styles[index].unit or None
            track.labels = {f"row {number}": label for number, label in enumerate(column.labels)}
            if series and (len(block.values) == 1 or typed):
                track.name, track.aliases = series, (parts[0], track.name)
                if not column.says(VALUE) and not sheet.columns[block.series[0]].says(TAG):
                    track.labels["column"] = tag
            else:
                track.blank = blank if blank.any() else None
            if not series:
                described = (*column.aliases, tag, tag[len(shorter[tag]) + 1 :].strip(), stem_of(tag))
                track.aliases = tuple(filter(None, described))
                if column.header not in ("", tag) and tag == column.name:
                    sheet.notes.append(f"A name is repeated, so the later column is called {tag!r}.")
            if (lost := given[index] - int(np.sum(~np.isnan(values)))) > given[index] / 2:
                self.mostly_lost.append(f"{track.name!r} ({lost:,} of {given[index]:,})")
            if (
                not as_written
                and self.source.series_columns is None
                and passes_twice(rows, own.times, values)
            ):
                raise InputError(
                    f"It has several tables one below the other, with other values of {track.name!r} for the "
                    "same time. Put each in a file of its own, or give --series with the column that tells "
                    "them apart, or with none."
                )
            if not blank.all():
                yield track

    def _constant_labels(self, block: ColumnBlock) -> dict[str, str]:
        """The unit or sampling point that the whole table is of. Another file may be of another."""
        labels = {}
        for index, column in enumerate(self.sheet.columns):
            if column.says(TAG, EQUIPMENT) and index not in block.series:
                entries = self.sheet.entries(index).drop_nulls().unique()
                if len(entries) == 1 and not holds_units(self.sheet, index):
                    labels[fold(column.header)] = str(entries[0]).strip()
        return labels

    def _unit_of(self, name: str, block: ColumnBlock, rows: Ints) -> str | None:
        units: dict[str, str] = {}
        for index in block.units:
            written = self.sheet.entries(index).gather(rows).drop_nulls().unique()
            units |= {fold(unit): unit.strip() for unit in written if unit.strip()}
        if len(units) > 1:
            raise InputError(f"{name!r} comes in {listed(sorted(units.values()))}. Export it in one unit.")
        return next(iter(units.values()), None)


def _groups(numbers: Ints, count: int) -> list[Ints]:
    """The places of each number, in order. Short integers are sorted in linear time."""
    order = np.argsort(numbers.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(numbers, minlength=count))[:-1])
