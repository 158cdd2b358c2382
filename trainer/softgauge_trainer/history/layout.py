"""What each column is for. The declaration decides where it speaks, and the whole of the rows elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.clocks import FIRST_SERIAL, Clock, clock_of, is_zoned, read_clock
from softgauge_trainer.history.dates import DAY, HOUR, NO_TIME, Stamps
from softgauge_trainer.history.gathering import Sheet, is_summary
from softgauge_trainer.history.names import begins_with, listed, stem_of
from softgauge_trainer.history.numbers import tidy
from softgauge_trainer.history.production_days import move_to_their_days
from softgauge_trainer.history.quality import (
    MOST_CODES,
    good_entries,
    holds_signs,
    is_quality,
    quality_stem,
    rejected,
    unclear,
)
from softgauge_trainer.history.series import find_series, holds_units, leaping, named_series, series_by
from softgauge_trainer.history.shifts import Shifts
from softgauge_trainer.history.source import COLUMN_KEYS, Source
from softgauge_trainer.history.table import Column, spellings_of

LATEST_REPORT_DAYS = 45
SELDOM_RAISED = 0.75
"""The share of the rows on which such a status has its usual entry."""


@dataclass
class ColumnBlock:
    """Columns of values that share their times, with their tags. `series` and `units` are columns too."""

    clock: Clock | None
    values: dict[int, str]
    stamps: Stamps | None = None
    series: list[int] = field(default_factory=list)
    units: list[int] = field(default_factory=list)


def find_blocks(sheet: Sheet, clocks: list[Clock], source: Source) -> list[ColumnBlock]:
    """Also makes invalid the values whose quality is not good, and fills in the table's declaration."""
    table, columns = sheet.table, sheet.columns
    skipped, series, units, judges = (table.indices(getattr(source, key) or (), key) for key in COLUMN_KEYS)
    spoken_for = {*skipped, *series, *judges, *(index for clock in clocks for index in clock.with_endings)}
    free = [index for index in range(len(columns)) if index not in spoken_for]
    shifts = Shifts(sheet, source.shifts or {}) if clocks and source.shifts != {} else None
    if shifts:
        clocks = [shifts.by_rows(clocks[0], list(filter(sheet.is_whole, free))), *clocks[1:]]
    if isinstance(source.time_column, tuple):
        timing = {index for clock in clocks for index in clock.with_endings}
        if idle := set(table.indices(source.time_column, "time_column")) - timing:
            raise InputError(
                f"{listed(table.names(idle))} cannot be read as part of a time. Take it out of `time_column`."
            )
    if source.quality is None:
        judges = _quality_columns(sheet, free)
    if source.unit_columns is None:
        units = [index for index in free if holds_units(sheet, index)]
    free = [index for index in free if index not in (*judges, *(clocks[0].used if clocks else ()))]
    values = [index for index in free if sheet.holds_values(index) and index not in units]
    labels = [index for index in free if index in sheet.written and index not in values]
    if source.skip_columns is None:
        values = [index for index in values if not _counts_rows(sheet, index, bool(clocks))]

    by_hours = shifts.by_columns(clocks[0], values) if shifts else {}
    blocks = [ColumnBlock(clocks[0]._replace(hours=hours), tags) for hours, tags in by_hours.items()]
    blocks = blocks or _side_by_side(sheet, clocks, values, source)
    for number, block in enumerate(blocks):
        own = partial(_own, sheet, number, len(blocks))
        block.series = own(series)
        if block.clock:
            block.stamps = read_clock(block.clock, sheet.written, table, source)
            block.stamps.wall[sheet.summary] = NO_TIME
            table.found["date_order"] = block.stamps.order or table.found.get("date_order")
            if source.skip_columns is None:
                _drop_other_times(sheet, block, source)
            if by_hours and number:
                block.series = blocks[0].series
            elif source.series_columns is None:
                block.series = find_series(sheet, block.stamps.wall, own(labels), list(block.values))
        elif source.series_columns is None:
            block.series = named_series(sheet, labels)
        kept = [index for index in block.values if index not in block.series]
        if block.series and source.skip_columns is None:
            # Beside its value, a long table has limits and other spellings of the time.
            kept = [index for index in kept if columns[index].says(words.VALUE)] or kept
        block.values = {index: block.values[index] for index in kept}
        block.units = own(units) if block.series or len(kept) == 1 else []
    for across in [blocks] if by_hours else [[block] for block in blocks]:
        clock, stamps = across[0].clock, [block.stamps for block in across if block.stamps]
        if clock and clock.kind in ("date", "serial", "calendar"):
            move_to_their_days(table, stamps, series_by(sheet, across[0].series).numbers, source.day_start)

    values = [index for block in blocks for index in block.values]
    roles = {
        "time_column": [index for block in blocks if block.clock for index in block.clock.with_endings],
        "series_columns": [index for block in blocks for index in block.series],
        "unit_columns": [index for block in blocks for index in block.units],
    }
    unused = sorted(set(range(len(columns))).difference(values, judges, *roles.values()))
    unused = [i for i in unused if i in skipped or sheet.holds_values(i) or sheet.entries(i).count()]
    roles["skip_columns"] = unused
    if source.quality is None:
        _check_statuses(sheet, [index for index in unused if index not in skipped], values)
    table.found |= {key: table.names(dict.fromkeys(indices)) for key, indices in roles.items()}
    table.found["quality"] = _judge(sheet, judges, values, source)
    if unused:
        sheet.notes.append(f"Columns left out, as they are no values: {listed(table.names(unused))}.")
    for index in [i for i in sorted({*unused, *values}) if i in sheet.written and sheet.written[i].count()][
        :2
    ]:
        # In a column of remarks, "max load test" is no label. One on most rows names the kind of export.
        summary = is_summary(sheet.written[index].cast(pl.String), most_spaces=0 if index else 3)
        sheet.summary |= summary & (summary.mean() < 0.5)
    return blocks


def _quality_columns(sheet: Sheet, free: Sequence[int]) -> list[int]:
    headers = [column.header for column in sheet.columns]
    stems = set(map(stem_of, headers))
    long = any(sheet.columns[index].says(words.VALUE, words.TAG) for index in free)
    judges = []
    for index in free:
        stem = quality_stem(headers[index])
        if (stem or index in sheet.written) and sheet.is_whole(index):
            # A bare `Quality` is one if the table is long, or if it comes again after each tag.
            sure = bool(stem and (stem[0] in stems if stem[0] else long or headers.count(headers[index]) > 1))
            if stem and words.says(words.FLAG, stem[1]) and not sheet.holds_values(index):
                sure |= not stem[0] or any(begins_with(headers[i], stem[0]) for i in free if i != index)
            if is_quality(headers[index], sheet.entries(index), sure):
                judges.append(index)
    # With nothing to judge, a `state` is the value.
    return judges if any(sheet.holds_values(index) for index in free if index not in judges) else []


def _check_statuses(sheet: Sheet, unused: Sequence[int], values: Sequence[int]) -> None:
    """Unknown words may mark calibrations: a status that a value leaps with, or a rare one of its own."""
    stems = [stem_of(sheet.columns[other].header) for other in values]
    for index in unused:
        header = sheet.columns[index].header
        if not (stem := quality_stem(header)):
            continue
        of_values = not stem[0] or any(begins_with(header, each) for each in stems)
        entries, which = spellings_of(sheet.entries(index).filter(~sheet.summary))
        steps = (np.abs(np.diff(sheet.cells(other).values[~sheet.summary])) for other in values)
        coded = len(entries) <= MOST_CODES and not any(entry in words.STATES for entry in tidy(entries))
        seldom = SELDOM_RAISED <= np.bincount(which).max(initial=0) / max(len(which), 1) < 1
        if coded and ((of_values and seldom) or leaping(steps, np.diff(which) != 0).any()):
            raise unclear(sheet.columns[index], [entry for entry in entries if entry])


def _judge(
    sheet: Sheet, judges: list[int], values: list[int], source: Source
) -> dict[str, tuple[str | int, ...]]:
    given = dict(zip(judges, (source.quality or {}).values(), strict=False))
    stems = {index: stem_of(sheet.columns[index].header) for index in values}
    quality = {}
    for judge in judges if values else ():
        column, entries = sheet.columns[judge], sheet.entries(judge)
        judged = _judged_by(sheet, judge, judges, stems)
        good = (
            given[judge] if judge in given else good_entries(column, entries, sheet.cells(judged[0]).values)
        )
        quality[column.name], bad, count = good, rejected(entries, good), 0
        for cells in map(sheet.cells, judged):
            count += int(np.sum(bad & ~np.isnan(cells.values)))
            cells.values[bad], cells.blank[bad] = np.nan, False
        if count:
            accepted = " or ".join(map(str, good)) or "blank"
            of = f" of {listed(sheet.table.names(judged))}" if judged != values else ""
            sheet.notes.append(
                f"{count:,} values{of} count as invalid, as {column.name!r} is not {accepted}."
            )
    return quality


def _judged_by(sheet: Sheet, judge: int, judges: list[int], stems: dict[int, str]) -> list[int]:
    """The columns that a quality is named after, or else its neighbour, or all. `stems` are the values'."""
    values, signs = list(stems), holds_signs(sheet.entries(judge))
    stem = (quality_stem(sheet.columns[judge].header) or ("", ""))[0]
    if stem and (same := [index for index in values if stems[index] == stem]):
        return same[-1:]
    if stem and (kin := [index for index in values if begins_with(sheet.columns[index].header, stem)]):
        return kin
    if not (stem or signs or any(min(judges) < index < max(judges) for index in values)):
        return values
    # Qualities stand before their values if the table begins with one and ends with a value.
    if max(judges) < max(values) and (signs or min(judges) < min(values)):
        return [min(index for index in values if index > judge)]
    return [index for index in values if index < judge][-1:] or values[:1]


def _counts_rows(sheet: Sheet, index: int, timed: bool) -> bool:
    """Numbers that count, before the times or under the like of `Scan No`; or any that rise, under an ID."""
    column = sheet.columns[index]
    last_word = "".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W_]+", column.header)[-1:])
    rising = last_word.lower() == "id" or (not timed and column.says(words.TIME))
    if not (rising or words.says(words.ROW_NUMBER, last_word) or (index == 0 and (timed or not last_word))):
        return False
    if not (rising or sheet.is_whole(index)):
        return False
    values = sheet.cells(index).values
    steps = np.diff(values[~np.isnan(values)])
    return len(steps) > 1 and bool(
        np.mean(steps > 0 if rising else steps == np.sign(steps.sum() + 0.5)) > 0.9
    )


def _side_by_side(sheet: Sheet, clocks: list[Clock], values: list[int], source: Source) -> list[ColumnBlock]:
    """Each column of values belongs to the nearest times on its left, or on its right if times come last."""
    if not clocks or not values:
        return [ColumnBlock(None, {index: sheet.columns[index].name for index in values})]
    moments = {
        c: pl.DataFrame({str(i): sheet.written[i].head(5000) for i in c.used}).drop_nulls() for c in clocks
    }
    variety = {clock: rows.n_unique() / max(len(rows), 1) for clock, rows in moments.items()}
    # A date that seldom changes, beside times that do, is the day of a shift or of a calibration.
    clocks = [clock for clock in clocks if variety[clock] >= max(variety.values()) / 5]
    clocks = [clock for clock in clocks if moments[clock].n_unique() > 1 or len(moments[clock]) < 3] or clocks
    side = -1 if values[0] < clocks[0].columns[0] and values[-1] < clocks[-1].columns[0] else 1
    # Times with no values between them stand for the same values, and so do those left over at the end.
    groups: dict[int, list[Clock]] = {}
    for clock in clocks[::side]:
        first = min((side * i for i in values if side * i > side * clock.columns[0]), default=None)
        groups.setdefault(max(groups, default=0) if first is None else first, []).append(clock)
    chosen = {first: _of_sampling(sheet, group, source) for first, group in groups.items()}
    blocks: dict[Clock, ColumnBlock] = {}
    for index in values:
        clock = chosen[max((first for first in chosen if first <= side * index), default=min(chosen))]
        blocks.setdefault(clock, ColumnBlock(clock, {})).values[index] = sheet.columns[index].name
    return list(blocks.values())


def _of_sampling(sheet: Sheet, clocks: list[Clock], source: Source) -> Clock:
    """Of several times for the same values: by its header, or the first with a zone, if none is earlier."""
    named = [clock for clock in clocks if sheet.columns[clock.columns[0]].says(words.SAMPLED, words.TIME)]
    if any(sheet.columns[clock.columns[0]].says(words.SAMPLED) for clock in named):
        clocks = named
    chosen = max(clocks, key=lambda clock: is_zoned(sheet.written[clock.columns[0]]))
    for other in (clock for clock in clocks if clock != chosen):
        head = {index: sheet.written[index].head(2000) for index in chosen.with_endings + other.with_endings}
        ours, theirs = _walls(sheet, chosen, head, source), _walls(sheet, other, head, source)
        _check_not_earlier(sheet, chosen, ours, other, theirs)
    return chosen


def _drop_other_times(sheet: Sheet, block: ColumnBlock, source: Source) -> None:
    """Numbers that, read as dates, keep close to the rows' own times are those of a report or the like."""
    assert block.clock and block.stamps
    rows = np.flatnonzero(block.stamps.wall != NO_TIME)
    rows = rows[:: len(rows) // 300 + 1]
    ours = block.stamps.wall[rows]
    for index in [i for i in block.values if (sheet.cells(i).values[rows] > FIRST_SERIAL).any()]:
        numbers = pl.Series(sheet.cells(index).values[rows], nan_to_null=True)
        numbers = numbers.cast(pl.Int64, strict=False) if sheet.is_whole(index) else numbers
        if not (other := clock_of(index, Column("date"), numbers, named=True)):
            continue
        theirs = _walls(sheet, other, {index: numbers}, source)
        if not (both := theirs != NO_TIME).any():
            continue
        days, apart = ours[both] / DAY, (theirs[both] - ours[both]) / DAY
        # A measurement of that size would not keep pace with the times.
        in_step = apart.std() < days.std() / 2 or "dat" in sheet.columns[index].header.lower()
        if in_step and np.median(np.abs(apart)) < LATEST_REPORT_DAYS:
            if source.time_column is None:
                _check_not_earlier(sheet, block.clock, ours, other, theirs)
            del block.values[index]


def _walls(sheet: Sheet, clock: Clock, written: dict[int, pl.Series], source: Source) -> Ints:
    """Times that may go unused, and so cannot stop the reading."""
    try:
        return read_clock(clock, written, replace(sheet.table, notes=[]), source).wall
    except InputError:
        return np.full(len(written[clock.columns[0]]), NO_TIME)


def _check_not_earlier(sheet: Sheet, chosen: Clock, ours: Ints, other: Clock, theirs: Ints) -> None:
    minutes = (ours - theirs)[(ours != NO_TIME) & (theirs != NO_TIME)] // (HOUR // 60)
    # The same time in another zone is a steady few hours away, and a bare date has no hour.
    same = len(np.unique(minutes)) < 3 or not (theirs[theirs != NO_TIME] % DAY).any()
    if len(minutes) and np.median(minutes) >= (24 * 60 if same else 2):
        late, early = sheet.table.names([chosen.columns[0], other.columns[0]])
        raise InputError(
            f"Column {early!r} has earlier times than {late!r}. Name the one at which the values were "
            f'sampled, as in --time-column "{early}".'
        )


def _own(sheet: Sheet, number: int, count: int, indices: Sequence[int]) -> list[int]:
    """For one of `count` blocks. Columns such as Tag1 and Tag2, one for each block, are not shared."""
    alike: dict[str, list[int]] = {}
    for index in indices:
        alike.setdefault(sheet.columns[index].header.rstrip("0123456789"), []).append(index)
    others = {
        i for group in alike.values() if len(group) == count for i in group if i != sorted(group)[number]
    }
    return [index for index in indices if index not in others]
