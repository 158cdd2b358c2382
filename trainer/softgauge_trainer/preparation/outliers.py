"""The repeated 3σ rule and the box-plot rule."""

from typing import Literal

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.errors import InputError

Rule = Literal["3sigma", "boxplot"]


def inliers(X: Floats, rule: Rule) -> Bools:
    """The rows of `X` [rows, columns] in which no value is an outlier. A missing value is not one.

    A column with equal quartiles, such as a pump's state or a valve that is mostly shut, is not judged:
    either rule would remove all that it has to say.
    """
    if rule not in ("3sigma", "boxplot"):
        raise InputError(f"{rule!r} is not an outlier rule. Use '3sigma' or 'boxplot'.")
    values = np.column_stack([np.asarray(X, dtype=float)])
    keep = np.ones(len(values), dtype=bool)
    judged = []
    for column in values.T:
        keep &= ~np.isinf(column)
        known = column[np.isfinite(column)]
        low, high = np.quantile(known, [0.25, 0.75]) if known.size else (0.0, 0.0)
        if high > low:
            judged.append(np.ascontiguousarray(column))
            if rule == "boxplot":
                reach = 1.5 * (high - low)
                keep &= ~((column < low - reach) | (column > high + reach))
    return keep if rule == "boxplot" else _within_three_sigma(judged, keep)


def _within_three_sigma(columns: list[Floats], keep: Bools) -> Bools:
    while True:
        outside = np.zeros_like(keep)
        for column in columns:
            known = column[keep & np.isfinite(column)]
            if known.size > 1 and (sigma := known.std(ddof=1)) > 0:
                outside |= np.abs(column - known.mean()) > 3 * sigma
        if not (outside & keep).any():
            return keep
        keep = keep & ~outside
