"""Columns that are made of two features, where a plant's physics is not linear in either.

O2 follows air over fuel, and a load is a flow times a content: those are ratios and products. A mill upsets
the furnace both when it starts and when it stops, which no linear response to its state can say. That takes a
switching, which is 1 for a while after either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Feature
from softgauge_export import Graph
from softgauge_trainer.numerics.series import autocorrelation_time, changes

MOST_RATIOS, MOST_OPERANDS, MOST_STEPS = 3, 12, 8
LEAST_SHARE = 0.1
"""An operand is a quantity with a true zero, and never under this share of its mean."""
EVIDENT = 10.0
"""The χ² that a step must gain."""
TWO_STATES, FEWEST_SWITCHINGS = 0.9, 8
"""The share of rows at which a switch is wholly on or off, since a period's mean or a gap lies between."""


@dataclass(frozen=True)
class Derived:
    first: int
    second: int

    def among(self, columns: Ints) -> Self:
        """For a wider table, of which this one has these columns."""
        return replace(self, first=int(columns[self.first]), second=int(columns[self.second]))


@dataclass(frozen=True)
class Ratio(Derived):
    """`X[:, first] * X[:, second] ** power`, with the second held above `floor`."""

    power: float
    floor: float

    def name(self, features: Sequence[Feature]) -> str:
        return f"{features[self.first].input} {'÷' if self.power < 0 else '×'} {features[self.second].input}"


@dataclass(frozen=True)
class Switching(Derived):
    """`|X[:, first] - X[:, second]|`, of a two-state input as it is now and as it was."""

    def feature(self, features: Sequence[Feature]) -> Feature:
        older = features[self.second]
        return Feature(input=f"{older.input} switching", lag=older.lag, tau=older.tau)


def with_derived(X: Floats, switchings: Sequence[Switching], ratios: Sequence[Ratio]) -> Floats:
    parts = [X]
    if switchings:
        now, before = _fields(switchings)
        parts.append(np.abs(X[:, now] - X[:, before]))
    if ratios:
        first, second, power, floor = _fields(ratios)
        parts.append(X[:, first] * np.maximum(X[:, second], floor) ** power)
    return np.hstack(parts) if len(parts) > 1 else X


def with_derived_in(graph: Graph, rows: str, switchings: Sequence[Switching], ratios: Sequence[Ratio]) -> str:
    def taken(columns: Ints) -> str:
        return graph.op("Gather", rows, columns, axis=1)

    parts = [rows]
    if switchings:
        parts.append(graph.op("Abs", graph.op("Sub", *map(taken, _fields(switchings)))))
    if ratios:
        first, second, power, floor = _fields(ratios)
        factors = graph.op("Pow", graph.op("Max", taken(second), floor), power)
        parts.append(graph.op("Mul", taken(first), factors))
    return graph.op("Concat", *parts, axis=1) if len(parts) > 1 else rows


def _fields(derived: Sequence[Derived]) -> list[NDArray[Any]]:
    return [np.array(field) for field in zip(*(vars(one).values() for one in derived), strict=True)]


def find_switchings(X: Floats, groups: Ints, delays: Floats) -> list[Switching]:
    """For each input that has two states and often changes them: its latest feature against each older."""
    found = []
    for group in np.unique(groups):
        columns = np.flatnonzero(groups == group)
        latest, *older = columns[np.argsort(delays[columns], kind="stable")].tolist()
        off, on = X[:, latest] == X[:, latest].min(), X[:, latest] == X[:, latest].max()
        if np.mean(off | on) >= TWO_STATES and np.count_nonzero(np.diff(on)) >= FEWEST_SWITCHINGS:
            found += [Switching(latest, column) for column in older]
    return found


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
    table = with_derived(X, [], offered)[:, np.r_[columns, X.shape[1] + np.arange(len(offered))]]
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
