"""Numbers as the report writes them."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from softgauge_trainer.history.names import split_unit

if TYPE_CHECKING:
    from softgauge_trainer.training.effects import Reversal

ABSENT = "–"
_SPANS = {"d": 2 * 86400, "h": 2 * 3600, "min": 120, "s": 0}
_SECONDS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


def number(value: float | None, digits: int = 3) -> str:
    """To `digits` significant figures, with all of a whole number's."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if not value:
        return "0"
    size = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(digits - 1 - size, 0)}f}" if -6 < size < 10 else f"{value:.{digits}g}"


def amount(value: float | None, unit: str) -> str:
    return f"{number(value)} {unit}".strip()


def mean_error(bias: float | None, rmse: float | None) -> str:
    """Least squares leaves a mean error of rounding alone."""
    return number(0 if bias and rmse and abs(bias) < 1e-4 * rmse else bias, 2)


def unit_beside(name: str, unit: str) -> str:
    """Nothing, if the name ends in its unit."""
    return "" if split_unit(name)[1] == unit else unit


def percent(share: float | None) -> str:
    """Rounded down, so that a share just short of a limit never seems to reach it."""
    if share is None or not math.isfinite(share):
        return ABSENT
    if 0 < share < 0.001:
        return "<0.1 %"
    return f"{math.floor(round(1000 * share, 6)) / 10:g} %"


def time_unit(seconds: float) -> tuple[str, int]:
    """The unit that suits a span this long, and its seconds."""
    unit = next(unit for unit, least in _SPANS.items() if seconds >= least)
    return unit, _SECONDS[unit]


def span(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 600 and seconds % 60 else time_unit(seconds)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def reversal_words(reversal: "Reversal") -> str:
    if reversal.at is None:
        raising, lowering = percent(reversal.raising), percent(reversal.lowering)
        return f"raises it at {raising} of operating points, and lowers it at {lowering}"
    first, then = ("raises", "lowers") if reversal.raises_below else ("lowers", "raises")
    return f"{first} it below about {number(reversal.at, 4)}, and {then} it above"


def zone_name(zone: str) -> str:
    """The Etc zones count hours behind UTC, which nobody expects."""
    return re.sub(r"^Etc/GMT([-+]\d+)$", lambda found: f"UTC{-int(found[1]):+d}", zone)
