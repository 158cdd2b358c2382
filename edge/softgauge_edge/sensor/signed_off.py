"""The error that a sensor was signed off with, against which reports and the gateway judge its ageing."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from softgauge_edge.sensor.spec import NORMAL_90, Sensor

Figures = Mapping[str, float | None]

AGED = 1.5
"""A sensor has aged when its error is this many times what it was."""
LEANING = 2.0
"""The same for its error before correction. A correction is there to take up some ageing."""
SPANS = {"day": 86400, "week": 7 * 86400, "month": 30 * 86400}
"""The latest times over which it is judged."""
LASTING = 3 * 86400
"""Over less running time than this, only the square of a limit counts, since plants have odd days."""
FEWEST = 5
"""Independent references."""
READINGS_AS_ONE = 30
"""An analyser's neighbouring readings err alike."""
FAILED_INSIDE = 0.7
"""A 90 % interval has failed when it holds less than this share."""
_HEAVIEST_TAILS = 3.0
"""An RMSE beyond this many median errors, twice that of normal ones, comes of faulty measurements.
Without the worst tenth of the errors, it is half that."""
_MEDIAN_SHARES = {"test_rmse": 0.6745, "test_mae": 0.8453, "half_width": 0.41}
"""Of normal errors."""
_LOG_MEDIAN_DEVIATION = 1.166
"""The standard error of the logarithm of their median size, times the root of their number."""
_ONE_SIDED_95 = 1.645


class Growth(NamedTuple):
    """An error that has grown past its limit."""

    corrected: bool
    """False for the model's own error, before correction."""
    rmse: float
    times: float
    certain: bool
    """By more than chance."""
    grave: bool
    """It has lasted and breaks the tolerance, or else is past the square of the limit."""

    @property
    def aged(self) -> bool:
        return self.certain and self.grave

    def __str__(self) -> str:
        error = "its error" if self.corrected else "its error before correction"
        return f"{error} was {self.rmse:.3g}, or {self.times:.1f} times what it was signed off with"


def growth(
    figures: Figures, corrected: bool, rmse: float | None, errors: Sequence[float], count: int, seconds: float
) -> Growth | None:
    """The one rule of ageing, for `count` independent references in `seconds` of running.

    `errors` are those that make up `rmse`, or none where only their sum is kept.
    """
    before, after = _usual_rmses(figures, _HEAVIEST_TAILS / 2 if errors else _HEAVIEST_TAILS)
    usual, limit = (after, AGED) if corrected else (before, LEANING)
    if not (rmse and usual) or count < FEWEST:
        return None
    typical, nine_in_ten = rmse, NORMAL_90 * rmse
    # One mistyped result must not decide, so the worst tenth, and at least one, are set aside.
    if kept := sorted(map(abs, errors))[: -math.ceil(len(errors) / 10)]:
        typical, nine_in_ten = math.sqrt(sum(size**2 for size in kept) / len(kept)), kept[-1]
    if (ratio := typical / usual) <= limit:
        return None
    harmful = seconds >= LASTING and nine_in_ten > (figures.get("tolerance") or 0)
    certain = not _could_be_chance(ratio, count, figures)
    return Growth(corrected, rmse, rmse / usual, certain, harmful or ratio > limit**2)


def figures_of(spec: Sensor) -> Figures:
    """With its tolerance, and its interval, which bounds the usual error of a test that had faults."""
    if not spec.figures:
        return {}
    return spec.figures | {"half_width": spec.half_width, "tolerance": spec.recipe.get("tolerance")}


def median_error(figures: Figures) -> float | None:
    """In the test at training. Where the file lacks it, the least that its other figures imply."""
    implied = (share * own for name, share in _MEDIAN_SHARES.items() if (own := figures.get(name)))
    return figures.get("test_median") or min(implied, default=None)


def _usual_rmses(figures: Figures, tails: float) -> tuple[float | None, float | None]:
    """In the test at training, before and after correction, without what faulty measurements added."""
    tested, median = figures.get("test_rmse"), median_error(figures)
    if not (tested and median):
        return None, None
    usual, unaided = min(tested, tails * median), figures.get("unaided_rmse") or tested
    return math.sqrt(usual**2 + max(unaided**2 - tested**2, 0)), usual


def _could_be_chance(ratio: float, count: int, figures: Figures) -> bool:
    """Whether `count` errors that are `ratio` times those of the test may be no larger in truth."""
    tested = figures.get("test_rows") or math.inf
    return math.log(ratio) < _ONE_SIDED_95 * _LOG_MEDIAN_DEVIATION * math.sqrt(1 / count + 1 / tested)
