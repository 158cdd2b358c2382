"""What a time of day leaves open: how its number is meant, its half of the day, its zone and its date."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.dates import DAY, HOUR, NO_TIME, SECOND, Stamps, read_dates
from softgauge_trainer.history.numbers import as_numbers
from softgauge_trainer.history.table import Column, share_matching
from softgauge_trainer.history.vocabulary import ZONE

HALF_DAY = r"^(?:[ap]\.? ?m\.?|[上下]午)$"
_OFFSET = r"^(?:utc|gmt)?[-+]\d\d?:(?:00|30|45)$|^(?:utc|gmt)[-+]\d+$"


def written_out(times: pl.Series, scale: float) -> pl.Series:
    """Numbers of `scale` seconds as times of day. 6.30 is half past six, and 0.25 a quarter of a day.

    >>> [written_out(pl.Series(hours), 3600)[0] for hours in (["6.30"], ["6.5"], ["06.50"], ["0.25", "0.5"])]
    ['6:30:0', '6:30:0', '6:50:0', '6:0:0']
    """
    numbers, padded = as_numbers(times), share_matching(times, r"^0\d[.,]\d\d$") > 0
    hundredths = (numbers % 1 * 100).round(4)
    parts = hundredths.drop_nulls().to_numpy()
    parts = parts[parts > 0]
    if scale == 3600 and len(parts):
        if not padded and (numbers <= 1).all():
            scale = 86_400
        elif np.mean((parts < 60) & (parts % 1 == 0)) > 0.9 and (padded or (parts % 25).any()):
            return pl.select(
                pl.format("{}:{}:0", *(n.cast(int, strict=False) for n in (numbers, hundredths)))
            ).to_series()
    seconds = (numbers * scale).round().cast(pl.Int64, strict=False)
    return pl.select(pl.format("{}:{}:{}", seconds // 3600, seconds // 60 % 60, seconds % 60)).to_series()


def holds_zones(column: Column, cells: pl.Series) -> bool:
    few = 0 < cells.drop_nulls().n_unique() <= 3
    return few and (column.says(ZONE) or share_matching(cells, _OFFSET) > 0.9)


def read_endings(cells: pl.Series) -> Stamps:
    """Of twelve o'clock with each cell after it: midnight for am, and the offset of a zone."""
    text = cells.cast(pl.String).str.strip_chars().str.replace(r"^(\d)", "+$1").str.replace(r"\.0+$", "")
    text = text.str.replace(r"^[-+]\d{3}$", "unclear")  # -300 may be minutes, or three hours
    return read_dates("1970-01-01 12:00 " + text.fill_null(""), None)


def in_half_days(stamps: Stamps, halves: pl.Series) -> None:
    """Moves times on a 12-hour clock into their half of the day. One without a half is unreadable."""
    if stamps.length is not None:
        raise InputError("Its intervals have am and pm in a column of their own. Write them like 13:30.")
    wall, start = stamps.wall, read_endings(halves).wall
    known = (wall != NO_TIME) & (start != NO_TIME) & halves.is_not_null().to_numpy()
    wall[:] = np.where(known, wall - wall % DAY + start + wall % (DAY // 2), NO_TIME)


def days_late(times: Ints, start: int) -> Ints:
    """How many days after its date each time of day is, where a date's day begins at `start`."""
    return np.where(times < start, 1, np.where(times > start + DAY - (start < 0), -1, 0))


def read_day_start(text: str) -> int:
    hours, minutes = map(int, text.lstrip("-").split(":"))
    return (-1 if text[0] == "-" else 1) * (hours * 60 + minutes) * 60 * SECOND


def find_day_start(dates: Ints, times: Ints, names: Sequence[str]) -> str | None:
    """The time at which the dates change, if their rows run on past midnight and are in order only so."""
    steps = np.diff(times)[np.diff(dates) == 0]
    if dates[-1] <= dates[0] and np.sum(steps < 0) > np.sum(steps > 0):
        dates, times = dates[::-1], times[::-1]
    within = np.diff(dates) == 0

    def steps_back(start: int) -> int:
        return int(np.sum(np.diff(times + DAY * days_late(times, start))[within] < 0))

    firsts = times[np.append(True, ~within)]
    start = int(min(np.unique(np.quantile(firsts, np.linspace(0, 1, 9), method="nearest")), key=steps_back))
    before, after = steps_back(0), steps_back(start)
    if after >= before / 2 or before < min(2, len(firsts)):
        return None
    written = f"{start // HOUR:02}:{start // SECOND // 60 % 60:02}"
    twelve_hours = times.min() >= HOUR and times.max() < 13 * HOUR
    if twelve_hours or start > DAY / 2 or before - after < len(firsts) / 2:
        raise InputError(
            f"Column {names[-1]!r} goes back to an earlier hour under the same date. Declare in [[data]] "
            f'when a date\'s day begins: day_start = "{written}", or "00:00", or "-02:00" for 22:00 on the '
            "evening before. A 12-hour clock needs am and pm."
        )
    return written
