"""What a time of day leaves open: how its number is meant, its half of the day and its zone."""

import numpy as np
import polars as pl

from softgauge_edge.errors import InputError
from softgauge_trainer.history.dates import DAY, NO_TIME, Stamps, read_dates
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
    if stamps.time_of_day is not None:
        stamps.time_of_day[:] = wall % DAY
