"""Columns that are made of two features, where a plant's physics is not linear in either.

O2 follows air over fuel, and a load is a flow times a content: those are ratios and products. A mill upsets
the furnace both when it starts and when it stops, which no linear response to its state can say. That takes a
switching, which is 1 for a while after either. A damper may act at low load alone: that is a regime.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import Feature
from softgauge_export import Graph
from softgauge_trainer.numerics.regression import slopes_and_evidence
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.numerics.series import CHANCE, autocorrelation_time, changes

MOST_RATIOS, MOST_OPERANDS, MOST_STEPS = 3, 12, 8
LEAST_SHARE = 0.1
"""An operand is a quantity with a true zero, and never under this share of its mean."""
EVIDENT = 10.0
"""The χ² that a step must gain."""
TWO_STATES, FEWEST_SWITCHINGS = 0.9, 8
"""The share of rows at which a switch is wholly on or off, since a period's mean or a gap lies between."""
MOST_GATES, ENDS = 4, (0.1, 0.2, 0.35)
"""A regime is one end of the range of one of the strongest inputs, up to one of these shares of it."""
BINS = 50
_LOW_GATES = np.array(
    [(whole + width, -width) for whole in np.arange(1, 21) / BINS for width in (0.06, 0.12, 0.24)]
)
_GATES = np.r_[_LOW_GATES, [1, 0] - _LOW_GATES]
"""Where each begins to open and its width, as shares of the range."""
FEWEST_IN_REGIME = 20
REGIME_EVIDENT = 3 * CHANCE
"""Very many pairs of an input and a regime are tried."""
DWARFS = 2.0
"""A regime's effect is this many times its size elsewhere, and more than the usual error."""


@dataclass(frozen=True)
class Derived:
    """Of the columns `first` and `second`. `values` and `nodes` take many at once, field by field."""

    first: int
    second: int

    def among(self, columns: Ints) -> Self:
        """For a wider table, of which this one has these columns."""
        return replace(self, first=int(columns[self.first]), second=int(columns[self.second]))

    def feature(self, features: Sequence[Feature]) -> Feature:
        """Those with one name are one more input, whose relevance is its own."""
        raise NotImplementedError


@dataclass(frozen=True)
class Ratio(Derived):
    """`first * second ** power`, with the second held above `floor`."""

    power: float
    floor: float

    def feature(self, features: Sequence[Feature]) -> Feature:
        sign = "÷" if self.power < 0 else "×"
        return Feature(input=f"{features[self.first].input} {sign} {features[self.second].input}")

    @staticmethod
    def values(first: Floats, second: Floats, power: Floats, floor: Floats) -> Floats:
        return first * np.maximum(second, floor) ** power

    @staticmethod
    def nodes(graph: Graph, first: str, second: str, power: Floats, floor: Floats) -> str:
        return graph.op("Mul", first, graph.op("Pow", graph.op("Max", second, floor), power))


@dataclass(frozen=True)
class Switching(Derived):
    """`|first - second|`, of a two-state input as it is now and as it was."""

    def feature(self, features: Sequence[Feature]) -> Feature:
        older = features[self.second]
        return Feature(input=f"{older.input} switching", lag=older.lag, tau=older.tau)

    @staticmethod
    def values(first: Floats, second: Floats) -> Floats:
        return np.abs(first - second)

    @staticmethod
    def nodes(graph: Graph, first: str, second: str) -> str:
        return graph.op("Abs", graph.op("Sub", first, second))


@dataclass(frozen=True)
class Regime(Derived):
    """`first - centre`, times a gate that opens as the second goes from `start` to `start + width`."""

    centre: float
    start: float
    width: float

    def feature(self, features: Sequence[Feature]) -> Feature:
        own, end = features[self.first], "low" if self.width < 0 else "high"
        return Feature(input=f"{own.input} at {end} {features[self.second].input}", lag=own.lag, tau=own.tau)

    @staticmethod
    def values(first: Floats, second: Floats, centre: Floats, start: Floats, width: Floats) -> Floats:
        return (first - centre) * ((second - start) / width).clip(0, 1)

    @staticmethod
    def nodes(graph: Graph, first: str, second: str, centre: Floats, start: Floats, width: Floats) -> str:
        gate = graph.op("Div", graph.op("Sub", second, start), width)
        gate = graph.op("Clip", gate, np.array(0.0), np.array(1.0))
        return graph.op("Mul", graph.op("Sub", first, centre), gate)


@dataclass(frozen=True)
class Hinge(Regime):
    """A gate's own slope within its regime, since an interaction needs its main effects."""

    @staticmethod
    def of(regime: Regime, gate: int) -> "Hinge":
        return Hinge(gate, gate, regime.start, regime.start, regime.width)


def with_derived(X: Floats, derived: Sequence[Derived]) -> Floats:
    parts = [
        kind.values(X[:, first], X[:, second], *fields) for kind, (first, second, *fields) in _kinds(derived)
    ]
    return np.hstack([X, *parts]) if parts else X


def with_derived_in(graph: Graph, rows: str, derived: Sequence[Derived]) -> str:
    parts = []
    for kind, (first, second, *fields) in _kinds(derived):
        operands = [graph.op("Gather", rows, columns, axis=1) for columns in (first, second)]
        parts.append(kind.nodes(graph, *operands, *fields))
    return graph.op("Concat", rows, *parts, axis=1) if parts else rows


def _kinds(derived: Sequence[Derived]) -> Iterator[tuple[Any, list[NDArray[Any]]]]:
    """Each run of one kind, with an array for each of its fields."""
    for kind, run in groupby(derived, type):
        yield kind, [np.array(field) for field in zip(*(vars(one).values() for one in run), strict=True)]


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
    table = with_derived(X, offered)[:, np.r_[columns, X.shape[1] + np.arange(len(offered))]]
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


def find_regimes(X: Floats, effects: Floats, errors: Floats, drift: float) -> list[Regime]:
    """The columns that a linear model has little use for, but that explain its `errors` in some regime.

    `X` has a column for each input, and `effects` are the model's, likewise. Each keeps its best regime.
    """
    sizes, moves, missed = effects.std(axis=0), changes(standardised(X), drift), changes(errors, drift)
    least = np.maximum(DWARFS * sizes, errors.std())
    lows, highs = np.quantile(X, [0.002, 0.998], axis=0)
    acting = np.zeros(len(sizes), dtype=bool)
    for gate in np.argsort(-sizes, kind="stable")[:MOST_GATES].tolist():
        for inside in _ends(X[:, gate], lows[gate], highs[gate]):
            if FEWEST_IN_REGIME <= inside.sum() <= len(X) / 3:
                slopes, evidence = slopes_and_evidence(moves[inside], missed[inside])
                evident = (evidence > REGIME_EVIDENT) & (np.abs(slopes) > least)
                acting |= evident & (np.arange(len(sizes)) != gate)
    return [
        _best_gated(X, column, moves[:, column], missed + changes(effects[:, column], drift), lows, highs)
        for column in np.flatnonzero(acting).tolist()
    ]


def _ends(values: Floats, low: float, high: float) -> Iterator[Bools]:
    for share in ENDS:
        yield values < low + share * (high - low)
        yield values > high - share * (high - low)


def _best_gated(X: Floats, column: int, moves: Floats, wanted: Floats, lows: Floats, highs: Floats) -> Regime:
    """The gate through which the column's `moves` explain most of what is `wanted`, by least squares."""
    starts, widths = _GATES.T
    middles = (np.arange(BINS) + 0.5) / BINS
    openings = ((middles - starts[:, None]) / widths[:, None]).clip(0, 1)
    explained = np.zeros((X.shape[1], len(_GATES)))
    for gate in np.flatnonzero((highs > lows) & (np.arange(len(lows)) != column)):
        shares = (X[:, gate] - lows[gate]) / (highs[gate] - lows[gate])
        bins = (shares * BINS).clip(0, BINS - 1).astype(int)
        # A level of the gate may have an error of its own, which is no effect of the column.
        means = np.bincount(bins, moves, BINS) / np.maximum(np.bincount(bins, minlength=BINS), 1)
        within = moves - means[bins]
        products, squares = (np.bincount(bins, within * other, BINS) for other in (wanted, within))
        explained[gate] = (openings @ products) ** 2 / (openings**2 @ squares + 1e-300)
    gate, best = np.unravel_index(explained.argmax(), explained.shape)
    reach = highs[gate] - lows[gate]
    start, width = float(lows[gate] + starts[best] * reach), float(widths[best] * reach)
    centre = np.average(X[:, column], weights=((X[:, gate] - start) / width).clip(0, 1))
    return Regime(column, int(gate), float(centre), start, width)
