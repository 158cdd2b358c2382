"""Ridge regression with automatic relevance determination: it learns which inputs and delays matter."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.optimize import lsq_linear

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.models.ridge import Linear
from softgauge_trainer.models.scaled import spread
from softgauge_trainer.numerics.series import autocorrelation_time, changes

ROUNDS = (None, "input", "delay", "input", "delay", "feature")
"""The factor that each round updates, besides the overall one."""
PULL = {"input": 1.5, "delay": 0.3, "feature": 5.0}


class ARDRidge(Linear):
    """Ridge regression in which each weight's prior variance is the product of three learned factors:
    one for its input (`groups`), one for its delay's octave (`delays`, in ticks), and its own.

    The factors maximise the evidence (MacKay's updates), counting only as many rows as the errors'
    autocorrelation leaves. Where `signs` is +1 or -1 for a column, its weight keeps that sign.
    """

    def __init__(
        self,
        groups: Ints | None = None,
        delays: Floats | None = None,
        drift: float = 0,
        signs: Floats | None = None,
    ) -> None:
        self.groups = groups
        self.delays = delays
        self.drift = drift
        self.signs = signs

    def layout(self, columns: int) -> tuple[Ints, Floats]:
        """`groups` and `delays`. By default, each column is an input of its own, without delay."""
        groups = np.arange(columns) if self.groups is None else self.groups
        return groups, np.zeros(columns) if self.delays is None else self.delays

    def _fit(self, X: Floats, y: Floats) -> None:
        groups, delays = self.layout(X.shape[1])
        # Features of one input share a scale, so that a slow filter of a fast tag stays small.
        scale, sizes = np.zeros(groups.max() + 1), X.std(axis=0)
        np.maximum.at(scale, groups, np.where(sizes > 1e-11 * np.abs(X[0]), sizes, 0))
        scale = np.where(scale > 0, scale, np.inf)[groups]
        unit = float(spread(y))
        Z, target = changes(X / scale, self.drift), changes(y / unit, self.drift)
        gram, link = Z.T @ Z, Z.T @ target
        octaves = np.unique(np.ceil(np.log2(delays + 1)), return_inverse=True)[1]
        members = {"input": groups, "delay": octaves, "feature": np.arange(len(scale))}
        factors = {name: np.ones(len(scale)) for name in members}
        shape = 1 / (1 + delays / 4)
        overall, noise = 1 / shape.sum(), max(0.1 * float(target.var()), 1e-12)

        for done, name in enumerate([*ROUNDS, None]):
            prior = overall * shape * factors["input"] * factors["delay"] * factors["feature"]
            root = np.sqrt(prior)
            upper = cholesky(gram * np.outer(root, root) / noise + np.eye(len(root)), check_finite=False)
            standard = cho_solve((upper, False), root * link / noise, check_finite=False)
            if done == len(ROUNDS):
                break
            inverse = lapack.dtrtri(upper)[0]
            determined = 1 - np.einsum("ij,ij->i", inverse, inverse)
            errors = target - Z @ (standard * root)
            noise = errors @ errors / max(len(y) - 1 - determined.sum(), 1) * autocorrelation_time(errors)
            noise = max(noise, 1e-10)
            step = (standard @ standard + 0.1) / (determined.sum() + 0.1)
            overall *= step
            if name:
                # Each factor is pulled towards 1, as by a little evidence for it.
                group, factor, pull = members[name], factors[name], PULL[name]
                wanted, held = (np.bincount(group, part)[group] for part in (standard**2 / step, determined))
                factors[name] = (factor * wanted + pull) / (held + pull)

        if self.signs is not None and self.signs.any():
            bounds = (np.where(self.signs > 0, 0, -np.inf), np.where(self.signs < 0, 0, np.inf))
            standard = lsq_linear(upper, upper @ standard, bounds, method="bvls").x
        self.coef_ = standard * root * unit / scale
        self.intercept_ = float(y.mean() - X.mean(axis=0) @ self.coef_)
