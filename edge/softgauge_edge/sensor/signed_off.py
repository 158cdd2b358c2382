"""The error that a sensor was signed off with, against which reports and the gateway judge its ageing."""

import math
from collections.abc import Mapping

from softgauge_edge.sensor.spec import Sensor

Figures = Mapping[str, float | None]

AGED = 1.5
"""A sensor has aged when its error is this many times what it was."""
FAILED_INSIDE = 0.7
"""A 90 % interval has failed when it holds less than this share."""
_HEAVIEST_TAILS = 3.0
"""An RMSE beyond this many median errors, twice that of normal ones, comes of faulty measurements."""
_MEDIAN_SHARES = {"test_rmse": 0.6745, "test_mae": 0.8453, "half_width": 0.41}
"""Of normal errors."""
_LOG_MEDIAN_DEVIATION = 1.166
"""The standard error of the logarithm of their median size, times the root of their number."""
_ONE_SIDED_95 = 1.645


def figures_of(spec: Sensor) -> Figures:
    """With its interval, which bounds the usual error of an older file whose test had faulty measurements."""
    return spec.figures | {"half_width": spec.half_width} if spec.figures else {}


def median_error(figures: Figures) -> float | None:
    """In the test at training. Where the file lacks it, the least that its other figures imply."""
    implied = (share * own for name, share in _MEDIAN_SHARES.items() if (own := figures.get(name)))
    return figures.get("test_median") or min(implied, default=None)


def usual_rmses(figures: Figures) -> tuple[float | None, float | None]:
    """In the test at training, before and after correction, without what faulty measurements added."""
    tested, median = figures.get("test_rmse"), median_error(figures)
    if not (tested and median):
        return None, None
    usual, unaided = min(tested, _HEAVIEST_TAILS * median), figures.get("unaided_rmse") or tested
    return math.sqrt(usual**2 + max(unaided**2 - tested**2, 0)), usual


def could_be_chance(ratio: float, count: int, figures: Figures) -> bool:
    """Whether `count` errors that are `ratio` times those of the test may be no larger in truth."""
    tested = figures.get("test_rows") or math.inf
    return math.log(ratio) < _ONE_SIDED_95 * _LOG_MEDIAN_DEVIATION * math.sqrt(1 / count + 1 / tested)
