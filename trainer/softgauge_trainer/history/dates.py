"""Dates and times as people spell them, read as wall-clock nanoseconds and an offset from UTC."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.source import DateOrder
from softgauge_trainer.history.table import spellings_of

SECOND, HOUR, DAY = 10**9, 3600 * 10**9, 86_400 * 10**9
NO_TIME = np.iinfo(np.int64).min

# How the months begin in English, French, German, Italian, Portuguese and Spanish.
_MONTHS = ["jan|ene|gen", "feb|fév|fev", "mar|mär|mrz", "apr|avr|abr", "may|mai|mag", "jun|juin|giu",
           "jul|juil|lug", "aug|aoû|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|déc|dic"]  # fmt: skip
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-zéû]*\.?"
_YEAR, _DAY = r"(?:\d{4}|\d\d)", r"\d\d?(?:st|nd|rd|th|\.)?"
_WEEKDAY = "mon|tue|wed|thu|fri|sat|sun"
DATES = [
    r"\d{4}[-/._]\d\d?[-/._]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    r"\d{2,4}\s*年\s*\d\d?\s*月\s*\d\d?",
    rf"(?:{_DAY}|\d{{4}})[-/ ](?:{_MONTH}|\d\d?月)[-/, ]+{_YEAR}",
    rf"\d\d?{_MONTH}(?:\d{{4}}|\d\d[ :]\d\d?)",
    rf"{_MONTH}[-/ ]+{_DAY}[-/, ]+{_YEAR}",
    r"(?:19|20)\d{6}[t _]\d{1,6}",
]
# What may follow a date is spelled out, since plant codes such as 10MAG10CP001 begin like one.
DATE = rf"(?i)(?:^|[\s,])(?:{'|'.join(DATES)})\.?(?:z?$|[日号时]|[\st_:,+-]+(?:\d|[上下星周]|{_WEEKDAY}))"
CLOCK = (
    r"(?i)^\s*(?:[上下]午)?\s*\d\d?"
    r"(?:[:：]\d\d(?:[:：]\d\d(?:[.,:]\d+)?)?|\.\d\d\.\d\d|[时点](?:\d\d?分?)?(?:\d\d?秒)?)"
    r"\s*(?:[ap]\.?m\.?)?\s*(?:z|utc|[-+~]\d\d?:?\d\d)?\s*$"
)
_AROUND_CLOCK = (
    r"^(?<before>|.*?\D)(?<hour>\d\d?):(?<minute>\d\d?)"
    r"(?::(?<second>\d\d?)(?:[.,:](?<fraction>\d+))?)?(?<after>.*)$"
)
_RESPELLINGS = [
    (r"^((?:19|20)\d{6})[t _]?(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4"),
    (r"^((?:19|20)\d{6})[t _]?(\d\d)(\d\d)", "$1 $2:$3"),
    (r"^((?:19|20)\d{6})[t _]?(\d\d)$", "$1 $2:00"),
    (r"(\d)[时点]$", "$1:00"),
    (r"(\d)[时点h](\d\d?)分?$", "$1:$2"),
    (r"(\d)[时点](\d\d?)分(\d\d?)秒?", "$1:$2:$3"),
    (r"^(\S{6,11})[ t_-]+(\d\d?)[.-](\d\d)[.-](\d\d)(\.\d+)?$", "$1 $2:$3:$4$5"),
    (r"^(\S{6,10}) (\d\d?)\.(\d\d)$", "$1 $2:$3"),
    (r"^(\S{6,10}) (\d\d?)( ?[ap]m)?$", "$1 $2:00$3"),
]
# Only abbreviations with one meaning: CST is China's as well as Chicago's, and so needs --timezone.
HOURS_AHEAD = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2,
    "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "cdt": -5,
    "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
}  # fmt: skip
_UNTIL = r"(?i)(:\d\d(?:\.\d+)?(?: ?[ap]m|z|[-+]\d\d:?\d\d)?)\s*(?:[~～–—至到]|to |- )\s*"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)?")
_POSITIONS: dict[DateOrder, tuple[int, int, int]] = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}


class Stamps(NamedTuple):
    """Wall-clock nanoseconds, NO_TIME where unreadable, and seconds ahead of UTC, NaN where not stated.

    An interval stands at its end, and has a `length` in nanoseconds. `order` is set where dates need one.
    `time_of_day` is that of a spelled time, or of an interval's start, as written: 24:00 is a whole day.
    """

    wall: Ints
    ahead: Floats
    length: Ints | None = None
    order: DateOrder | None = None
    time_of_day: Ints | None = None


class _Day(NamedTuple):
    """All of a stamp but its clock: days since 1970 under each order that gives a date."""

    readings: dict[DateOrder, int]
    fixed: bool = False
    ahead: float = np.nan
    afternoon: float = np.nan


def read_dates(text: pl.Series, order: DateOrder | None) -> Stamps:
    if stamps := _read_iso(text):
        return stamps
    # After a hyphen an interval's end looks like an offset, but zones have few, and not one for each start.
    hyphened = (
        text.head(2000)
        .str.extract_groups(r"(\d\d?:\d\d)[:0]*-(\d\d?:\d\d)[:0]*$")
        .struct.unnest()
        .drop_nulls()
    )
    starts, ends = (set(column) for column in hyphened)
    if len(ends) > 2 or (len(ends) == 2 == len(starts) and starts & ends):
        text = text.str.replace(r"(:\d\d)-(\d\d?:[\d:]+)$", "${1}~${2}")
    elif not text.head(50).str.contains(_UNTIL).any():
        return _read_spelled(text, order)
    first, last = text.str.replace(_UNTIL, "${1}\n").str.splitn("\n", 2).struct.unnest()
    undated = last.str.contains(CLOCK).fill_null(True)
    dated = last.zip_with(~undated, first)
    both = _read_spelled(pl.concat([first, dated]), order)
    (start, end), ahead = np.split(both.wall, 2), both.ahead[len(text) :]
    clock = _read_spelled("1970-01-01 " + last.zip_with(undated, dated.clear(len(text))), None).wall
    length = np.where(clock == NO_TIME, end - start, (clock - start - 1) % DAY + 1)
    # An interval that is written as up to 07:59 lasts until 08:00.
    length += SECOND * (length % (60 * SECOND) == 59 * SECOND)
    length += 60 * SECOND * (length % (1800 * SECOND) == 1740 * SECOND)
    sound = (start != NO_TIME) & (end != NO_TIME) & (length >= 0)
    assert both.time_of_day is not None
    wall = np.where(sound, start + length, NO_TIME)
    return Stamps(wall, ahead, length, both.order, both.time_of_day[: len(text)])


def _read_iso(text: pl.Series) -> Stamps | None:
    """The fast way, if all are written as the first is."""
    first = _ISO.fullmatch(text[0] or "")
    if first is None:
        return None
    form = f"%Y-%m-%d{first[1]}%H:%M:%S{'%.f' if first[2] else ''}"
    bare = text.str.strip_suffix(first[3]) if first[3] else text
    times = bare.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    if times.null_count() > text.null_count() or (first[3] and not text.str.ends_with(first[3]).all()):
        return None
    return Stamps(wall_of(times), np.full(len(text), 0.0 if first[3] else np.nan))


def wall_of(times: pl.Series) -> Ints:
    """Datetimes as nanoseconds. Years outside 1900 to 2200 are placeholders, and would overflow."""
    micro = times.dt.epoch("us").fill_null(NO_TIME).to_numpy()
    return np.where((micro > -2.209e15) & (micro < 7.258e15), micro * 1000, NO_TIME)


def _split_clock(text: pl.Series) -> pl.DataFrame:
    """The clock's fields, null without one, and `rest`: the text before and after it, parted by a bar."""
    text = text.str.normalize("NFKC").str.strip_chars(" \t\"'=#[]").str.to_lowercase()
    if not text.str.contains(":", literal=True).all():
        for pattern, replacement in _RESPELLINGS:
            text = text.str.replace(pattern, replacement)
    fields = text.str.extract_groups(_AROUND_CLOCK).struct.unnest()
    return fields.select(
        pl.col("hour", "minute", "second").cast(pl.Int64, strict=False),
        nanosecond=pl.col("fraction").str.pad_end(9, "0").str.head(9).cast(pl.Int64, strict=False),
        rest=pl.concat_str("before", "after", separator="|").fill_null(text + "|").fill_null("?|"),
    )


def _read_spelled(text: pl.Series, order: DateOrder | None) -> Stamps:
    fields = _split_clock(text)
    spellings, which = spellings_of(fields["rest"])
    days = [_read_day(spelling) for spelling in spellings]
    hour, minute, second, nanosecond = (fields[name].fill_null(0).to_numpy() for name in fields.columns[:4])
    afternoon = np.array([day.afternoon for day in days])[which]
    hour = np.where(np.isnan(afternoon) | (hour > 12), hour, hour % 12 + 12 * (afternoon == 1))
    clock = ((hour * 60 + minute) * 60 + second) * SECOND + nanosecond
    sound = (minute < 60) & (second <= 60) & (clock <= DAY)

    def wall(order: DateOrder) -> Ints:
        numbers = np.array([day.readings.get(order, np.nan) for day in days])[which]
        return np.where(
            sound & ~np.isnan(numbers), np.nan_to_num(numbers).astype(np.int64) * DAY + clock, NO_TIME
        )

    def example(day: _Day) -> str:
        return text[int(np.argmax(which == days.index(day)))].strip()

    ahead = np.array([day.ahead for day in days], float)[which]
    open_days = [day for day in days if day.readings and not day.fixed]
    if not open_days:
        return Stamps(wall("ymd"), ahead, time_of_day=clock)
    _check_half_converted(days, open_days)
    fitting = [
        fit for fit in ([order] if order else _POSITIONS) if all(fit in day.readings for day in open_days)
    ]
    if not fitting:
        misfits = [
            next(day for day in open_days if fit not in day.readings)
            for fit in ([order] if order else ("dmy", "mdy"))
        ]
        if order:
            raise InputError(f"{example(misfits[0])!r} is no date in the order {order}. Change --date-order.")
        raise InputError(
            f"{example(misfits[1])!r} has the day first and {example(misfits[0])!r} the month. "
            "Write all dates one way: --date-order cannot settle a mixture."
        )
    walls = {fit: wall(fit) for fit in fitting}
    dotted = all(re.match(r"\d+\.\d+\.\d{4}", spelling) for spelling in spellings.head(1))
    chosen = _settle(walls) or ("dmy" if dotted else None)
    if chosen is None:
        first = next(day for day in open_days if len({day.readings[fit] for fit in fitting}) > 1)
        options = " or ".join(f"--date-order {fit}" for fit in fitting)
        raise InputError(f"The order of day and month in {example(first)!r} is ambiguous. Give {options}.")
    return Stamps(walls[chosen], ahead, order=chosen, time_of_day=clock)


def _settle(walls: dict[DateOrder, Ints]) -> DateOrder | None:
    """The order under which rows run on through midnight, where they leap under every other."""
    orders = list(walls)
    if all(np.array_equal(walls[orders[0]], walls[order]) for order in orders[1:]):
        return orders[0]
    times = {order: np.sort(wall[wall != NO_TIME]) for order, wall in walls.items()}
    spans = {order: int(times[order][-1] - times[order][0]) for order in orders}
    # Mistaking the day for a two-digit year stretches the rows over many years.
    orders = [order for order in orders if spans[order] <= max(3 * min(spans.values()), 360 * DAY)]
    crossings = {}
    for order in orders:
        crossings[order] = int(
            np.sum((np.diff(times[order] // DAY) > 0) & (np.diff(times[order]) < DAY * 0.75))
        )
    best, *others = sorted(orders, key=lambda order: -crossings[order])
    return best if all(crossings[best] > 2 * crossings[order] for order in others) else None


def _check_half_converted(days: list[_Day], open_days: list[_Day]) -> None:
    """A foreign spreadsheet turns 03/04 into a date, the wrong way round, and leaves 13/04 as text."""
    converted = [_date_of(day.readings["ymd"]) for day in days if day.fixed and day.readings]
    left = all(("dmy" in day.readings) != ("mdy" in day.readings) for day in open_days)
    months = {_date_of(day).month for each in open_days for day in each.readings.values()}
    scattered = len({day.month for day in converted}) > 2
    turned = bool(converted) and all(day.day in months and day.month not in months for day in converted)
    if left and all(day.day <= 12 for day in converted) and (scattered or turned):
        raise InputError(
            "Dates up to the 12th are written one way and later ones another, as when a spreadsheet "
            "has swapped day and month in some of them. Export it again, with dates like 2024-01-31."
        )


def _date_of(day: int) -> date:
    return date.fromordinal(day + date(1970, 1, 1).toordinal())


def _read_day(spelling: str) -> _Day:
    before, _, after = spelling.rpartition("|")
    ahead = afternoon = np.nan
    if offset := re.search(
        r"(?:utc|gmt)?\s?(?<!\d)([-+−])(\d\d?)(?::?(\d\d))?(?![\d/.-])(?:\s*[(\[].*)?", after
    ):
        ahead = (1 if offset[1] == "+" else -1) * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60)
        after = after.replace(offset[0], " ")
    text = re.sub(r"(?:星期|周)[一二三四五六日天]|(?<=\d)(?:st|nd|rd|th|t)\b", " ", f"{before} {after}")
    text = re.sub(r"\b((?:19|20)\d\d)(\d\d)(\d\d)\b", r"\1-\2-\3", re.sub(r"\b([ap])\. ?m\.?", r"\1m", text))
    numbers, named = [], None
    for token in re.findall(r"[0-9]+|[上下中]午|[^\W\d_]+", text):
        month = next((number for number, names in enumerate(_MONTHS, 1) if re.match(names, token)), None)
        if token.isascii() and token.isdigit():
            numbers.append(token)
        elif month and named is None:
            named = len(numbers)
            numbers.append(str(month))
        elif token in ("am", "pm", "上午", "下午", "中午"):
            afternoon = float(token not in ("am", "上午"))
        elif token in HOURS_AHEAD:
            ahead = HOURS_AHEAD[token] * 3600 if np.isnan(ahead) else ahead
        elif not re.fullmatch(rf"[年月日号秒]|de|uhr|cst|ist|bst|(?:{_WEEKDAY})[a-z]*", token):
            return _Day({})
    if len(numbers) != 3 or max(map(len, numbers)) > 4 or abs(ahead) > 15 * 3600:
        return _Day({})
    if "月" in text and "年" not in text:
        named = 1
    fixed: DateOrder | None = "ymd" if len(numbers[0]) == 4 or "年" in text else None
    fixed = fixed or (None if named is None else "mdy" if named == 0 else "dmy")
    readings = {order: _day_number(numbers, fixed or order) for order in _POSITIONS}
    return _Day(
        {order: day for order, day in readings.items() if day is not None}, bool(fixed), ahead, afternoon
    )


def _day_number(numbers: list[str], order: DateOrder) -> int | None:
    year, month, day = (int(numbers[position]) for position in _POSITIONS[order])
    digits = len(numbers[_POSITIONS[order][0]])
    if digits == 2:
        year += 2000 if year < 69 else 1900
    try:
        return (date(year, month, day) - _date_of(0)).days if 1900 <= year < 2200 else None
    except ValueError:
        return None
