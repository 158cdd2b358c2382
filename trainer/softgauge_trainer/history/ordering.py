"""The rows of a block in order of time, without those that have none."""

from typing import NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import format_duration
from softgauge_trainer.history.dates import DAY, NO_TIME
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.layout import ColumnBlock
from softgauge_trainer.history.series import leaping
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.vocabulary import EQUIPMENT, TAG, says
from softgauge_trainer.history.zones import (
    check_stated_zone,
    offset_in_header,
    stated_offsets,
    to_utc,
    zone_named,
)


class SortedRows(NamedTuple):
    """Indices of rows, and their times. `window` is the usual seconds in an interval."""

    rows: Ints
    times: Ints
    zone: str | None = None
    window: float | None = None


def in_order(sheet: Sheet, block: ColumnBlock, series: Ints, source: Source) -> SortedRows:
    zone = zone_named(source.timezone) if source.timezone else None
    notes, clock, stamps = sheet.notes, block.clock, block.stamps
    valued, filled = np.zeros(len(series), bool), np.zeros(len(series), np.int32)
    for cells in map(sheet.cells, block.values):
        valued |= ~np.isnan(cells.values) & ~sheet.summary
        filled += ~cells.blank & ~sheet.summary
    if clock is None or stamps is None:
        notes.append("There is no time column, so the rows are taken in their order.")
        rows = np.flatnonzero(valued | (filled >= min(2, len(block.values))))
        numbers = pl.DataFrame({"series": series[rows]}).select(pl.int_range(pl.len()).over("series") + 1)
        return SortedRows(rows, numbers.to_series().to_numpy())

    written = [sheet.written[index] for index in clock.used]
    stamps.wall[sheet.summary | ((filled == 0) & written[-1].is_null().to_numpy())] = NO_TIME
    if (lost := valued & (stamps.wall == NO_TIME)).any():
        example = " ".join(str(cells[int(np.argmax(lost))] or "") for cells in written).strip()
        problem = f"{sheet.rows(lost)}, whose time " + (
            f"{example!r} is not readable" if example else "is blank"
        )
        if lost.sum() > min(max(3, valued.sum() / 5), valued.sum() / 2):
            raise InputError(f"It has {problem}. Give every row a time like 2024-01-31 13:30:00.")
        notes.append(f"Dropped {problem}.")
    titled = (stamps.wall == NO_TIME) & ~valued & ~sheet.summary & written[0].is_not_null().to_numpy()
    if titled.any() and not block.series and source.series_columns is None:
        _check_headings(sheet, block, titled, np.flatnonzero(valued))
    stamps.ahead[np.isnan(stamps.ahead)] = offset_in_header(" ".join(sheet.table.names(clock.used)))
    if np.isnan(stamps.ahead).any():
        column = sheet.columns[clock.columns[0]]
        headers = [column.header, column.unit or "", *filter(str.isalpha, column.aliases)]
        stated = stated_offsets(headers, [*column.aliases, *sheet.table.titles])
        if zone:
            check_stated_zone(stated, zone)
        elif len(offsets := {offset_in_header(text) for text in stated}) == 1:
            # A name such as CET is NaN here, since it may mean summer time too.
            stamps.ahead[np.isnan(stamps.ahead)] = offsets.pop()
    times, stated_zone = to_utc(stamps, zone, series, notes)
    rows = np.flatnonzero(times != NO_TIME)
    if (backward := np.diff(times[rows]) < 0).any():
        if not block.series:
            notes.append("The rows are out of order, and are sorted by time.")
        rows = rows[::-1] if backward.mean() > 0.5 else rows
        rows = rows[np.argsort(times[rows], kind="stable")]
    if (stray := _strays(times[rows])).any():
        day = np.datetime64(int(times[rows][stray][0]), "ns").astype("datetime64[D]")
        marked = np.isin(np.arange(len(times)), rows[stray])
        notes.append(f"Dropped {sheet.rows(marked)}: {day} is years away from the other times.")
        rows = rows[~stray]
    window = None
    if stamps.length is not None and len(lengths := np.sort(stamps.length[rows]) / 1e9):
        window = float(lengths[len(lengths) // 2])
        notes.append("Each value is the mean over its shift or interval, and stands at the end of that.")
        if np.mean(lengths != window) > 0.05:
            notes.append(f"The intervals differ in length, and all count as {format_duration(window)}.")
    zone = zone or getattr(written[0].dtype, "time_zone", None) or stated_zone
    return SortedRows(rows, times[rows], zone, window or None)


def _check_headings(sheet: Sheet, block: ColumnBlock, titled: Bools, valued: Ints) -> None:
    """Words in place of a time head another series if they name one, or if every tag leaps there."""
    assert block.clock
    rows = np.flatnonzero(titled)
    rows = rows[(rows > valued.min(initial=len(titled))) & (rows < valued.max(initial=0))]
    texts = sheet.written[block.clock.used[0]].gather(rows).cast(pl.String)
    worded = texts.str.contains(r"[^\W\d_]").to_numpy()
    if not len(rows := rows[worded]):
        return
    texts, marked = texts.filter(worded), np.isin(np.arange(len(titled)), rows)
    first_words = texts.str.extract(r"([^\W\d]+)").drop_nulls().unique()
    named = any(says(TAG, word) or says(EQUIPMENT, word) for word in first_words)
    at_headings = np.isin(np.arange(1, len(valued)), valued.searchsorted(rows))
    steps = (np.abs(np.diff(sheet.cells(index).values[valued])) for index in block.values)
    if named or leaping(steps, at_headings).all():
        raise InputError(
            f"It has a heading among its rows, {texts[0]!r} at {sheet.rows(marked)}, so it may hold several "
            "tables. Put each in a file of its own, or give --series none if they are one."
        )
    sheet.notes.append(f"Dropped {sheet.rows(marked)}, with words and no values: {texts[0][:60]!r}.")


def passes_twice(rows: Ints, times: Ints, values: Floats) -> bool:
    """Whether the table goes through the same time again with other values, as one table below another does.

    Exports pasted together repeat their values too. Rows whose seconds were cut off are neighbours.
    """
    as_written = np.argsort(rows)
    far_apart = np.abs(np.diff(np.argsort(as_written))) > 1
    same_time, differ = np.diff(times) == 0, np.abs(np.diff(values)) > 0
    steps = np.diff(times[as_written])
    shuffled = min(np.sum(steps < 0), np.sum(steps > 0)) > len(rows) / 10
    pasted = np.sum(far_apart & same_time & ~differ) > np.sum(far_apart & differ) / 3
    again = far_apart & differ & (same_time if shuffled or pasted else True)
    return bool(again.sum() > max(6, len(rows) / 5))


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
