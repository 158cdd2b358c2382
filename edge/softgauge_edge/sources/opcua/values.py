"""What an OPC UA value means to a sensor.

asyncua hands over Bad and Uncertain values as ordinary numbers, and servers send NaN as Good.
"""

import math

from asyncua import ua

from softgauge_edge.sources.source import NodeValue
from softgauge_edge.sources.tags import BAD, UNCERTAIN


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


def as_reading(value: ua.DataValue) -> NodeValue:
    status = status_of(value)
    return NodeValue(value.Value.Value if value.Value else None, not status >> 30, status_name(status))
