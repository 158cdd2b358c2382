"""Dates whose day does not begin at midnight, so that the early hours under one belong to the next.

Only the order in which the times are written can show that: under each date they run on past midnight. This
is the same for times in a cell of their own or with the date, for shifts, and for hours across the top.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.dates import DAY, HOUR, NO_TIME, SECOND, Stamps
from softgauge_trainer.history.table import Table

MOST_ROWS = 200_000
SHORTEST_SHIFT = 6 * HOUR


def move_to_their_days(table: Table, across: Sequence[Stamps], series: Ints, start: str | None) -> None:
    """`across` is a row's times from left to right, and `start` the declared beginning of the day."""
    if not (start := start or _found_start(table, across, series)):
        return
    moved = 0
    for stamps in across:
        late = _days_late(_time_of_day(stamps), _read_start(start)) * (stamps.wall != NO_TIME)
        stamps.wall[:] += DAY * late
        moved += int(np.count_nonzero(late))
    table.found["day_start"] = start
    if moved:
        table.notes.append(f"Each date's day begins at {start}, so {moved:,} times move by a day.")


def _found_start(table: Table, across: Sequence[Stamps], series: Ints) -> str | None:
    rows = _as_written(across, series)
    if rows.is_empty():
        return None
    newest_first = rows.select(pl.col("date").diff().over("series").sign().sum() <= 0).item()
    rows = rows.sort("series", "date", maintain_order=True)
    days = rows.select(pl.struct("series", "date").rle_id()).to_series().cast(pl.Int64).to_numpy()
    times, day_count = rows["time"].to_numpy(), days[-1] + 1
    readings = [(days, times), (days[::-1], times[::-1])] if newest_first else [(days, times)]
    before = min(int(np.sum(_steps(*reading, 0) < 0)) for reading in readings)
    if before < min(2, day_count):
        return None

    outcomes = []
    for days, times in readings:
        firsts = times[np.diff(days, prepend=-1) != 0]
        for start in np.unique(np.quantile(firsts, np.linspace(0, 1, 9), method="nearest")).tolist():
            steps = _steps(days, times, start)
            outcomes.append((int(np.sum(steps < 0)), start, steps, _steps(days, times, 0) < 0))
    after, start, steps, at_midnight = min(outcomes, key=lambda outcome: outcome[:2])
    # A row or two that were entered late are out of order too, but leave a gap if moved to the next day.
    seamless = steps[at_midnight].max() <= 1.5 * steps[~at_midnight].max(initial=0)
    if after > before / 4 or (before < 3 and not seamless):
        return None

    morning, evening, length = _written(start), f"-{_written(DAY - start)}", np.median(rows["length"])
    shifts, late = length >= SHORTEST_SHIFT, start > DAY / 2
    if shifts and late and start + length > DAY:
        table.warnings.append(
            f"The shift from {morning} is listed first, and is taken to start on its date. If it starts on "
            f"the evening before, give --day-start={evening}, and if not, --day-start 00:00."
        )
        return None
    twelve_hours = times.min() >= HOUR and times.max() < 13 * HOUR
    # Shifts may be listed by their names, and not in their order.
    if shifts or late or twelve_hours or before - after < day_count / 2:
        raise InputError(
            f"Its times go back to an earlier hour under the same date. If a date's day begins at {morning} "
            f"and runs past midnight, give --day-start {morning}; if on the evening before, "
            f"--day-start={evening}; and if the dates are the calendar's, --day-start 00:00. In a recipe "
            "that is `day_start`. A 12-hour clock needs am and pm."
        )
    return morning


def _as_written(across: Sequence[Stamps], series: Ints) -> pl.DataFrame:
    """Each time's `series`, `date`, `time` of day and `length`, in the order of reading within a series."""
    parts = []
    for whole in across:
        wall, times = whole.wall[:MOST_ROWS], _time_of_day(whole)[:MOST_ROWS]
        lengths = np.zeros_like(wall) if whole.length is None else whole.length[:MOST_ROWS]
        columns = {
            "series": series[:MOST_ROWS],
            "date": wall - lengths - times,
            "time": times,
            "length": lengths,
        }
        parts.append(pl.DataFrame(columns).with_row_index("row").filter(wall != NO_TIME))
    return pl.concat(parts).sort("series", "row", maintain_order=True)


def _steps(days: Ints, times: Ints, start: int) -> Ints:
    """From each time to the next under the same date, if the day begins at `start`."""
    return np.diff(times + DAY * _days_late(times, start))[np.diff(days) == 0]


def _time_of_day(stamps: Stamps) -> Ints:
    return stamps.wall % DAY if stamps.time_of_day is None else stamps.time_of_day


def _days_late(times: Ints, start: int) -> Ints:
    """How many days after its date each time of day is, where a date's day begins at `start`."""
    return np.where(times < start, 1, np.where(times > start + DAY - (start < 0), -1, 0))


def _read_start(text: str) -> int:
    hours, minutes = map(int, text.lstrip("-").split(":"))
    return (-1 if text[0] == "-" else 1) * (hours * 60 + minutes) * 60 * SECOND


def _written(time: int) -> str:
    return f"{time // HOUR:02}:{time // SECOND // 60 % 60:02}"
