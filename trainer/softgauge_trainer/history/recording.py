"""From a table to a recording: rows get their times, and columns or a long table's names become tracks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.durations import format_duration
from softgauge_edge.errors import InputError
from softgauge_trainer.history.clocks import Clock, read_clock
from softgauge_trainer.history.dates import DAY, NO_TIME, SECOND, Stamps
from softgauge_trainer.history.gathering import Gathered, gather
from softgauge_trainer.history.layout import ColumnBlock, Layout, find_layout, short_names
from softgauge_trainer.history.names import fold, is_unit, listed, split_unit
from softgauge_trainer.history.numbers import Cells, check_characters, number_styles
from softgauge_trainer.history.quality import rejected
from softgauge_trainer.history.series import Series, numbering, series_of, split
from softgauge_trainer.history.shifts import as_intervals
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import NoDataError, Table
from softgauge_trainer.history.track import Recording, Track, distinct
from softgauge_trainer.history.vocabulary import CALENDAR, EQUIPMENT, VALUE, says
from softgauge_trainer.history.zones import offset_in_header, to_utc, zone_named

_SAMPLE_CELLS = 500_000


def record(table: Table, source: Source, name: str) -> Recording:
    first = next(table.chunks, None)
    if first is None or first.is_empty():
        raise NoDataError("It has no rows.")
    if intervals := as_intervals(table.columns, first, source, table.notes):
        columns, rewrite = intervals
        table, first = replace(table, columns=columns, chunks=map(rewrite, table.chunks)), rewrite(first)
    second = list(islice(table.chunks, 1))
    sample = first.head(_SAMPLE_CELLS // first.width + 100)
    whole = not second and len(sample) == len(first)
    layout = find_layout(table.columns, sample, whole, source.time_column, table.notes)
    check_characters(first.head(200), [column.name for column in layout.columns])
    values = {index: first[:, index].head(20_000) for block in layout.blocks for index in block.values}
    if not values:
        raise NoDataError(" ".join(["It has no column of numbers.", *table.notes[-1:]]))
    styles = number_styles(
        values, [column.name for column in layout.columns], source.decimal, table.semicolons
    )
    if any(style.mark == "," for style in styles.values()):
        table.notes.append("Numbers have a decimal comma.")
    gathered = gather(table, chain([first], second, table.chunks), layout, styles, source)
    units = {index: layout.columns[index].unit or style.unit or None for index, style in styles.items()}
    return _Reader(table, source, layout, gathered, units).recording(name)


class _Reader:
    def __init__(
        self, table: Table, source: Source, layout: Layout, gathered: Gathered, units: dict[int, str | None]
    ) -> None:
        self.source, self.layout, self.gathered, self.units = source, layout, gathered, units
        self.notes, self.first_line = table.notes, table.first_line
        self.zone = zone_named(source.timezone) if source.timezone else None
        self.zones: set[str | None] = set()
        self.stops: list[Ints] = [np.empty(0, np.int64)]
        self.rejections: Counter[str] = Counter()

    def recording(self, name: str) -> Recording:
        blocks, notes = self.layout.blocks, self.notes
        if len(blocks) > 1:
            notes.append(f"There are {len(blocks)} blocks side by side, each with its own times.")
        if self.gathered.summary.any():
            notes.append(f"Dropped {self._rows(self.gathered.summary)}: summaries or repeated headers.")
        tracks: list[Track] = []
        for block in blocks:
            tracks += self._tracks(block)
        empty = [track.name for track in tracks if not track.count and not track.name.startswith("column_")]
        if empty:
            notes.append(f"Columns left out, as they are empty: {listed(empty)}.")
        tracks = [track for track in tracks if track.count]
        if not tracks:
            raise NoDataError(" ".join(["It has no column of numbers.", *notes[-1:]]))
        if len({zone is None for zone in self.zones}) > 1:
            raise InputError("Some of its time columns have a zone and others have none. Give --timezone.")

        rows = list({id(track.rows): track.rows for track in tracks}.values())
        repeats = [int(np.sum(times[1:] == times[:-1])) for times in rows]
        if self.gathered.headers and any(map(_contradicts_itself, tracks)):
            raise InputError(
                "It has several tables one below the other, with other values at the same times. "
                "Put each in a file of its own, with its tags' names in the header."
            )
        self._note_values(max(repeats))
        return Recording(
            name,
            tracks,
            times=distinct(np.concatenate(rows)),
            timed=blocks[0].clock is not None,
            zone=min(self.zones, key=str, default=None),
            repeats=max(repeats),
            stops=np.concatenate(self.stops),
            change_only=self.source.change_only,
            notes=list(dict.fromkeys(notes)),
        )

    def _note_values(self, repeats: int) -> None:
        if repeats:
            self.notes.append(
                f"{repeats:,} rows repeat the time of another. All are kept, and an input takes the last. "
                "Seconds may have been cut off, or the clocks went back and --timezone is needed."
            )
        if words := self.gathered.words:
            common = ", ".join(f"{word[:30]!r} ({count:,})" for word, count in words.most_common(8))
            self.notes.append(f"{words.total():,} cells hold no value and count as invalid: {common}.")
        for good, count in self.rejections.items():
            self.notes.append(
                f"Quality is good where it is {good}; {count:,} values count as invalid for theirs."
            )

    def _rows(self, marked: Bools) -> str:
        count, line = int(marked.sum()), self.first_line + int(np.argmax(marked))
        return f"line {line}" if count == 1 else f"{count:,} rows, the first at line {line}"

    def _tracks(self, block: ColumnBlock) -> list[Track]:
        filled = self.gathered.has_value(block.values)
        if block.clock is None:
            cells = sum(
                ~np.concatenate([part.blank for part in self.gathered.parts[i]]) * 1 for i in block.values
            )
            rows = np.flatnonzero(filled | (np.asarray(cells) >= min(2, len(block.values))))
            self.notes.append("There is no time column, so the rows are taken in their order.")
            return list(self._wide(block, rows, np.arange(1, len(rows) + 1)))
        stamps = self._stamps(block.clock, filled)
        series = self._series(block, stamps.wall)
        rows, times = self._in_order(block.clock, stamps, series and series.numbers)
        tracks = list(self._long(block, series, rows, times) if series else self._wide(block, rows, times))
        if stamps.length is not None and len(lengths := np.sort(stamps.length[rows]) / 1e9):
            usual = float(lengths[len(lengths) // 2])
            taken = f" They differ in length, and all count as {format_duration(usual)}."
            self.notes.append(
                "Each value is the mean over its shift or interval, and stands at the end of that."
                + taken * bool(np.mean(lengths != usual) > 0.05)
            )
            for track in tracks:
                track.window = usual or None
        return tracks

    def _series(self, block: ColumnBlock, times: Ints) -> Series | None:
        """None for a wide table."""
        written, columns = self.gathered.written, self.layout.columns
        plain = Series([()], np.zeros(len(times), np.int64))
        series, used = (plain, []) if block.tag is None else (series_of(written[block.tag]), [block.tag])
        # A wide table may name the mill or the unit in use, which changes from row to row.
        keys = block.keys if used or (block.keys and len(distinct(times)) < 0.9 * len(times)) else ()
        for index in keys:
            values = self.gathered.parts[next((i for i in block.values if i != index), block.values[0])]
            sure = says(EQUIPMENT, columns[index].name)
            level = None if sure else np.concatenate([part.values for part in values])
            if (finer := split(series, written[index], times, level)) is not series:
                series, block.values = finer, [i for i in block.values if i != index] or block.values
                used.append(index)
        whole = self._whole_numbers(block, series, times)
        for index, cells in numbering(series, times, whole).items() if whole else ():
            if len(block.values) > 1 and (finer := split(series, cells, times, None)) is not series:
                series, block.values = finer, [i for i in block.values if i != index]
                used.append(index)
        spoken_for = (*used, *block.values, block.unit)
        unused = [i for i in block.keys if i not in spoken_for and written[i].is_not_null().any()]
        if unused:
            self.notes.append(
                f"Columns left out, as they hold labels: {listed([columns[i].name for i in unused])}."
            )
        if used:
            names = " and ".join(repr(columns[index].name) for index in used)
            self.notes.append(f"It is a long table, with the tag of each row in {names}.")
        return series if used else None

    def _whole_numbers(self, block: ColumnBlock, series: Series, times: Ints) -> dict[int, Floats]:
        """The columns that hold nothing else, where many rows of one series still share their time."""
        some = times // SECOND % 7 == 0 if len(times) > 100_000 else slice(None)
        rows = pl.DataFrame({"series": series.numbers[some], "time": times[some]})
        found = {}
        for index in block.values if len(block.values) > 1 and rows.n_unique() < 0.7 * len(rows) else ():
            parts = [part.values for part in self.gathered.parts[index]]
            timely = any(says(word, self.layout.columns[index].name) for word in CALENDAR)
            if not timely and not any((part % 1 > 0).any() for part in parts):
                found[index] = np.concatenate(parts)
        return found

    def _stamps(self, clock: Clock, filled: Bools) -> Stamps:
        written = [self.gathered.written[index] for index in clock.columns]
        stamps = read_clock(clock, written, self.source.date_order, self.notes)
        stamps.wall[self.gathered.summary] = NO_TIME
        header = " ".join(self.layout.columns[index].name for index in clock.columns)
        stamps.ahead[np.isnan(stamps.ahead)] = offset_in_header(header)
        if (lost := filled & (stamps.wall == NO_TIME)).any():
            example = " ".join(str(column[int(np.argmax(lost))] or "") for column in written).strip()
            fault = f"{example!r} is not readable" if example else "is blank"
            problem = f"{self._rows(lost)}, whose time {fault}"
            if lost.sum() > max(3, filled.sum() / 5):
                raise InputError(f"It has {problem}. Give every row a time like 2024-01-31 13:30:00.")
            self.notes.append(f"Dropped {problem}.")
        return stamps

    def _in_order(self, clock: Clock, stamps: Stamps, series: Ints | None) -> tuple[Ints, Ints]:
        """The indices of the rows to keep, in order of time, and their times."""
        times, zone = to_utc(stamps, self.zone, series, self.notes)
        own_zone = getattr(self.gathered.written[clock.columns[0]].dtype, "time_zone", None)
        self.zones.add(self.zone or own_zone or zone)
        rows = np.flatnonzero(times != NO_TIME)
        if (backward := np.diff(times[rows]) < 0).any():
            if series is None:
                self.notes.append("The rows are out of order, and are sorted by time.")
            rows = rows[::-1] if backward.mean() > 0.5 else rows
            rows = rows[np.argsort(times[rows], kind="stable")]
        if (stray := _strays(times[rows])).any():
            day = np.datetime64(int(times[rows][stray][0]), "ns").astype("datetime64[D]")
            marked = np.isin(np.arange(len(times)), rows[stray])
            self.notes.append(f"Dropped {self._rows(marked)}: {day} is years away from the other times.")
            rows = rows[~stray]
        return rows, times[rows]

    def _cells(self, index: int) -> Cells:
        cells = self.gathered.take(index)
        for judge in self.layout.quality.get(index, ()):
            bad, good = rejected(self.layout.columns[judge].name, self.gathered.written[judge])
            self.rejections[good] += int(np.sum(bad & ~np.isnan(cells.values)))
            cells.values[bad] = np.nan
            cells.blank[bad] = False
        return cells

    def _without_stray_states(self, values: Floats, state: Bools) -> Floats:
        """Among measurements, OFF says that the instrument is off, and not that the value is 0."""
        if state.any() and (np.abs(values - 0.5) > 0.5).any() | (np.abs(values - 0.5) < 0.5).any():
            values[state] = np.nan
            self.gathered.words["ON, OFF or the like among measurements"] += int(state.sum())
        return values

    def _wide(self, block: ColumnBlock, rows: Ints, times: Ints) -> Iterator[Track]:
        whole = len(rows) == len(self.gathered.summary) and bool((np.diff(rows) > 0).all())
        for index in block.values:
            values, blank, state = self._cells(index)
            if not whole:
                values, blank, state = values[rows], blank[rows], state[rows]
            column = self.layout.columns[index]
            values = self._without_stray_states(values, state)
            if index in self.layout.labels and np.isnan(values).all():
                self.notes.append(f"Column {column.name!r} is left out, as it holds text.")
                continue
            yield Track(
                column.name, times, values, blank if blank.any() else None, self.units[index], column.aliases
            )

    def _long(self, block: ColumnBlock, series: Series, rows: Ints, times: Ints) -> Iterator[Track]:
        order = np.argsort(series.numbers[rows].astype(np.int16), kind="stable")
        rows, times = rows[order], times[order]
        bounds = np.searchsorted(series.numbers[rows], np.arange(len(series.names) + 1))
        columns = {index: self._cells(index) for index in block.values}
        columns = {index: cells for index, cells in columns.items() if not cells.blank.all()} or columns
        tags = list(dict.fromkeys("".join(parts[:1]) for parts in series.names))
        shorter = dict(zip(tags, short_names(tags), strict=True))
        for number, parts in enumerate(series.names):
            name = "".join(parts[:1])
            short = ".".join([shorter[name], *parts[1:]])
            own = slice(bounds[number], bounds[number + 1])
            if (not name and block.tag is not None) or own.start == own.stop:
                continue
            if name.startswith("$RT_"):  # WinCC's marks for a stopped runtime, a lost link, a full log
                if name != "$RT_COUNT$":
                    self.stops.append(times[own])
                    self.notes.append(f"{len(times[own])} {name} markers end every tag's hold.")
                continue
            unit = split_unit(name)[1]
            if block.unit is not None:
                unit = self._unit_of(name, self.gathered.written[block.unit].gather(rows[own])) or unit
                # Under `Unit`, a power plant may list its boilers.
                unit = None if unit in parts[1:] and not is_unit(unit or "") else unit
            moments, picked = times[own], rows[own]
            used = [index for index, cells in columns.items() if not np.isnan(cells.values[picked]).all()]
            alternatives = all(says(VALUE, self.layout.columns[index].name) for index in columns)
            for index in used or list(columns)[:1]:
                cells, label = (
                    columns[index],
                    ".".join(filter(None, [short, self.layout.columns[index].name])),
                )
                values = self._without_stray_states(cells.values[picked], cells.state[picked])
                if len(columns) == 1 or (alternatives and len(used) < 2):
                    yield Track(
                        short or label, moments, values, None, unit or self.units[index], (name, label)
                    )
                elif index not in self.layout.labels or not np.isnan(values).all():
                    yield Track(label, moments, values, cells.blank[picked], unit or self.units[index])

    @staticmethod
    def _unit_of(name: str, cells: pl.Series) -> str | None:
        units = {fold(unit): unit.strip() for unit in cells.unique().drop_nulls() if unit.strip()}
        if len(units) > 1:
            raise InputError(f"{name!r} comes in {listed(sorted(units.values()))}. Export it in one unit.")
        return next(iter(units.values()), None)


def _contradicts_itself(track: Track) -> bool:
    times, values = track.samples()
    return bool(np.sum((np.diff(times) == 0) & (np.abs(np.diff(values)) > 0)) > len(times) / 5)


def _strays(times: Ints) -> Bools:
    """A few sorted times, cut off from the rest by a gap that dwarfs it: a reset clock, or a typo."""
    stray = np.zeros(len(times), bool)
    few = max(1, len(times) // 50)
    if len(times) < 4:
        return stray
    seconds = times // 10**9
    core = seconds[-1 - few] - seconds[few]
    for gap in np.flatnonzero(np.diff(seconds) > max(366 * DAY // 10**9, 3 * core)):
        if gap < few:
            stray[: gap + 1] = True
        elif gap >= len(times) - 1 - few:
            stray[gap + 1 :] = True
    return stray
