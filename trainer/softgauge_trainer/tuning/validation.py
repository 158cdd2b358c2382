"""The validation error of a model as a function of its parameters, made cheap to ask for again and again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.ridge import Moments, RidgePath
from softgauge_trainer.numerics.folds import Fold, forward_folds

PENALTIES_PER_DECADE = 8


@dataclass(frozen=True)
class Sample:
    """Evenly thinned rows and their folds. A penalty for all the rows is worth `share` of itself here."""

    X: Floats
    y: Floats
    folds: list[Fold]
    share: float

    @classmethod
    def of(cls, X: Floats, y: Floats, gap: int, most: int) -> Self:
        rows = evenly(len(y), most)
        share = len(rows) / len(y)
        return cls(X[rows], y[rows], forward_folds(len(rows), gap=int(np.ceil(gap * share))), share)

    def rmse(self, estimates: Iterable[Floats]) -> Floats:
        """Over all folds, from each one's estimates: [N], or [K, N] for K models at once."""
        errors = [each - self.y[rows] for each, (_, rows) in zip(estimates, self.folds, strict=True)]
        return np.sqrt(np.mean(np.concatenate(errors, axis=-1) ** 2, axis=-1))

    def error(self, model: Regressor) -> float:
        fits = (model.fit(self.X[train], self.y[train]).predict(self.X[rows]) for train, rows in self.folds)
        return float(self.rmse(fits))

    def ridge_error(self, features: Floats, intercept: bool) -> Callable[[float], float]:
        """The error of a ridge fit to `features` [N, M], by penalty.

        One eigendecomposition for each fold gives the whole curve, and only that is kept.
        """
        exponents = np.linspace(-12, 12, 24 * PENALTIES_PER_DECADE + 1)
        estimates, done = [], 0
        moments = Moments.of(features[:0], self.y[:0])
        for train, rows in self.folds:
            moments += Moments.of(features[done : len(train)], self.y[done : len(train)])
            done = len(train)
            path = RidgePath(moments, intercept)
            weights, intercepts = zip(*(path.solve(self.share * 10**at) for at in exponents), strict=True)
            estimates.append(np.array(weights) @ features[rows].T + np.array(intercepts)[:, None])
        curve = self.rmse(estimates)
        return lambda alpha: float(np.interp(np.log10(alpha), exponents, curve))
