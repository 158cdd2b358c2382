"""What an OPC UA value means to a sensor.

asyncua hands over Bad and Uncertain values as ordinary numbers, and servers send NaN as Good.
"""

import math
from datetime import UTC, datetime, timedelta

from asyncua import ua

BAD = 0x8000_0000
UNCERTAIN = 0x4000_0000
"""A status code's severity is its top two bits. The rest can be set on a Good value too."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def number(variant: ua.Variant | None) -> float:
    """The value of a numeric or Boolean scalar. NaN for anything else."""
    value = variant.Value if variant else None
    return float(value) if isinstance(value, int | float) else math.nan


def status_of(value: ua.DataValue) -> int:
    return value.StatusCode.value if value.StatusCode is not None else 0


def reading(value: ua.DataValue) -> tuple[float, bool]:
    """The number, or NaN if it is Bad, missing or not finite; and whether it is Uncertain.

    >>> reading(ua.DataValue(ua.Variant(True))), reading(ua.DataValue(ua.Variant("3.5")))
    ((1.0, False), (nan, False))
    """
    found, status = number(value.Value), status_of(value)
    if status & BAD or not math.isfinite(found):
        return math.nan, False
    return found, bool(status & UNCERTAIN)


def status_name(status: int) -> str:
    """
    >>> status_name(0x80340480)
    'BadNodeIdUnknown'
    """
    return ua.StatusCode(status & 0xFFFF_0000).name


def instant(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def moment(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant // 1000)
