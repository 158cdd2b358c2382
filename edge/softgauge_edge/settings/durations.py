"""Durations as users write them. In code a duration is seconds, and an instant is UTC nanoseconds."""

import re
from datetime import UTC, datetime, timedelta

from softgauge_edge.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(d|h|min|s|ms)")


def parse_duration(text: str) -> float:
    """Seconds.

    >>> parse_duration("10min"), parse_duration("500ms")
    (600.0, 0.5)
    """
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a duration. Write it like 500ms, 30s, 10min, 2h or 1d.")
    return float(match[1]) * _MILLISECONDS[match[2]] / 1000


def format_duration(seconds: float) -> str:
    """The duration in the largest unit that divides it.

    >>> format_duration(7200), format_duration(90), format_duration(0)
    ('2h', '90s', '0s')
    """
    milliseconds = round(seconds * 1000)
    if milliseconds == 0:
        return "0s"
    unit = next(unit for unit, size in _MILLISECONDS.items() if milliseconds % size == 0)
    return f"{milliseconds // _MILLISECONDS[unit]}{unit}"


def to_ns(seconds: float) -> int:
    return round(seconds * 1e6) * 1000


def instant(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def moment(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant // 1000)


def iso(instant: int) -> str:
    """
    >>> iso(1_500_000_000)
    '1970-01-01T00:00:01.500Z'
    """
    return moment(instant).isoformat(timespec="milliseconds").replace("+00:00", "Z")
