"""From a plant's wall clock to UTC, through daylight-saving changes."""

import re
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.dates import (
    DATE,
    DAY,
    HOURS_AHEAD,
    NO_TIME,
    SECOND,
    Stamps,
    read_dates,
    wall_of,
)


def zone_named(text: str) -> str:
    """The IANA name of a zone, or of an offset in whole hours.

    >>> zone_named("asia/shanghai"), zone_named("UTC+8")
    ('Asia/Shanghai', 'Etc/GMT-8')
    """
    if offset := re.fullmatch(r"(?:utc|gmt)?(?:([-+](?:0?\d|1[0-2]))(?::?00)?)?|z", text.strip().lower()):
        return _fixed_zone(int(offset[1] or 0) * 3600)
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    if text.strip().lower() in known:
        return known[text.strip().lower()]
    cities = [name for name in known.values() if name.lower().endswith("/" + text.strip().lower())]
    hint = f" Did you mean {min(cities)!r}?" if cities else suggest(text, known.values())
    raise InputError(
        f"{text!r} is not a time zone.{hint} Give --timezone a name such as Asia/Shanghai, or UTC+8."
    )


def offset_in_header(header: str) -> float:
    """Seconds ahead of UTC, or NaN if the header of a time column does not say.

    >>> offset_in_header("time_utc"), offset_in_header("Time (GMT+05:30)"), offset_in_header("Time")
    (0.0, 19800.0, nan)
    """
    match = re.search(
        r"(?i)(?:(?<![a-z])|(?<=time)|(?<=stamp))(?:utc|gmt)(?![a-z]) ?(?:([-+])(\d\d?):?(\d\d)?)?", header
    )
    if match is None:
        return np.nan
    return (-1.0 if match[1] == "-" else 1.0) * (int(match[2] or 0) * 3600 + int(match[3] or 0) * 60)


def stated_offsets(headers: Sequence[str], titles: Sequence[str]) -> dict[str, float]:
    """The seconds ahead of UTC that the times' header, or a title without a date, speaks of."""
    stated = {}
    for text in (*headers, *(title for title in titles if not re.search(DATE, title))):
        ahead = offset_in_header(text)
        for word in re.findall(r"\b[A-Z]{3,4}\b", text) if np.isnan(ahead) else ():
            # In a title, EST or WEST may be anything, unless it speaks of times.
            if text in headers or re.search(r"(?i)time|zone|zeit", text):
                ahead = 3600 * HOURS_AHEAD.get(word.lower(), ahead / 3600)
        if not np.isnan(ahead):
            stated[text] = ahead
    return stated


def check_stated_zone(stated: dict[str, float], zone: str) -> None:
    """The zone that is given must be one that the file may mean."""
    offsets = {datetime(2024, month, 1, tzinfo=zoneinfo.ZoneInfo(zone)).utcoffset() for month in (1, 7)}
    for text, ahead in stated.items():
        if timedelta(seconds=ahead) not in offsets:
            raise InputError(
                f"It says {text[:60]!r}, and the zone is given as {zone}. Give --timezone the zone that its "
                "times are in, or give this file its own `timezone` in [[data]]."
            )


def read_instant(text: str, timezone: str | None) -> int:
    """
    >>> read_instant("1970-01-01 08:00:01", "UTC+8")
    1000000000
    """
    stamps = read_dates(pl.Series([text]), "ymd") if text[:4].isdigit() else None
    if stamps is None or stamps.wall[0] == NO_TIME:
        raise InputError(f"{text!r} is not a time. Write it like 2024-01-31 or 2024-01-31T13:30:00+08:00.")
    return int(to_utc(stamps, zone_named(timezone or "UTC"), None, [])[0][0])


def write_instant(instant: int, zone: str | None, with_offset: bool = False) -> str:
    """As short as it can be. Only the repeated hour of a clock change needs its offset.

    >>> write_instant(0, "Asia/Shanghai"), write_instant(1729992600 * 10**9, "Europe/Berlin")
    ('1970-01-01 08:00', '2024-10-27 02:30+01:00')
    """
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=instant // 1000)
    moment = moment.astimezone(zoneinfo.ZoneInfo(zone or "UTC"))
    if not with_offset and moment.utcoffset() == moment.replace(fold=1 - moment.fold).utcoffset():
        moment = moment.replace(tzinfo=None)
    return moment.isoformat(" ", "auto" if moment.second or moment.microsecond else "minutes")


def _fixed_zone(ahead: float) -> str:
    hours = ahead / 3600
    # The Etc zones count hours behind UTC, so their signs are reversed.
    return f"Etc/GMT{-int(hours):+d}" if hours and hours.is_integer() and -12 <= hours <= 14 else "UTC"


def to_utc(
    stamps: Stamps, zone: str | None, series: Ints | None, notes: list[str]
) -> tuple[Ints, str | None]:
    """The instants, and the zone to show them in. `series` tells apart the tags of a long table."""
    wall, ahead, length = stamps.wall, stamps.ahead, stamps.length
    readable = wall != NO_TIME
    stated, bare = readable & ~np.isnan(ahead), readable & np.isnan(ahead)
    times = np.where(stated, wall - np.nan_to_num(ahead).astype(np.int64) * SECOND, wall)
    if zone is not None:
        if bare.any():
            # An interval may end as the clocks change, so its last second is placed, if there was one.
            last = 0 if length is None else SECOND * (_placed(wall[bare] - SECOND, zone, "latest") != NO_TIME)
            placed = _localise(wall[bare] - last, zone, None if series is None else series[bare], notes)
            times[bare] = np.where(placed == NO_TIME, NO_TIME, placed + last)
        return times, zone
    if not stated.any():
        return times, None
    if bare.any():
        raise InputError(
            f"Some times have a zone, and others such as {_shown(wall[bare][0])} have none. "
            "Give the zone of those with --timezone."
        )
    return times, _fixed_zone(float(ahead[stated][0])) if np.ptp(ahead[stated]) == 0 else "UTC"


def _shown(wall: int) -> str:
    return str(np.datetime64(int(wall), "ns").astype("datetime64[s]")).replace("T", " ")


def _placed(wall: Ints, zone: str, ambiguous: Literal["earliest", "latest"]) -> Ints:
    clock = pl.Series(wall).cast(pl.Datetime("ns"))
    try:
        return wall_of(clock.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null"))
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"The time zone {zone!r} is not supported. Give --timezone a city's name."
        ) from error


def _localise(wall: Ints, zone: str, series: Ints | None, notes: list[str]) -> Ints:
    early, late = _placed(wall, zone, "earliest"), _placed(wall, zone, "latest")
    if len(skipped := wall[early == NO_TIME]):
        raise InputError(
            f"There was no {_shown(skipped[0])} in {zone}: the clocks went forward. If the recorder keeps "
            "standard time all year, give its offset, as in --timezone UTC+1."
        )
    twice = np.flatnonzero(early != late)
    if not len(twice):
        return early
    steps = np.diff(wall)
    if np.sum(steps < 0) > np.sum(steps > 0):
        twice = twice[::-1]  # the newest row comes first
    nights = wall[twice] // (7 * DAY) + (0 if series is None else series[twice] * 100_000)
    unplaced = 0
    for night in np.unique(nights):
        rows = twice[nights == night]
        steps = np.diff(wall[rows])
        back = np.flatnonzero(steps < 0)
        if not len(back) and len(rows) == 2 and steps[0] == 0:
            back = np.array([0])
        if len(back) == 1:
            early[rows[back[0] + 1 :]] = late[rows[back[0] + 1 :]]
        elif len(back) or len(rows) > 1 + np.count_nonzero(steps):
            early[rows], unplaced = NO_TIME, unplaced + len(rows)
    notes.append(
        f"Clocks went back after {_shown(wall[twice].min())}. The order of the rows tells the "
        "repeated hour's two passes apart; a single pass is taken as the first."
        + (f" {unplaced:,} rows are in no such order, and are dropped." if unplaced else "")
    )
    return early
