"""From a table to a recording: rows get their times, and each series of each column becomes a track."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.durations import format_duration
from softgauge_edge.errors import InputError
from softgauge_trainer.history.clocks import Clock, find_clocks
from softgauge_trainer.history.dates import DAY, NO_TIME, Stamps
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.joining import merge
from softgauge_trainer.history.layout import Block, find_blocks
from softgauge_trainer.history.names import fold, listed, short_names, split_unit, stem_of
from softgauge_trainer.history.series import Series, holds_units, series_by
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import NoDataError, Table
from softgauge_trainer.history.track import Recording, Track, distinct
from softgauge_trainer.history.vocabulary import EQUIPMENT, TAG, VALUE
from softgauge_trainer.history.zones import offset_in_header, to_utc, zone_named


def record(table: Table, source: Source, name: str) -> Recording:
    first = next(table.chunks, None)
    if first is None or first.is_empty():
        raise NoDataError("It has no rows.")
    clocks = find_clocks(table, first.head(5000), source.time_column)
    sheet = Sheet(table, first, [index for clock in clocks for index in clock.used], source)
    return _Reader(sheet, source).recording(find_blocks(sheet, clocks, source), name)


class _Reader:
    def __init__(self, sheet: Sheet, source: Source) -> None:
        self.sheet, self.source, self.notes = sheet, source, sheet.notes
        self.zone = zone_named(source.timezone) if source.timezone else None
        self.zones: set[str | None] = set()
        self.stops: list[Ints] = [np.empty(0, np.int64)]
        self.mostly_lost: list[str] = []

    def recording(self, blocks: list[Block], name: str) -> Recording:
        sheet, notes = self.sheet, self.notes
        if sheet.summary.any():
            notes.append(f"Dropped {sheet.rows(sheet.summary)}: summaries or repeated headers.")
        # Each shift's columns are a block of their own, and give their part of the same tags.
        by_name: dict[object, list[Track]] = {}
        for number, block in enumerate(blocks):
            for track in self._tracks(block):
                by_name.setdefault(
                    track.name if block.clock and block.clock.hours else (track.name, number), []
                ).append(track)
        tracks = [merge(parts, {})[0] if parts[1:] else parts[0] for parts in by_name.values()]
        if not tracks:
            raise NoDataError(" ".join(["It has no column of numbers.", *notes[-1:]]))
        if len({zone is None for zone in self.zones}) > 1:
            raise InputError("Some of its time columns have a zone and others have none. Give --timezone.")
        if len({track.name for track in tracks}) < len(tracks):
            raise InputError(
                "Two of its blocks have a tag of the same name. Give each block's tags names of their own."
            )

        rows = list({id(track.rows): track.rows for track in tracks}.values())
        repeats = max(int(np.sum(times[1:] == times[:-1])) for times in rows)
        if repeats:
            notes.append(
                f"{repeats:,} rows repeat the time of another. All are kept, and an input takes the last. "
                "Seconds may have been cut off, or the clocks went back and --timezone is needed."
            )
        if words := sheet.words:
            common = ", ".join(f"{word[:30]!r} ({count:,})" for word, count in words.most_common(8))
            notes.append(f"{words.total():,} cells hold no value and count as invalid: {common}.")
        warnings = []
        if lost := self.mostly_lost:
            shown = "; ".join(lost[:8]) + (f"; and {len(lost) - 8} more tags" if len(lost) > 8 else "")
            warnings.append(f"Most values are dropped, of {shown}. `softgauge inspect` says why.")
        found = {key: value for key, value in sheet.table.found.items() if value is not None}
        return Recording(
            name,
            msgspec.structs.replace(self.source, **found),
            tracks,
            times=distinct(np.concatenate(rows)),
            timed=blocks[0].clock is not None,
            zone=min(self.zones, key=str, default=None),
            repeats=repeats,
            stops=np.concatenate(self.stops),
            notes=list(dict.fromkeys(notes)),
            warnings=warnings,
        )

    def _tracks(self, block: Block) -> Iterator[Track]:
        sheet, window = self.sheet, None
        series = series_by(sheet, block.series)
        valued, filled = np.zeros(len(sheet.summary), bool), np.zeros(len(sheet.summary), np.int32)
        for cells in map(sheet.cells, block.values):
            valued |= ~np.isnan(cells.values)
            filled += ~cells.blank
        if block.clock and block.stamps:
            block.stamps.wall[(filled == 0) & sheet.written[block.clock.used[-1]].is_null().to_numpy()] = (
                NO_TIME
            )
            self._check_times(block.clock, block.stamps, valued)
            rows, times = self._in_order(block.clock, block.stamps, series)
            window = self._window(block.stamps, rows)
        else:
            self.notes.append("There is no time column, so the rows are taken in their order.")
            rows = np.flatnonzero(~sheet.summary & (valued | (filled >= min(2, len(block.values)))))
            times = np.arange(1, len(rows) + 1)

        order = np.argsort(series.numbers[rows].astype(np.int16), kind="stable")
        rows, times = rows[order], times[order]
        bounds = np.searchsorted(series.numbers[rows], np.arange(len(series.names) + 1))
        tags = list(dict.fromkeys([*block.values.values(), *(parts[0] for parts in series.names if parts)]))
        shorter, labels = dict(zip(tags, short_names(tags), strict=True)), self._constant_labels(block)
        for parts, start, end in zip(series.names, bounds[:-1], bounds[1:], strict=True):
            if start == end:
                continue
            if parts and not any(parts):
                if valued[rows[start:end]].any():
                    self.mostly_lost.append(f"the rows that name no series ({end - start:,})")
            elif parts and parts[0].startswith("$RT_"):  # WinCC's marks for a stopped runtime or a lost link
                if parts[0] != "$RT_COUNT$":
                    self.stops.append(times[start:end])
                    self.notes.append(f"{end - start} {parts[0]} markers end every tag's hold.")
            else:
                for track in self._series(block, parts, rows[start:end], times[start:end], shorter):
                    yield self._labelled(replace(track, window=window, labels=track.labels | labels))

    def _series(
        self, block: Block, parts: tuple[str, ...], rows: Ints, times: Ints, shorter: dict[str, str]
    ) -> Iterator[Track]:
        """A track for each column. One series of a wide table has no `parts`."""
        sheet = self.sheet
        whole = len(rows) == len(sheet.summary) and bool((np.diff(rows) > 0).all())
        picked = slice(None) if whole else rows
        series = ".".join(filter(None, [shorter[parts[0]], *parts[1:]])) if parts else ""
        unit = self._unit_of(series, block, rows) or split_unit("".join(parts[:1]))[1]
        used = [index for index in block.values if not sheet.cells(index).blank[picked].all()]
        # A long table may have a column for each type of value.
        alone = len(block.values) == 1 or (
            len(used) == 1 and all(sheet.columns[i].says(VALUE) for i in block.values)
        )
        for index in used:
            column, tag = sheet.columns[index], block.values[index]
            values, blank, state = sheet.cells(index).take(picked)
            self._drop_stray_states(values, state)
            name = ".".join(filter(None, [series, shorter[tag]]))
            aliases = (*column.aliases, tag, tag[len(shorter[tag]) + 1 :].strip(), stem_of(tag))
            labels = {f"row {number}": label for number, label in enumerate(column.labels)}
            if parts and alone:
                if not column.says(VALUE) and not sheet.columns[block.series[0]].says(TAG):
                    labels["column"] = tag
                name, aliases, blank = series, (parts[0], name), np.zeros(0, bool)
            elif parts:
                aliases = ()
            elif column.header not in ("", column.name) and tag == column.name:
                self.notes.append(f"A name is repeated, so the later column is called {column.name!r}.")
            if (valid := int(np.sum(~np.isnan(values)))) < (written := len(values) - int(blank.sum())) / 2:
                self.mostly_lost.append(f"{name!r} ({written - valid:,} of {written:,})")
            if not whole:
                _check_passes(name, rows, times, values)
            own_unit = unit or column.unit or sheet.styles[index].unit or None
            yield Track(
                name,
                times,
                values,
                blank if blank.any() else None,
                own_unit,
                tuple(filter(None, aliases)),
                labels=labels,
            )

    def _constant_labels(self, block: Block) -> dict[str, str]:
        """The unit or sampling point that the whole table is of. Another file may be of another."""
        labels = {}
        for index, column in enumerate(self.sheet.columns):
            if (
                column.says(TAG, EQUIPMENT)
                and index not in block.series
                and not holds_units(self.sheet, index)
            ):
                entries = self.sheet.entries(index).drop_nulls().unique()
                if len(entries) == 1:
                    labels[fold(column.header)] = str(entries[0]).strip()
        return labels

    def _labelled(self, track: Track) -> Track:
        """It also goes by the names that it would have beside other series."""
        for label in track.labels.values():
            track.aliases += (f"{track.name}.{label}", f"{label}.{track.name}")
        if self.source.suffix:
            track.name, track.aliases = f"{track.name}.{self.source.suffix}", (*track.aliases, track.name)
        return track

    def _check_times(self, clock: Clock, stamps: Stamps, valued: Bools) -> None:
        stamps.wall[self.sheet.summary] = NO_TIME
        if (lost := valued & (stamps.wall == NO_TIME) & ~self.sheet.summary).any():
            example = " ".join(
                str(self.sheet.written[i][int(np.argmax(lost))] or "") for i in clock.used
            ).strip()
            fault = f"{example!r} is not readable" if example else "is blank"
            problem = f"{self.sheet.rows(lost)}, whose time {fault}"
            if lost.sum() > min(max(3, valued.sum() / 5), valued.sum() / 2):
                raise InputError(f"It has {problem}. Give every row a time like 2024-01-31 13:30:00.")
            self.notes.append(f"Dropped {problem}.")

    def _in_order(self, clock: Clock, stamps: Stamps, series: Series) -> tuple[Ints, Ints]:
        """The indices of the rows to keep, in order of time, and their times."""
        stamps.ahead[np.isnan(stamps.ahead)] = offset_in_header(" ".join(self.sheet.table.names(clock.used)))
        times, zone = to_utc(stamps, self.zone, series.numbers, self.notes)
        own_zone = getattr(self.sheet.written[clock.columns[0]].dtype, "time_zone", None)
        self.zones.add(self.zone or own_zone or zone)
        rows = np.flatnonzero(times != NO_TIME)
        if (backward := np.diff(times[rows]) < 0).any():
            if len(series.names) == 1:
                self.notes.append("The rows are out of order, and are sorted by time.")
            rows = rows[::-1] if backward.mean() > 0.5 else rows
            rows = rows[np.argsort(times[rows], kind="stable")]
        if (stray := _strays(times[rows])).any():
            day = np.datetime64(int(times[rows][stray][0]), "ns").astype("datetime64[D]")
            marked = np.isin(np.arange(len(times)), rows[stray])
            self.notes.append(f"Dropped {self.sheet.rows(marked)}: {day} is years away from the other times.")
            rows = rows[~stray]
        return rows, times[rows]

    def _window(self, stamps: Stamps, rows: Ints) -> float | None:
        if stamps.length is None or not len(lengths := np.sort(stamps.length[rows]) / 1e9):
            return None
        usual = float(lengths[len(lengths) // 2])
        self.notes.append("Each value is the mean over its shift or interval, and stands at the end of that.")
        if np.mean(lengths != usual) > 0.05:
            self.notes.append(f"The intervals differ in length, and all count as {format_duration(usual)}.")
        return usual or None

    def _drop_stray_states(self, values: Floats, state: Bools) -> None:
        """Among measurements, OFF says that the instrument is off, and not that the value is 0."""
        if state.any() and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            values[state] = np.nan
            self.sheet.words["ON, OFF or the like among measurements"] += int(state.sum())

    def _unit_of(self, name: str, block: Block, rows: Ints) -> str | None:
        written = [
            unit for i in block.units for unit in self.sheet.written[i].gather(rows).drop_nulls().unique()
        ]
        units = {fold(unit): unit.strip() for unit in written if unit.strip()}
        if len(units) > 1:
            raise InputError(
                f"{name or 'Its tag'!r} comes in {listed(sorted(units.values()))}. Export it in one unit."
            )
        return next(iter(units.values()), None)


def _check_passes(name: str, rows: Ints, times: Ints, values: Floats) -> None:
    """Rows that share a time because its seconds were cut off are neighbours."""
    again = (np.diff(times) == 0) & (np.abs(np.diff(values)) > 0)
    if again.sum() > max(2, len(times) / 5):
        places = np.argsort(np.argsort(rows))
        if np.sum(again & (np.abs(np.diff(places)) > 1)) > max(2, len(times) / 5):
            raise InputError(
                f"It has several tables one below the other, with other values of {name!r} at one time. "
                "Name the column that tells them apart with --series, or put each in a file of its own."
            )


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
