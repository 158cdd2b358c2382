"""The models that `auto` blends, fitted to rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.models import Blend, BoostedTrees, Bounded, Columns
from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.metric_kernel import FULL, Effort, MetricKernel
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.models.scaled import spread
from softgauge_trainer.numerics.folds import Fold
from softgauge_trainer.numerics.series import changes, level
from softgauge_trainer.preparation.ranges import widened
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.recipe import Member, MemberKind, Scope

FEWEST_FOR_CURVES = 60
USUAL_DRIFT = 3
OUTPUT_MARGIN = 1.0
"""The share of the target's range in training by which an estimate may pass it."""
TREE_ROWS, TREE_FEATURES = 20_000, 40


def can_curve(rows: int, timing: Timing) -> bool:
    """A curve fitted to the means of composite samples would not hold for momentary values."""
    return rows >= FEWEST_FOR_CURVES and timing.window == 1


class Members:
    """Fits members to the same rows, sharing what they have in common. `signs` are +1 or -1, by input."""

    def __init__(self, rows: Rows, signs: Mapping[str, float], seed: int, effort: Effort = FULL) -> None:
        self._rows, self._signs, self._seed, self._effort = rows, signs, seed, effort
        self._fitted: dict[tuple[str, float], Any] = {}
        self._parts: dict[tuple[object, ...], tuple[Ints, Members]] = {}

    def fit(self, kind: str, drift: float) -> Any:
        if (kind, drift) not in self._fitted:
            self._fitted[kind, drift] = getattr(self, f"_{kind}")(drift)
        return self._fitted[kind, drift]

    def member(self, member: Member) -> Any:
        columns, part = self.within(member)
        model = part.fit(member.kind, member.drift)
        return model if len(columns) == len(self._rows.features) else Columns(model, columns)

    def blend(self, members: Sequence[Member]) -> Bounded:
        weights = np.array([member.weight for member in members])
        limits = widened(self._rows.y.min(), self._rows.y.max(), OUTPUT_MARGIN)
        return Bounded(Blend(list(map(self.member, members)), weights / weights.sum()), *limits)

    def within(self, scope: Scope) -> tuple[Ints, "Members"]:
        """The columns in `scope`, and a fitter for them."""
        key, rows = (scope.inputs, scope.reach, scope.strongest), self._rows
        if key not in self._parts:
            named = np.isin(rows.inputs, scope.inputs or [])[rows.groups]
            seen = (named | ~named.any()) & (rows.delays <= (np.inf if scope.reach is None else scope.reach))
            columns = np.flatnonzero(seen & self._strongest() if scope.strongest else seen)
            whole = len(columns) == len(seen)
            part = self if whole else Members(rows.columns(columns), self._signs, self._seed, self._effort)
            self._parts[key] = columns, part
        return self._parts[key]

    def relevance(self, kind: str, drift: float) -> Floats:
        """Each feature's effect for a change of one standard deviation, as a share of the target's."""
        linear = np.abs(self.fit("dynamic", drift).coef_) * self._rows.X.std(axis=0) / spread(self._rows.y)
        return np.maximum(linear, self.fit(kind, drift).relevance_) if kind == "kernel" else linear

    def own_effects(self) -> Floats:
        """Rows x inputs: what is left of the target when the other inputs' linear effects are taken away."""
        rows, linear = self._rows, self.fit("dynamic", USUAL_DRIFT)
        weights = linear.coef_[:, None] * (rows.groups[:, None] == np.arange(len(rows.inputs)))
        return (rows.y - linear.predict(rows.X))[:, None] + rows.X @ weights

    def _strongest(self) -> Bools:
        groups = self._rows.groups
        X, effects = changes(self._rows.X, USUAL_DRIFT), changes(self.own_effects(), USUAL_DRIFT)
        explained = np.einsum("ij,ij->j", X, effects[:, groups]) ** 2 / ((X**2).sum(axis=0) + 1e-300)
        order = np.argsort(-explained, kind="stable")
        return np.isin(np.arange(len(groups)), order[np.unique(groups[order], return_index=True)[1]])

    def _dynamic(self, drift: float, signed: bool = False) -> ARDRidge:
        rows = self._rows
        signs = np.array([self._signs.get(feature.input, 0) for feature in rows.features]) if signed else None
        return ARDRidge(rows.groups, rows.delays, drift, signs).fit(rows.X, rows.y)

    def _signed(self, drift: float) -> ARDRidge:
        return self._dynamic(drift, signed=True)

    def _kernel(self, drift: float) -> MetricKernel:
        return MetricKernel(self.fit("dynamic", drift), self._effort, self._seed).fit(
            self._rows.X, self._rows.y
        )

    def _trees(self, drift: float) -> Columns:
        X, y, kernel = self._rows.X, self._rows.y, self.fit("kernel", drift)
        if drift:
            errors = y - kernel.predict(X)
            slow = level(level(errors, drift)[::-1], drift)[::-1]
            y = y - slow + slow.mean()
        columns = np.sort(np.argsort(-kernel.relevance_)[:TREE_FEATURES])
        rows = evenly(len(y), TREE_ROWS)
        trees = BoostedTrees(150, int(np.clip(len(y) ** 0.5 / 4, 4, 24)), 0.07, self._seed)
        return Columns(trees, columns).fit(X[rows], y[rows])


def in_scope(scope: Scope, kind: MemberKind, drift: float) -> Member:
    return Member(**asdict(scope), kind=kind, drift=drift, weight=1)


def held_out_members(
    members: Sequence[Member],
    rows: Rows,
    folds: Iterable[Fold],
    signs: Mapping[str, float],
    seed: int,
    effort: Effort = FULL,
) -> Floats:
    """Rows x members: the estimates of fits to earlier rows alone, and NaN outside `folds`."""
    estimates = np.full((len(rows), len(members)), np.nan)
    for fold in folds:
        earlier, later = rows.split(fold)
        fitter = Members(earlier, signs, seed, effort)
        estimates[fold[1]] = np.column_stack([fitter.blend([member]).predict(later) for member in members])
    return estimates


def fit_blend(members: Sequence[Member], rows: Rows, signs: Mapping[str, float], seed: int) -> Bounded:
    return Members(rows, signs, seed).blend(members)
