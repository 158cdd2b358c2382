"""Ratios and products of two features, as O2 follows air over fuel, and a load is a flow times a content."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Feature
from softgauge_export import Graph
from softgauge_trainer.numerics.series import autocorrelation_time, changes

MOST_RATIOS, MOST_OPERANDS, MOST_STEPS = 3, 12, 8
LEAST_SHARE = 0.1
"""An operand is a quantity with a true zero, and never under this share of its mean."""
EVIDENT = 10.0
"""The χ² that a step must gain."""


class Ratio(NamedTuple):
    """`X[:, first] * X[:, second] ** power`, with the second held above `floor`."""

    first: int
    second: int
    power: float
    floor: float

    def name(self, features: Sequence[Feature]) -> str:
        return f"{features[self.first].input} {'÷' if self.power < 0 else '×'} {features[self.second].input}"

    def among(self, columns: Ints) -> "Ratio":
        """For a wider table, of which this one has these columns."""
        return self._replace(first=int(columns[self.first]), second=int(columns[self.second]))


def with_ratios(X: Floats, ratios: Sequence[Ratio]) -> Floats:
    if not ratios:
        return X
    first, second, power, floor = map(np.array, zip(*ratios, strict=True))
    return np.column_stack([X, X[:, first] * np.maximum(X[:, second], floor) ** power])


def with_ratios_in(graph: Graph, rows: str, ratios: Sequence[Ratio]) -> str:
    if not ratios:
        return rows
    first, second, power, floor = map(np.array, zip(*ratios, strict=True))
    factors = graph.op("Pow", graph.op("Max", graph.op("Gather", rows, second, axis=1), floor), power)
    return graph.op("Concat", rows, graph.op("Mul", graph.op("Gather", rows, first, axis=1), factors), axis=1)


def find_ratios(X: Floats, y: Floats, columns: Ints, drift: float) -> list[Ratio]:
    """Those that forward selection takes, from these `columns` and every ratio and product of two of them."""
    lows = X.min(axis=0)
    operands = [int(c) for c in columns if lows[c] > LEAST_SHARE * abs(X[:, c].mean())][:MOST_OPERANDS]
    offered = [
        Ratio(first, second, power, float(lows[second]) / 2)
        for first, second in permutations(operands, 2)
        for power in (-1.0, 1.0)
        if power < 0 or first < second
    ]
    if not offered:
        return []
    table = with_ratios(X, offered)[:, np.r_[columns, X.shape[1] + np.arange(len(offered))]]
    table, left, chosen = changes(table, drift), changes(y, drift), []
    sizes = (table**2).sum(axis=0)
    for _ in range(MOST_STEPS):
        free = (table**2).sum(axis=0)
        explained = (left @ table) ** 2 / np.where(free > 1e-9 * sizes, free, np.inf)
        best = int(explained.argmax())
        if explained[best] <= EVIDENT * np.mean(left**2) * autocorrelation_time(left):
            break
        chosen.append(best)
        taken = table[:, best] / np.sqrt(free[best])
        table, left = table - np.outer(taken, taken @ table), left - taken * (taken @ left)
    return [offered[at - len(columns)] for at in chosen if at >= len(columns)][:MOST_RATIOS]
