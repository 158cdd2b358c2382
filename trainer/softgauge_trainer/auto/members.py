"""The models that `auto` blends, fitted to rows."""

import dataclasses
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace
from scipy.stats import trim_mean
from sklearn.frozen import FrozenEstimator

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.models import ARDRidge, BoostedTrees, MetricKernel
from softgauge_trainer.models.derived import (
    Derived,
    Hinge,
    Regime,
    find_ratios,
    find_regimes,
    find_switchings,
    with_derived,
)
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.models.ridge import Mean
from softgauge_trainer.models.scaled import spread
from softgauge_trainer.models.stack import Stack, Stacked
from softgauge_trainer.numerics.folds import Fold
from softgauge_trainer.numerics.parallel import in_parallel
from softgauge_trainer.numerics.series import USUAL_DRIFT, changes, level
from softgauge_trainer.preparation.ranges import widened
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.recipes.recipe import Member, MemberKind, Scope

FEWEST_FOR_CURVES = 60
OUTPUT_MARGIN = 1.0
"""The share of the target's range in training by which an estimate may pass it."""
MOST_ROWS = 12_000
TREE_FEATURES = 40
QUICK: dict[str, Any] = {"rows": 2000, "centres": 100, "widths": (0.8,), "rounds": 1}


def can_curve(rows: int, timing: Timing) -> bool:
    """A curve fitted to the means of composite samples would not hold for momentary values."""
    return rows >= FEWEST_FOR_CURVES and timing.window == 1


class Members:
    """Fits members to the same rows, sharing what they have in common. `signs` are +1 or -1, by input.

    `quick` fits are for comparing inputs: their kernels are coarse.
    """

    def __init__(self, rows: Rows, signs: Mapping[str, float], seed: int, quick: bool = False) -> None:
        self._rows = rows if len(rows) <= MOST_ROWS else rows[evenly(len(rows), MOST_ROWS)]
        self._signs, self._seed, self._quick, self._share = signs, seed, quick, len(self._rows) / len(rows)
        self._limits = widened(rows.y.min(), rows.y.max(), OUTPUT_MARGIN)
        self.derived: list[Derived] = []
        """What the last columns of the rows are made of."""
        self._stacked: dict[tuple[str, float], Stacked] = {}
        self._parts: dict[tuple[object, ...], tuple[Ints, Members]] = {}

    def blend(self, members: Sequence[Member]) -> Stack:
        parts = [self.within(member) for member in members]

        def fit_all(part: Members) -> dict[int, Stacked]:
            own = [at for at, (_, other) in enumerate(parts) if other is part]
            return {at: part._fit(members[at].kind, members[at].drift * self._share) for at in own}

        distinct = dict.fromkeys(part for _, part in parts)
        fitted = dict(ChainMap(*in_parallel(fit_all, distinct)))
        every = dict.fromkeys(one.among(own) for own, part in parts for one in part.derived)
        derived, stacked = sorted(every, key=lambda one: type(one).__name__), []
        places = {one: place - len(derived) for place, one in enumerate(derived)}
        for at, (own, part) in enumerate(parts):
            columns = np.array([*own, *(places[one.among(own)] for one in part.derived)])
            stacked.append(dataclasses.replace(fitted[at], columns=columns[fitted[at].columns]))
        weights = np.array([member.weight for member in members])
        return Stack(stacked, weights / weights.sum(), len(self._rows.features), *self._limits, derived)

    def within(self, scope: Scope) -> tuple[Ints, "Members"]:
        """The columns in `scope`, and a fitter for them and for what is derived from them."""
        columns, part = self._part(scope)
        return columns, part._with_ratios if scope.ratios else part._with_derived

    def _part(self, scope: Scope) -> tuple[Ints, "Members"]:
        key, rows = (scope.inputs, scope.reach, scope.strongest), self._rows
        if key not in self._parts:
            named = np.isin(rows.inputs, scope.inputs or [])[rows.groups]
            seen = (named | ~named.any()) & (rows.delays <= (np.inf if scope.reach is None else scope.reach))
            columns = np.flatnonzero(seen & self._strongest() if scope.strongest else seen)
            if len(columns) == len(seen):
                return columns, self
            part = Members(rows.columns(columns), self._signs, self._seed, self._quick)
            # To a model of too few inputs, much looks like a regime.
            part.regimes = self.regimes
            self._parts[key] = columns, part
        return self._parts[key]

    def relevance(self, kind: str, drift: float) -> Floats:
        """Each feature's effect for a change of one standard deviation, as a share of the target's."""
        linear = np.abs(self._model("dynamic", drift).coef_) * self._rows.X.std(axis=0) / spread(self._rows.y)
        sizes = np.maximum(linear, self._model(kind, drift).relevance_) if kind == "kernel" else linear
        width = len(sizes) - len(self.derived)
        for one, size in zip(self.derived, sizes[width:], strict=True):
            np.maximum.at(sizes, [one.first, one.second], size)
        return sizes[:width]

    def own_effects(self) -> Floats:
        """Rows x inputs: what is left of the target when the other inputs' linear effects are taken away."""
        effects, errors = self.linear_parts()
        return effects + errors[:, None]

    def linear_parts(self) -> tuple[Floats, Floats]:
        """Each input's effect [rows, inputs], and the errors."""
        rows, linear = self._rows, self._model("dynamic", USUAL_DRIFT)
        weights = linear.coef_[:, None] * (rows.groups[:, None] == np.arange(len(rows.inputs)))
        return rows.X @ weights, rows.y - linear.predict(rows.X)

    @cached_property
    def regimes(self) -> dict[tuple[str, str], Regime]:
        """By the input that acts in one, and the input that tells when."""
        rows, (effects, errors) = self._rows, self.linear_parts()
        free = [at for at, name in enumerate(rows.inputs) if name not in self._signs]
        found = find_regimes(rows.X[:, rows.latest[free]], effects[:, free], errors, USUAL_DRIFT)
        return {(rows.inputs[free[one.first]], rows.inputs[free[one.second]]): one for one in found}

    @cached_property
    def _with_derived(self) -> "Members":
        """What every member sees, as far as it has the inputs. One with a sign is in no derived column."""
        rows = self._rows
        found = find_switchings(rows.X, rows.groups, rows.delays)
        switchings = [one for one in found if rows.features[one.first].input not in self._signs]
        latest = dict(zip(rows.inputs, rows.latest.tolist(), strict=True))
        gated = [(name, latest[gate], one) for (name, gate), one in self.regimes.items() if gate in latest]
        regimes = [
            dataclasses.replace(regime, first=column, second=gate)
            for name, gate, regime in gated
            for column, feature in enumerate(rows.features)
            if feature.input == name
        ]
        hinges = {gate: Hinge.of(regime, gate) for _, gate, regime in gated}
        return self._wider([*switchings, *regimes, *hinges.values()])

    @cached_property
    def _with_ratios(self) -> "Members":
        """Each is made of the strongest features of two inputs."""
        rows, weights = self._rows, self.relevance("dynamic", USUAL_DRIFT)
        free = np.flatnonzero(self._strongest() & [f.input not in self._signs for f in rows.features])
        ranked = free[np.argsort(-np.bincount(rows.groups, weights)[rows.groups[free]], kind="stable")]
        if not (ratios := find_ratios(rows.X, rows.y, ranked, USUAL_DRIFT)):
            return self._with_derived
        return self._wider([*self._with_derived.derived, *ratios])

    def _wider(self, derived: list[Derived]) -> "Members":
        if not derived:
            return self
        rows = self._rows
        features = (*rows.features, *(one.feature(rows.features) for one in derived))
        wider = dataclasses.replace(rows, features=features, X=with_derived(rows.X, derived))
        part = Members(wider, self._signs, self._seed, self._quick)
        part.derived = derived
        return part

    def _strongest(self) -> Bools:
        groups = self._rows.groups
        X, effects = changes(self._rows.X, USUAL_DRIFT), changes(self.own_effects(), USUAL_DRIFT)
        explained = np.einsum("ij,ij->j", X, effects[:, groups]) ** 2 / ((X**2).sum(axis=0) + 1e-300)
        order = np.argsort(-explained, kind="stable")
        return np.isin(np.arange(len(groups)), order[np.unique(groups[order], return_index=True)[1]])

    def _model(self, kind: str, drift: float) -> Any:
        return self._fit(kind, drift).model

    def _fit(self, kind: str, drift: float) -> Stacked:
        if (kind, drift) not in self._stacked:
            rows, columns = self._rows, np.arange(len(self._rows.features))
            if kind == "trees":
                model, columns = self._trees(drift)
            else:
                model = self._unfitted(kind, drift).fit(rows.X, rows.y)
            # Upsets pull the mean error to their side, and seldom recur as they were. The middle half does.
            some = rows[evenly(len(rows), 1000)]
            offset = (
                trim_mean(some.y - Stacked(model, columns).predict(some.X), 0.25) if not self._quick else 0
            )
            self._stacked[kind, drift] = Stacked(model, columns, float(offset))
        return self._stacked[kind, drift]

    def _unfitted(self, kind: str, drift: float) -> Any:
        rows = self._rows
        if kind == "mean":
            return Mean()
        if kind == "kernel":
            size = QUICK if self._quick else {}
            return MetricKernel(FrozenEstimator(self._model("dynamic", drift)), seed=self._seed, **size)
        signs = np.array([self._signs.get(feature.input, 0) for feature in rows.features])
        return ARDRidge(rows.groups, rows.delays, drift, signs if kind == "signed" else None)

    def _trees(self, drift: float) -> tuple[BoostedTrees, Ints]:
        X, y, kernel = self._rows.X, self._rows.y, self._model("kernel", drift)
        if drift:
            slow = level(level(y - kernel.predict(X), drift)[::-1], drift)[::-1]
            y = y - slow + slow.mean()
        columns = np.sort(np.argsort(-kernel.relevance_)[:TREE_FEATURES])
        trees = BoostedTrees(60, int(np.clip(len(y) ** 0.5 / 3, 4, 24)), 0.15, 1500, self._seed)
        return trees.fit(X[:, columns], y), columns


def in_scope(scope: Scope, kind: MemberKind, drift: float) -> Member:
    return Member(**asdict(scope), kind=kind, drift=drift, weight=1)


def held_out_members(
    members: Sequence[Member],
    rows: Rows,
    folds: Sequence[Fold],
    fitter: Callable[[Rows], Members],
    progress: Callable[[float], None] = lambda _: None,
) -> Floats:
    """Rows x members: the estimates of fits to earlier rows alone, and NaN outside `folds`."""

    def estimate(fold: Fold) -> Floats:
        earlier, later = rows.split(fold)
        return fitter(earlier).blend([replace(member, weight=1) for member in members]).estimates(later)

    estimates, longest_first = np.full((len(rows), len(members)), np.nan), folds[::-1]
    for done, found in enumerate(in_parallel(estimate, longest_first)):
        estimates[longest_first[done][1]] = found
        progress((done + 1) / len(folds))
    return estimates


def fit_blend(members: Sequence[Member], rows: Rows, signs: Mapping[str, float], seed: int) -> Stack:
    return Members(rows, signs, seed).blend(members)
