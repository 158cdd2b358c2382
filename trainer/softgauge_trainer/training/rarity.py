"""The error at an operating point that the history seldom reached, such as a low load seen once.

However many rows one visit has, it shows the plant in one state, and no validation can tell how the model
does there in another. So the doubt that the point would have had as out of range counts as one more visit,
and the error's variance there is the mean over that and the visits that validation held out.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.preparation.ranges import envelope_margin
from softgauge_trainer.training.difficulty import Part
from softgauge_trainer.training.regressors import LEVEL, RegressorTable

STRETCHES, REACHED = 32, (1, 4, 8)
"""A level is seen, known or well known if so many of the history's stretches reach it."""
MOST_ENDS = 8


class _End(NamedTuple):
    part: Part
    rows: Bools
    beyond: float
    """How far it reaches past the commoner levels, in the tag's unit."""


def rare_ends(
    table: RegressorTable,
    reaches: Mapping[str, tuple[float, float]],
    errors: Floats,
    held_out: Bools,
    doubt: Callable[[str, float], float],
) -> dict[Part, float]:
    """The variance that each adds. `errors` that are not `held_out` flatter the model, and can only raise it.

    `reaches` are the inputs' ranges, also between results. `doubt` is the variance of the estimate if that
    input is off by so much.
    """
    if len(errors) < STRETCHES:
        return {}
    usual, variances = np.mean(errors[held_out] ** 2), []
    stretches = np.arange(len(errors)) * STRETCHES // len(errors)

    def excess(rows: Bools) -> float:
        return max(float(np.mean(errors[rows] ** 2) - usual), 0.0) if rows.any() else 0.0

    for end in (end for tag in range(len(table.names)) for end in _ends(table, tag, reaches)):
        visits = len(np.unique(stretches[end.rows & held_out]))
        prior = doubt(table.names[end.part.tag], end.beyond)
        mean = (prior + visits * excess(end.rows & held_out)) / (1 + visits)
        variances.append((max(mean, excess(end.rows)), end))

    # Load, air and coal are low together, and that is one operating point.
    found, added = dict[Part, float](), np.zeros(len(errors))
    for variance, end in sorted(variances, key=lambda each: -each[0]):
        shares = end.part.shares(table)
        lacking = variance - float(added @ shares / max(shares.sum(), 1e-9))
        if lacking > variance / 2 and len(found) < MOST_ENDS:
            found[end.part] = lacking
            added += lacking * shares
    return found


def _ends(table: RegressorTable, tag: int, reaches: Mapping[str, tuple[float, float]]) -> Iterator[_End]:
    """For each step of `REACHED`: the levels that the commoner ones alone would leave out of range."""
    levels = table.columns[:, tag, LEVEL]
    if (known := np.isfinite(levels)).sum() < STRETCHES:
        return
    stretches, share = np.array_split(levels[known], STRETCHES), envelope_margin(levels[known])
    peaks = {side: np.sort([(side * each).max() for each in stretches]) for side in (-1, 1)}
    if reach := reaches.get(table.names[tag]):
        for side, level in zip(peaks, (np.array(reach) - table.means[tag]) / table.scales[tag], strict=True):
            peaks[side] = np.r_[peaks[side][:-1], max(peaks[side][-1], side * level)]
    for (few, enough), (side, reached) in product(pairwise(REACHED), peaks.items()):
        margin = share * max(float(peaks[1][-enough] + peaks[-1][-enough]), 0.0)
        edge, furthest = float(reached[-enough]), float(reached[-few])
        start = edge + margin
        if furthest > start:
            whole = (start + furthest) / 2 if not margin else start + margin
            part = Part(tag, LEVEL, side * start, side * whole)
            yield _End(part, side * levels > start, (furthest - edge) * float(table.scales[tag]))
