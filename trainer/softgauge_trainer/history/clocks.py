"""The columns that tell a row's time: finding them, and reading them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.dates import CLOCK, DATE, DAY, NO_TIME, SECOND, Stamps, read_dates, wall_of
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.source import DateOrder
from softgauge_trainer.history.table import Column, share_matching
from softgauge_trainer.history.vocabulary import CALENDAR, TIME, says

Kind = Literal["date", "clock", "calendar", "serial", "epoch", "elapsed"]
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
_COMPACT = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:[0-2]\d(?:[0-5]\d){1,2})?$"


class Clock(NamedTuple):
    """A date may have a second column, the time of day. `scale` is the seconds in one unit of a number."""

    kind: Kind
    columns: tuple[int, ...]
    scale: float = 1.0


def find_clocks(columns: Sequence[Column], sample: pl.DataFrame, wanted: str | None) -> list[Clock]:
    """From left to right. `sample` is the first rows, and `wanted` the user's choice of column."""
    names = [column.name for column in columns]
    chosen = next((index for index, name in enumerate(names) if wanted and fold(name) == fold(wanted)), None)
    if wanted and chosen is None:
        if wanted.lower() == "none":
            return []
        raise InputError(f"There is no column {wanted!r} for --time-column.{suggest(wanted, names)}")
    named = [index == chosen or says(TIME, name) for index, name in enumerate(names)]
    found = [_clock_of(i, columns[i], sample[:, i], named[i]) for i in range(len(columns))]
    dated = [clock for clock in found if clock and clock.kind in ("date", "serial", "epoch")]
    clocks = [_with_time_of_day(clock, columns, sample) for clock in dated]
    taken = {index for clock in clocks for index in clock.columns[1:]}
    clocks = [clock for clock in clocks if clock.columns[0] not in taken]
    undated = [clock for clock in found if clock and clock not in dated]
    if chosen is not None:
        clocks = [clock for clock in clocks + undated if chosen in clock.columns][:1]
    elif not clocks:
        clocks = _calendar(names) or [clock for clock in undated if clock.kind == "clock"] or undated[:1]
    if not clocks:
        _check_for_unread_times(names, sample, named, chosen)
    elif clocks[0].kind == "clock" and chosen is None:
        # Times of day beside dates that cannot be read would run on as if no day were missing.
        unread = {index: name for index, name in enumerate(names) if named[index] and not found[index]}
        _check_for_unread_times(list(unread.values()), sample[:, list(unread)], [True] * len(unread), None)
    return clocks


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _clock_of(index: int, column: Column, cells: pl.Series, named: bool) -> Clock | None:
    cells = cells.drop_nulls()
    if cells.dtype in (pl.Datetime, pl.Date):
        return Clock("date", (index,))

    plain = cells.dtype != pl.String or cells.cast(pl.Float64, strict=False).count() > len(cells) / 2
    if (plain and not (named or index == 0)) or not len(cells):
        return None
    numbers = _numbers(cells).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) <= len(cells) / 2:
        if share_matching(cells, DATE) >= 0.5:
            return Clock("date", (index,))
        return Clock("clock", (index,)) if share_matching(cells, CLOCK) >= 0.5 else None
    # A first column with another name holds times only if it rises, and by even steps.
    steps = np.diff(numbers)
    rising = index == 0 and len(steps) > 1 and bool((steps > 0).all())
    if not (
        named or (rising and (not column.name or np.mean(np.abs(steps / np.median(steps) - 1) < 1e-3) > 0.8))
    ):
        return None
    if share_matching(cells.cast(pl.String), _COMPACT) > 0.9:
        return Clock("date", (index,))
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest")
    for scale in (1, 1e-3, 1e-6, 1e-9):
        if 3e8 < middle * scale < 4.2e9:
            return Clock("epoch", (index,), scale)
    unit = (column.unit or column.name.rpartition("_")[2]).lower()
    if named and unit in _SECONDS_IN:
        return Clock("elapsed", (index,), _SECONDS_IN[unit])
    counter = bool((steps % 1 == 0).all()) and not any(word in column.name.lower() for word in ("dat", "日"))
    if low > 29_000 and high < 73_000 and not (counter and (not named or len(numbers) > 1000)):
        return Clock("serial", (index,), 86_400)
    return None


def has_time_of_day(clock: Clock, cells: pl.Series) -> bool:
    days = cells.head(5000).cast(pl.String).drop_nulls()
    timed = days.str.contains(r"\d:\d|[时点]|\d[ T]\d\d?[.h]\d\d|^\d{10}") & ~days.str.contains(_MIDNIGHT)
    return bool(
        clock.kind == "epoch" or timed.any() or (clock.kind == "serial" and (_numbers(days) % 1 > 0).any())
    )


def _with_time_of_day(clock: Clock, columns: Sequence[Column], sample: pl.DataFrame) -> Clock:
    index = clock.columns[0]
    if has_time_of_day(clock, sample[:, index]):
        return clock
    for other in sorted(range(len(columns)), key=lambda other: (abs(other - index), other < index))[1:7]:
        cells, name = sample[:, other].drop_nulls(), columns[other].name
        if share_matching(cells.cast(pl.String), CLOCK) >= 0.5:
            return Clock(clock.kind, (index, other), 0)
        if (says(TIME, name) or says(CALENDAR[3], name)) and len(
            numbers := _numbers(cells).drop_nulls().to_numpy()
        ):
            if numbers.min() >= 0 and numbers.max() <= 24:
                return Clock(
                    clock.kind,
                    (index, other),
                    3600 if (numbers % 1 == 0).all() or numbers.max() > 1 else 86_400,
                )
            if (numbers % 1 == 0).all() and numbers.max() <= 240_000:
                raise InputError(
                    f"Column {name!r} holds times of day such as {cells[-1]!r}. Write them like 13:30."
                )
    return clock


def _calendar(names: Sequence[str]) -> list[Clock]:
    """Year, month, day and so on, each in a column of its own."""
    parts = []
    for words in CALENDAR:
        if (index := next((index for index, name in enumerate(names) if says(words, name)), None)) is None:
            break
        parts.append(index)
    return [Clock("calendar", tuple(parts))] if len(parts) >= 3 else []


def _check_for_unread_times(
    names: Sequence[str], sample: pl.DataFrame, named: list[bool], chosen: int | None
) -> None:
    """A table whose times cannot be read must not pass for one without times."""
    for index, name in enumerate(names):
        cells = sample[:, index].drop_nulls()
        text = cells.dtype == pl.String and _numbers(cells).null_count() > len(cells) / 2
        if index == chosen or (text and (named[index] or share_matching(cells, r"\d:\d\d") > 0.5)):
            example = repr(cells[0]) if len(cells) else "nothing"
            raise InputError(
                f"Column {name or index + 1!r} holds {example}, which is not a date and time. "
                "Write times like 2024-01-31 13:30:00, or ignore them with --time-column none."
            )


def read_clock(clock: Clock, cells: Sequence[pl.Series], order: DateOrder | None, notes: list[str]) -> Stamps:
    first = cells[0]
    if clock.kind == "calendar":
        parts = [_numbers(part).cast(pl.Int64, strict=False).cast(pl.String) for part in cells[3:]]
        parts += [pl.repeat("0", len(first), eager=True)] * (3 - len(parts))
        text = pl.select(pl.format("{} {}:{}:{}", as_days(clock, cells[:3]), *parts)).to_series()
        return read_dates(text, "ymd", notes)
    if clock.kind == "clock":
        notes.append(
            "The times have no dates. They start on 1970-01-01, and a new day begins at each midnight."
        )
        wall, ahead, length = read_dates("1970-01-01 " + first.cast(pl.String), None, notes)
        known = wall != NO_TIME
        wall[known] = np.unwrap(wall[known] // 1000, period=DAY // 1000) * 1000
        return Stamps(wall, ahead, length)
    if len(cells) == 2:
        return read_dates(_date_and_time(clock, first, cells[1]), order, notes)
    if clock.kind != "date":
        return _counted(clock, _numbers(first).to_numpy(), notes)
    if first.dtype == pl.String or first.dtype.is_numeric():
        return read_dates(first.cast(pl.String), order, notes)
    zoned = getattr(first.dtype, "time_zone", None) is not None
    return Stamps(wall_of(first), np.full(len(first), 0.0 if zoned else np.nan))


def as_days(clock: Clock, cells: Sequence[pl.Series]) -> pl.Series:
    """Dates that have no time of day, as text. Null where blank."""
    days = cells[0]
    if clock.kind == "calendar":
        days = pl.select(
            pl.format("{}-{}-{}", *(_numbers(part).cast(pl.Int64, strict=False) for part in cells))
        ).to_series()
    elif clock.kind == "serial":
        days = (_numbers(days) - _SERIAL_OF_1970).cast(pl.Int32, strict=False).cast(pl.Date)
    days = days.cast(pl.String).str.replace(_MIDNIGHT, "").str.strip_chars()
    return days.set(days == "", None)


def _date_and_time(clock: Clock, days: pl.Series, times: pl.Series) -> pl.Series:
    """A date left blank is that of the row above, as under a merged cell."""
    days = as_days(clock, [days])
    if days.null_count() > len(days) / 3:
        days = days.forward_fill()
    if clock.scale:
        seconds = (_numbers(times) * clock.scale).round().cast(pl.Int64, strict=False)
        times = pl.select(
            pl.format("{}:{}:{}", seconds // 3600, seconds // 60 % 60, seconds % 60)
        ).to_series()
    return days + " " + times.cast(pl.String).str.strip_chars()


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
