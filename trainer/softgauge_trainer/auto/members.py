"""The models that `auto` blends, fitted to rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.auto.drift import level
from softgauge_trainer.auto.dynamic import DynamicRidge
from softgauge_trainer.auto.kernel import FULL, Effort, MetricKernel
from softgauge_trainer.models import Blend, BoostedTrees, Columns
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.models.scaled import spread
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.recipe import Member
from softgauge_trainer.training.rows import Rows

FEWEST_FOR_CURVES = 60
TREE_ROWS, TREE_FEATURES = 20_000, 40


def can_curve(rows: int, timing: Timing) -> bool:
    """A curve fitted to the means of composite samples would not hold for momentary values."""
    return rows >= FEWEST_FOR_CURVES and timing.window == 1


class Members:
    """Fits members to the same rows, sharing what they have in common. `signs` are +1 or -1, by input."""

    def __init__(self, rows: Rows, signs: Mapping[str, float], seed: int, effort: Effort = FULL) -> None:
        self._rows, self._signs, self._seed, self._effort = rows, signs, seed, effort
        self._fitted: dict[tuple[str, float], Any] = {}

    def fit(self, kind: str, drift: float) -> Any:
        if (kind, drift) not in self._fitted:
            self._fitted[kind, drift] = getattr(self, f"_{kind}")(drift)
        return self._fitted[kind, drift]

    def blend(self, members: Sequence[Member]) -> Blend:
        weights = np.array([member.weight for member in members])
        return Blend([self.fit(member.kind, member.drift) for member in members], weights / weights.sum())

    def relevance(self, kind: str, drift: float) -> Floats:
        """Each feature's effect for a change of one standard deviation, as a share of the target's."""
        linear = np.abs(self.fit("dynamic", drift).coef_) * self._rows.X.std(axis=0) / spread(self._rows.y)
        return np.maximum(linear, self.fit(kind, drift).relevance_) if kind == "kernel" else linear

    def _dynamic(self, drift: float, signed: bool = False) -> DynamicRidge:
        rows = self._rows
        delays = np.array([feature.lag + feature.tau for feature in rows.features])
        nearest = np.full(len(rows.inputs), np.inf)
        np.minimum.at(nearest, rows.groups, delays)
        signs = np.array([self._signs.get(feature.input, 0) for feature in rows.features]) if signed else None
        return DynamicRidge(rows.groups, delays - nearest[rows.groups], drift, signs).fit(rows.X, rows.y)

    def _signed(self, drift: float) -> DynamicRidge:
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


def fit_blend(members: Sequence[Member], rows: Rows, signs: Mapping[str, float], seed: int) -> Blend:
    return Members(rows, signs, seed).blend(members)
