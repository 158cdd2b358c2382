"""The error at an operating point that the history seldom reached, such as a low load seen once.

However many rows one visit has, it shows the plant in one state, and no validation can tell how the model
does there in another. So the doubt that the point would have had as out of range counts as one more visit,
and the error's variance there is the mean over them all.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.preparation.ranges import envelope_margin
from softgauge_trainer.training.difficulty import FEWEST_ROWS, Part
from softgauge_trainer.training.regressors import LEVEL, RegressorTable

STRETCHES, ENOUGH = 32, 4
"""A level is well known if so many of the history's stretches reach it."""
MOST_ENDS = 8


class _End(NamedTuple):
    part: Part
    rows: Bools
    visits: int
    beyond: float
    """How far it reaches past the well-known levels, in the tag's unit."""


def rare_ends(
    table: RegressorTable, errors: Floats, held_out: Bools, doubt: Callable[[str, float], float]
) -> dict[Part, float]:
    """The variance that each adds. `errors` that are not `held_out` flatter the model, and can only raise it.

    `doubt` is the variance of the estimate if that input is off by so much.
    """
    if len(errors) < FEWEST_ROWS:
        return {}
    usual, variances = np.mean(errors[held_out] ** 2), []

    def excess(rows: Bools) -> float:
        return max(float(np.mean(errors[rows] ** 2) - usual), 0.0) if rows.any() else 0.0

    for end in (end for tag in range(len(table.names)) for end in _ends(table, tag)):
        visits = end.visits if held_out[end.rows].any() else 0
        prior = doubt(table.names[end.part.tag], end.beyond)
        mean = (prior + visits * excess(end.rows & held_out)) / (1 + visits)
        variances.append((max(mean, excess(end.rows)), end))

    # Load, air and coal are low together, and that is one operating point.
    found, covered = dict[Part, float](), np.zeros(len(errors), dtype=bool)
    for variance, end in sorted(variances, key=lambda each: -each[0]):
        if variance and covered[end.rows].mean() < 0.5 and len(found) < MOST_ENDS:
            found[end.part] = variance
            covered |= end.rows
    return found


def _ends(table: RegressorTable, tag: int) -> Iterator[_End]:
    """Those that would be out of range, had the history only its well-known levels."""
    levels = table.columns[:, tag, LEVEL]
    if (known := np.isfinite(levels)).sum() < FEWEST_ROWS:
        return
    stretches = np.array_split(levels[known], STRETCHES)
    peaks = {side: np.sort([(side * each).max() for each in stretches]) for side in (-1, 1)}
    width = max(float(peaks[1][-ENOUGH] + peaks[-1][-ENOUGH]), 0.0)
    margin = envelope_margin(levels[known]) * width
    for side, reached in peaks.items():
        edge, furthest = float(reached[-ENOUGH]), float(reached[-1])
        start = edge + margin
        if furthest > start:
            whole = (start + furthest) / 2 if not margin else start + margin
            part, visits = Part(tag, LEVEL, side * start, side * whole), int(np.sum(reached > start))
            yield _End(part, side * levels > start, visits, (furthest - edge) * float(table.scales[tag]))
