"""The default stopping rule: how strongly a residual speaks for one more input.

Evidence is twice the log of a Bayes factor. It averages over two ways in which an input can act: with one
slope everywhere, or by changing the plant's behaviour beyond some threshold, as a saturating valve or a
second mill does. The second way also catches curves, and interactions with the inputs already chosen.
Averaging, where a search would take the best, is what keeps chance patterns out.
"""

import numpy as np
from scipy.special import logsumexp

from softgauge_edge.arrays import Floats
from softgauge_trainer.numerics.series import autocorrelation

_BINS = 32
_SLOPE_VARIANCE = 0.25
"""The prior variance of an effect, in residual variances per squared standard deviation of the input."""
_STRAIGHT_SHARE = 0.1
_JUMP = 0.5
"""The prior size of a jump at a threshold, beside that of a bend. Responses are mostly continuous."""


class BayesFactorTest:
    """Judges candidates against a `residual`, given the standardised inputs [rows, chosen] that left it."""

    def __init__(self, given: Floats, residual: Floats) -> None:
        rows, inputs = given.shape
        self._given = given
        # Bends of the chosen inputs are taken out, or a copy of one would get credit for the fit's bias.
        knots = np.quantile(given, [0.1, 0.5, 0.9], axis=0) if rows > 30 * inputs > 0 else given[:0]
        bends = [np.maximum(given - knot, 0) for knot in knots]
        known = np.column_stack([np.ones(rows), given, *bends])
        self._basis = _orthonormal(known)
        self._residual = _beyond(self._basis, _evened(_beyond(self._basis, residual), self._basis))
        self._likeness = likeness(self._residual)
        if len(self._likeness):
            self._change_basis = _orthonormal(self._changes(known))
            self._change = _beyond(self._change_basis, self._changes(self._residual))

    def __call__(self, candidate: Floats) -> float:
        free = len(candidate) - self._basis.shape[1]
        new = _beyond(self._basis, candidate)
        if free < 4 or new @ new < 1e-12 * len(new) or not self._residual.any():
            return 0.0
        worth = _worth(self._likeness, new)
        straight = _straight(new, self._residual, free * worth)
        if len(self._likeness):
            # Slow signals hold few independent levels but many independent changes.
            new = _beyond(self._change_basis, self._changes(candidate))
            straight = max(straight, _straight(new, self._change, free * _worth(likeness(self._change), new)))
        thresholds = self._thresholds(candidate, free, min(worth, _worth(self._likeness, candidate)))
        if not thresholds.size:
            return straight
        shares = [_STRAIGHT_SHARE, *[(1 - _STRAIGHT_SHARE) / len(thresholds)] * len(thresholds)]
        return float(2 * logsumexp(np.append(straight, thresholds) / 2, b=shares))

    def _changes(self, values: Floats) -> Floats:
        return values[1:] - self._likeness[0] * values[:-1]

    def _thresholds(self, candidate: Floats, free: int, worth: float) -> Floats:
        """For each threshold, the evidence for an extra plane on the rows beyond it."""
        order = np.argsort(candidate, kind="stable")
        cuts = np.unique(np.linspace(0, len(order) // 2, _BINS // 2 + 1).astype(int))[1:]
        plane = np.column_stack(
            [np.ones(len(order)), 1.5 * candidate, self._given / np.sqrt(1 + self._given.shape[1])]
        )
        size = plane.shape[1]
        table = np.column_stack([plane, self._residual, self._basis])
        moments = []
        for side in (order, order[::-1]):
            ranked, total, start = table[side[: len(order) // 2 + 1]], np.zeros((size, table.shape[1])), 0
            for cut in cuts:
                # A threshold cannot part equal values.
                if cut >= 4 and ranked[cut - 1, 1] != ranked[cut, 1]:
                    total = total + ranked[start:cut, :size].T @ ranked[start:cut]
                    start, shifted = cut, total.copy()
                    shifted[1] -= ranked[cut, 1] * shifted[0]
                    shifted[:, 1] -= ranked[cut, 1] * shifted[:, 0]
                    shifted[0] *= _JUMP
                    shifted[:, 0] *= _JUMP
                    moments.append(shifted)
        if not moments:
            return np.empty(0)
        gram, fit, known = np.split(np.array(moments), [size, size + 1], axis=2)
        precision = np.eye(size) + _SLOPE_VARIANCE * worth * (gram - known @ known.mT)
        explained = _SLOPE_VARIANCE * worth * (fit * np.linalg.solve(precision, fit)).sum(axis=(1, 2))
        left = np.maximum(1 - explained / (self._residual @ self._residual), 1e-12)
        return -free * worth * np.log(left) - np.linalg.slogdet(precision)[1]


def likeness(values: Floats) -> Floats:
    """The autocorrelations from lag 1, for as long as they stand out: none for independent samples."""
    found = autocorrelation(values - values.mean(), len(values) // 10 + 1)[1:]
    return found[: (found > max(0.1, 3 / np.sqrt(len(values)))).cumprod().sum()]


def _evened(residual: Floats, basis: Floats) -> Floats:
    """The residual at one size everywhere, or a tag would be taken for lining up with a few large errors.

    Its size is modelled on the basis, as far as that beats chance, and what is left is capped at 2.5 σ.
    """
    size = np.abs(residual)
    if not size.any():
        return residual
    trend = size - _beyond(basis, size) - size.mean()
    chance = 2 * basis.shape[1] * size.var()
    shrinkage = 1 - chance / trend.dot(trend) if trend.dot(trend) > chance else 0
    even = residual / np.maximum(1 + shrinkage * trend / size.mean(), 0.5)
    cap = 1.5 * np.quantile(np.abs(even), 0.9) or np.inf
    return np.clip(even, -cap, cap)


def _worth(correlations: Floats, values: Floats) -> float:
    """What one row is worth beside an independent one: `1 / (1 + 2 Σ ρ_residual ρ_values)` (Bartlett)."""
    own = autocorrelation(values - values.mean(), len(correlations) + 1)[1:]
    return 1 / max(1 + 2 * float(correlations @ own), 1)


def _straight(new: Floats, residual: Floats, rows: float) -> float:
    """The evidence for one slope, under Zellner's g-prior. A large effect widens the prior."""
    explained = float(new @ residual) ** 2 / max(float((new @ new) * (residual @ residual)), 1e-300)
    g = max(rows * _SLOPE_VARIANCE, rows * explained / max(1 - explained, 1e-12))
    return float(-rows * np.log(max(1 - explained * g / (1 + g), 1e-12)) - np.log(1 + g))


def _orthonormal(columns: Floats) -> Floats:
    variances, axes = np.linalg.eigh(columns.T @ columns)
    kept = variances > 1e-11 * variances[-1]
    return columns @ (axes[:, kept] / np.sqrt(variances[kept]))


def _beyond(basis: Floats, values: Floats) -> Floats:
    return values - basis @ (basis.T @ values)
