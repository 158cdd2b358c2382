"""The columns that tell a row's time: finding them, and reading them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.history.dates import (
    CLOCK,
    DATE,
    DATES,
    DAY,
    NO_TIME,
    SECOND,
    Stamps,
    read_dates,
    wall_of,
)
from softgauge_trainer.history.daytime import (
    HALF_DAY,
    holds_zones,
    in_half_days,
    read_endings,
    written_out,
)
from softgauge_trainer.history.numbers import as_numbers
from softgauge_trainer.history.source import DateOrder, Source
from softgauge_trainer.history.table import Column, Table, share_matching
from softgauge_trainer.history.vocabulary import (
    CALENDAR,
    DAY_OF_YEAR,
    END,
    EQUIPMENT,
    START,
    TAG,
    TIME,
    ZONE,
    says,
)
from softgauge_trainer.history.zones import offset_in_header

DATE_AND_MORE = rf"(?i)^\s*((?:{'|'.join(DATES)}))[\s,日]+(\S.*)$"
Kind = Literal["date", "clock", "calendar", "serial", "epoch", "elapsed"]
MOST_MERGED = 12
FIRST_SERIAL, LAST_SERIAL = 29_000, 73_000
_SERIAL_OF_1970 = 25_569
_SECONDS_IN = {
    "ms": 0.001,
    "s": 1,
    "sec": 1,
    "秒": 1,
    "min": 60,
    "分钟": 60,
    "h": 3600,
    "hr": 3600,
    "小时": 3600,
}
_MIDNIGHT = r"[ T]0?0:00(?::00(?:\.0*)?)?$"
_COMPACT = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:[0-2]\d(?:[0-5]\d){0,2})?$"
_DD, _MM, _YYYY = r"(0[1-9]|[12]\d|3[01])", "(0[1-9]|1[0-2])", r"((?:19|20)\d\d)"
_PACKED = [
    rf"^{date}(?:([01]\d|2[0-4])([0-5]\d)([0-5]\d)?)?$"
    for year in (_YYYY, r"(\d\d)")
    for date in (_DD + _MM + year, _MM + _DD + year, year + _MM + _DD)
]
LATEST_EPOCH, FEWEST_PACKED = 2.2e9, 20


class Clock(NamedTuple):
    """`scale` is the seconds in one unit of a number. An interval may have a column for its `end`.

    A date's time of day is in the column `beside` it, or is the same `hours` on every row. Further columns
    may have its `half` of the day, am or pm, and its `zone`.
    """

    kind: Kind
    columns: tuple[int, ...]
    scale: float = 1.0
    beside: int | None = None
    end: int | None = None
    hours: str = ""
    half: int | None = None
    zone: int | None = None
    packed: str = ""
    """The pattern of dates that are written as one number."""

    @property
    def used(self) -> tuple[int, ...]:
        return tuple(index for index in (*self.columns, self.beside, self.end) if index is not None)

    @property
    def with_endings(self) -> tuple[int, ...]:
        return (*self.used, *(index for index in (self.half, self.zone) if index is not None))


def find_clocks(table: Table, sample: pl.DataFrame, source: Source) -> list[Clock]:
    """From left to right. `sample` is the first rows."""
    wanted: str | Sequence[str] | None = source.time_column
    columns, alone = table.columns, isinstance(wanted, str)
    if isinstance(wanted, str):
        wanted = (
            [] if wanted.lower() == "none" and wanted not in table.names(range(len(columns))) else [wanted]
        )
    if wanted is not None and not wanted:
        return []
    chosen = table.indices(wanted or (), "time_column")
    among = sorted(chosen) if chosen and not alone else range(len(columns))
    named = [
        i
        for i in among
        if i in chosen or any(says(TIME, t) for t in (columns[i].header, *columns[i].aliases))
    ]
    found = [clock for i in among if (clock := clock_of(i, columns[i], sample[:300, i], i in named))]
    dated = [clock for clock in found if clock.kind in ("date", "serial", "epoch")]
    clocks = [_with_time_of_day(clock, columns, sample, among, named) for clock in dated]
    clocks = [clock for clock in clocks if all(clock.columns[0] != other.beside for other in clocks)]
    undated = [clock for clock in found if clock not in dated]
    if alone:
        clocks = [clock for clock in clocks + undated if chosen[0] in clock.used][:1]
    elif not clocks:
        clocks = [clock for clock in undated if clock.kind == "clock"] or undated[:1]
        clocks = _calendar(columns, chosen if not clocks else []) or clocks
    # A table whose times cannot be read must not pass for one without times, or one without dates.
    if not clocks or (clocks[0].kind == "clock" and not chosen):
        for index in among:
            cells = sample[:300, index].drop_nulls()
            text = cells.dtype == pl.String and as_numbers(cells).null_count() > len(cells) / 2
            timely = index in chosen or (text and (index in named or share_matching(cells, r"\d:\d\d") > 0.5))
            if timely and not any(index in clock.used for clock in clocks):
                odd = cells.filter(~cells.cast(pl.String).str.contains(DATE))
                example = repr([*odd, *cells][0]) if len(cells) else "nothing"
                raise InputError(
                    f"Column {columns[index].name!r} holds {example}, which is not a date and time. "
                    "Write times like 2024-01-31 13:30:00, or ignore them with --time-column none."
                )
    clocks = _as_interval(clocks, columns, sample, among, len(chosen) > 1) or clocks
    heads = {
        i: sample[:300, i]
        for i in among
        if any(abs(i - j) < 7 for clock in clocks for j in clock.used) or columns[i].says(ZONE)
    }
    for index in table.indices(source.skip_columns or (), "skip_columns"):
        heads.pop(index, None)
    halves = [i for i, cells in heads.items() if share_matching(cells, HALF_DAY) > 0.9]
    zones = [i for i, cells in heads.items() if holds_zones(columns[i], cells)]
    for index in [i for i in zones if np.isnan(read_endings(heads[i].drop_nulls()).ahead).any()]:
        zones.remove(index)
        if not source.timezone and any(_lacks_zone(clock, table, sample) for clock in clocks):
            raise InputError(
                f"Column {columns[index].name!r} gives the times' zone as {heads[index].drop_nulls()[0]!r}, "
                "which is no offset such as +08:00. Give the zone with --timezone."
            )
    return [_with_endings(clock, table, sample, halves, zones) for clock in clocks]


def _with_endings(
    clock: Clock, table: Table, sample: pl.DataFrame, halves: list[int], zones: list[int]
) -> Clock:
    """With the nearest column of am and pm if it has a 12-hour clock, and of zones if it names none."""
    last = clock.used[-1]
    hours = sample[:, clock.columns[3] if clock.columns[3:] else last]
    timed = (
        clock.beside is not None
        or clock.kind == "clock"
        or clock.columns[3:]
        or has_time_of_day(clock, hours)
    )
    if not timed:
        return clock
    if halves and not share_matching(hours, r"(?:^|[ t])(?:1[3-9]|2\d)(?::|(?:[.,]\d+)?$)|[ap]\.? ?m\.?$|午"):
        clock = clock._replace(half=min(halves, key=lambda index: abs(index - last - 0.5)))
    if zones and _lacks_zone(clock, table, sample):
        clock = clock._replace(zone=min(zones, key=lambda index: abs(index - last - 0.5)))
    return clock


def _lacks_zone(clock: Clock, table: Table, sample: pl.DataFrame) -> bool:
    in_header = not np.isnan(offset_in_header(" ".join(table.names(clock.used))))
    return not (in_header or clock.kind in ("epoch", "elapsed") or is_zoned(sample[:, clock.used[-1]]))


def is_zoned(cells: pl.Series) -> bool:
    return cells.head(20).cast(pl.String).str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?\d\d)$").any()


def _as_interval(
    clocks: list[Clock], columns: Sequence[Column], sample: pl.DataFrame, among: Sequence[int], declared: bool
) -> list[Clock]:
    """A table's only two times, if they are so named or declared, or each row starts where the last ends."""
    starts = {clock.used[-1]: clock for clock in clocks if clock.kind == "date"}
    after = [i + 1 for i in starts if i + 1 in among and share_matching(sample[:300, i + 1], CLOCK) > 0.5]
    if len(both := sorted({*starts, *after})) != 2:
        return []
    for first, last in (both, both[::-1]):
        if columns[first].says(START) and columns[last].says(END) and first in starts:
            return [starts[first]._replace(end=last)]
    first, last = both
    begins, ends = sample[:, both].cast(pl.String).drop_nulls().unique(maintain_order=True)
    chained = (begins[1:] == ends[:-1]).sum() > 0.6 * max(len(begins) - 1, 2)
    # An hourly table may have its times in two zones, an hour apart.
    other = any(columns[i].says(TIME) or re.search("(?i)utc|gmt", columns[i].header) for i in both)
    return (
        [starts[first]._replace(end=last)]
        if (chained and not other) or (declared and last == first + 1)
        else []
    )


def clock_of(index: int, column: Column, cells: pl.Series, named: bool) -> Clock | None:
    cells = cells.drop_nulls()
    if cells.dtype in (pl.Datetime, pl.Date):
        return Clock("date", (index,))

    plain = cells.dtype != pl.String or cells.cast(pl.Float64, strict=False).count() > len(cells) / 2
    if (plain and not (named or index == 0)) or not len(cells):
        return None
    numbers = as_numbers(cells).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) <= len(cells) / 2:
        if share_matching(cells, f"{DATE}|{DATE_AND_MORE}") >= 0.5:
            return Clock("date", (index,))
        return Clock("clock", (index,)) if share_matching(cells, CLOCK) >= 0.5 else None
    # A first column with another name holds times only if it rises, and by even steps.
    steps = np.diff(numbers)
    rising = index == 0 and len(steps) > 1 and bool((steps > 0).all())
    if not (
        named
        or (rising and (not column.header or np.mean(np.abs(steps / np.median(steps) - 1) < 1e-3) > 0.8))
    ):
        return None
    if share_matching(cells.cast(pl.String), _COMPACT) > 0.9:
        return Clock("date", (index,))
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest")
    dated = any(word in column.header.lower() for word in ("dat", "日"))
    # Unix times soon break a clock's pattern, and never leap from 59 to 00.
    leap = len(set(numbers)) >= FEWEST_PACKED and steps.max() > steps.min()
    if numbers.max() > LAST_SERIAL and (dated if middle < 1e8 else leap or LATEST_EPOCH < middle < 1e10):
        for form in _PACKED:
            if _unpacked(cells, form).null_count() == 0:
                return Clock("date", (index,), packed=form)
    for scale in (1, 1e-3, 1e-6, 1e-9):
        if 3e8 < middle * scale < 4.2e9:
            return Clock("epoch", (index,), scale)
    unit = (column.unit or column.header.rpartition("_")[2]).lower()
    if named and unit in _SECONDS_IN:
        return Clock("elapsed", (index,), _SECONDS_IN[unit])
    counter = bool((steps % 1 == 0).all()) and not dated
    if low > FIRST_SERIAL and high < LAST_SERIAL and not (counter and (not named or len(numbers) > 1000)):
        return Clock("serial", (index,), 86_400)
    return None


def _unpacked(cells: pl.Series, form: str) -> pl.Series:
    """130324 as 13/03/24, whose order is then settled as any date's. A number has lost its leading zero."""
    digits = as_numbers(cells).cast(pl.Int64, strict=False).cast(pl.String)
    digits = digits.zip_with(digits.str.len_chars() % 2 == 0, "0" + digits)
    spelled = digits.str.replace(form, "${1}/${2}/${3} ${4}:${5}:${6}").str.strip_chars_end(" :")
    return spelled.set(spelled == digits, None)


def has_time_of_day(clock: Clock, cells: pl.Series) -> bool:
    days = cells.head(5000).cast(pl.String).drop_nulls()
    timed = days.str.contains(r"\d:\d|[时点]|\d[ T]\d\d?[.h]\d\d|^\d{10}") & ~days.str.contains(_MIDNIGHT)
    return bool(
        clock.kind == "epoch" or timed.any() or (clock.kind == "serial" and (as_numbers(days) % 1 > 0).any())
    )


def _with_time_of_day(
    clock: Clock, columns: Sequence[Column], sample: pl.DataFrame, among: Sequence[int], named: Sequence[int]
) -> Clock:
    index = clock.columns[0]
    if has_time_of_day(clock, sample[:, index]):
        return clock
    for other in sorted(among, key=lambda other: (abs(other - index), other < index))[1:7]:
        cells = sample[:300, other].drop_nulls()
        if share_matching(cells, CLOCK) >= 0.5:
            return clock._replace(beside=other, scale=0)
        numbers = as_numbers(cells).drop_nulls().to_numpy()
        if (periods := _periods_of_day(sample[:, index], sample[:, other])) and not columns[other].says(
            TAG, EQUIPMENT
        ):
            return clock._replace(beside=other, scale=86_400 / periods)
        if len(numbers) and (other in named or columns[other].says(CALENDAR[3])):
            whole = (numbers % 1 == 0).all()
            if numbers.min() >= 0 and numbers.max() <= 24:
                return clock._replace(beside=other, scale=3600)
            if whole and numbers.max() <= 240_000 and columns[other].says(TIME, CALENDAR[3]):
                raise InputError(
                    f"Column {columns[other].name!r} holds times of day such as {cells[-1]!r}. "
                    "Write them like 13:30."
                )
    return clock


def _periods_of_day(days: pl.Series, cells: pl.Series) -> int:
    """How many, if the cells number the hours, half-hours or quarters of each day. Else 0."""
    numbers = as_numbers(cells).drop_nulls().unique().sort().to_numpy()
    tiling = len(numbers) in (24, 48, 96) and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return len(numbers) if tiling and len(days) > 12 * days.n_unique() else 0


def _calendar(columns: Sequence[Column], chosen: Sequence[int]) -> list[Clock]:
    """Year, month, day and so on, each in a column of its own: so named, or declared in that order."""
    parts = []
    ordinal = any(column.says(DAY_OF_YEAR) for column in columns) and not any(
        column.says(CALENDAR[1]) for column in columns
    )
    # The day of the year stands for both the month and the day.
    for words in [CALENDAR[0], DAY_OF_YEAR, DAY_OF_YEAR, *CALENDAR[3:]] if ordinal else CALENDAR:
        if (index := next((i for i, column in enumerate(columns) if column.says(words)), None)) is None:
            break
        parts.append(index)
    parts = parts if len(parts) >= 3 else list(chosen[:6])
    return [Clock("calendar", tuple(parts))] if len(parts) >= 3 else []


def read_clock(clock: Clock, written: Mapping[int, pl.Series], table: Table, source: Source) -> Stamps:
    day = None
    if clock.kind == "clock":
        named = re.fullmatch(
            "|".join(DATES), table.found.get("sheet", "").strip().rstrip("日"), re.IGNORECASE
        )
        day = named[0] if named else "1970-01-01"
        table.notes.append(
            f"The times have no dates. They start on {day}, and a new day begins at each midnight."
        )
    stamps = _read_cells(clock, written, day, source.date_order, table.notes)
    if clock.half is not None:
        in_half_days(stamps, written[clock.half])
    if clock.zone is not None:
        stamps.ahead[:] = read_endings(written[clock.zone]).ahead
    known = stamps.wall != NO_TIME
    if day:
        stamps.wall[known] = np.unwrap(stamps.wall[known] // 1000, period=DAY // 1000) * 1000
    return stamps


def _read_cells(
    clock: Clock, written: Mapping[int, pl.Series], day: str | None, order: DateOrder | None, notes: list[str]
) -> Stamps:
    text = _first_cells(clock, written)
    if text.null_count() > len(text) / 3:  # a merged cell, over the rows of one time
        text = text.fill_null(strategy="forward", limit=MOST_MERGED)
    if day:
        return read_dates(f"{day} " + text.cast(pl.String), order)
    if clock.hours or clock.beside is not None:
        text = (
            as_days(clock, written)
            + " "
            + (clock.hours or _time_of_day(clock, written[clock.used[len(clock.columns)]]))
        )
    elif clock.kind == "calendar":
        parts = [as_numbers(written[i]).cast(pl.Int64, strict=False) for i in clock.columns[3:]]
        parts += [pl.zeros(len(text), pl.Int64, eager=True)] * (3 - len(parts))
        text = pl.select(pl.format("{} {}:{}:{}", as_days(clock, written), *parts)).to_series()
    elif clock.kind != "date":
        return _counted(clock, as_numbers(text).to_numpy(), notes)
    elif text.dtype.is_temporal() and clock.end is None:
        zoned = getattr(text.dtype, "time_zone", None) is not None
        return Stamps(wall_of(text), np.full(len(text), 0.0 if zoned else np.nan))
    text = text.cast(pl.String)
    if clock.end is not None:
        text = text + "~" + written[clock.end].cast(pl.String)
    return read_dates(text, order)


def as_days(clock: Clock, written: Mapping[int, pl.Series]) -> pl.Series:
    """Dates that have no time of day, as text. Where many are blank, they are under merged cells."""
    days = _first_cells(clock, written)
    if clock.kind == "calendar":
        year, month, day = (as_numbers(written[i]).cast(pl.Int64, strict=False) for i in clock.columns[:3])
        if clock.columns[1] == clock.columns[2]:
            days = pl.select(pl.format("{}-{}", year, day).str.to_date("%Y-%j", strict=False)).to_series()
        else:
            days = pl.select(pl.format("{}-{}-{}", year, month, day)).to_series()
    elif clock.kind == "serial":
        days = (as_numbers(days) - _SERIAL_OF_1970).cast(pl.Int32, strict=False).cast(pl.Date)
    days = days.cast(pl.String).str.replace(_MIDNIGHT, "").str.strip_chars()
    days = days.set(days == "", None)
    return days.forward_fill() if days.null_count() > len(days) / 3 else days


def _first_cells(clock: Clock, written: Mapping[int, pl.Series]) -> pl.Series:
    cells = written[clock.columns[0]]
    return _unpacked(cells, clock.packed) if clock.packed else cells


def _time_of_day(clock: Clock, times: pl.Series) -> pl.Series:
    return written_out(times, clock.scale) if clock.scale else times.cast(pl.String).str.strip_chars()


def _counted(clock: Clock, numbers: Floats, notes: list[str]) -> Stamps:
    seconds = (numbers - (_SERIAL_OF_1970 if clock.kind == "serial" else 0)) * clock.scale
    known = np.abs(seconds) < 7.2e9
    steps = np.abs(np.diff(seconds[known]))
    # A serial with five decimals is up to 0.43 s away from the second that it stands for.
    coarse = clock.kind == "serial" and (not steps.any() or np.median(steps[steps > 0]) > 0.8)
    grain = SECOND if coarse else SECOND // 1000
    wall = np.round(np.where(known, seconds, 0) * (SECOND // grain)).astype(np.int64) * grain
    meaning = {
        "serial": "spreadsheet serial dates",
        "epoch": "Unix times, in UTC",
        "elapsed": "time since the start",
    }
    notes.append(f"The times are numbers, read as {meaning[clock.kind]}.")
    return Stamps(
        np.where(known, wall, NO_TIME), np.full(len(wall), 0.0 if clock.kind == "epoch" else np.nan)
    )
