"""Partial least squares for one target, with PRESS, VIP and the regression equation."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.models.ridge import Linear, Moments
from softgauge_trainer.models.scaled import Scaler

MOST_COMPONENTS = 40
MOST_LEFT_OUT = 200


class PLS(Linear):
    """PLS on standardised data. With no `components`, it takes the number with the least PRESS.

    PRESS is over `folds`, pairs of training and validation rows. With none it is leave-one-out, and beyond
    200 rows it leaves out each of 200 consecutive stretches.

    Learned: `components_`; `coef_` and `intercept_` in plant units; `standard_coef_`; `vip_` [F]; and
    `press_` for 1, 2, ... components, in the target's unit squared, which is empty if they were given.
    """

    def __init__(
        self, components: int | None = None, folds: Sequence[tuple[Ints, Ints]] | None = None
    ) -> None:
        self.components = components
        self.folds = folds

    def _fit(self, X: Floats, y: Floats) -> None:
        scaler = Scaler(X, y, "standard")
        X, y = scaler.inputs(X), scaler.target(y)
        moments = Moments.of(X, y)
        if self.components is None:
            self.press_ = self._press(X, y, moments) * scaler.target_spread**2
            # Past the inputs' rank the curve is flat but for rounding.
            self.components_ = int(np.argmax(self.press_ <= self.press_.min() * (1 + 1e-9))) + 1
        else:
            self.press_ = np.empty(0)
            self.components_ = min(self.components, X.shape[1])
        coefficients, weights, explained = _extract(moments, self.components_)
        self.standard_coef_ = coefficients[:, -1]
        self.coef_ = self.standard_coef_ * scaler.target_spread / scaler.spread
        self.intercept_ = scaler.target_mean - float(scaler.origin @ self.coef_)
        # VIP_j = sqrt(p · Σ_h r²(y, t_h) w_hj² / Σ_h r²(y, t_h))
        self.vip_ = np.sqrt(X.shape[1] * (weights**2 @ explained) / (explained.sum() or 1.0))

    def _press(self, X: Floats, y: Floats, whole: Moments) -> Floats:
        if self.folds is None:
            stretches = np.array_split(np.arange(len(y)), min(len(y), MOST_LEFT_OUT))
            splits = ((whole - Moments.of(X[rows], y[rows]), rows) for rows in stretches)
        else:
            splits = ((Moments.of(X[train], y[train]), rows) for train, rows in self.folds)
        press = np.zeros(min(X.shape[1], len(y) - 1, MOST_COMPONENTS))
        for known, rows in splits:
            coefficients, _, _ = _extract(known, len(press))
            estimates = (X[rows] - known.x / known.count) @ coefficients + known.y / known.count
            press += ((estimates - y[rows, None]) ** 2).sum(axis=0)
        return press


def _extract(moments: Moments, count: int) -> tuple[Floats, Floats, Floats]:
    """The coefficients after each component [F, count], the weights [F, count], and what each explains.

    This is the kernel algorithm, which needs only XᵀX and Xᵀy. It standardises these rows afresh, so that
    a row left out has no say in the scaling either.
    """
    xx, xy = moments.centred()
    variance = np.diag(xx) / moments.count
    inverse = np.where(variance > 1e-12, np.maximum(variance, 1e-12) ** -0.5, 0.0)
    xx, xy = xx * np.outer(inverse, inverse), xy * inverse
    weights, rotations, loadings = np.zeros((3, len(xy), count))
    gains, explained = np.zeros((2, count))
    for component in range(count):
        if (length := np.linalg.norm(xy)) <= 1e-11 * moments.count:
            break
        weight = xy / length
        rotation = weight - rotations @ (weight @ loadings)
        covariance = xx @ rotation
        if (energy := rotation @ covariance) <= 1e-12 * moments.count:
            break
        weights[:, component], rotations[:, component] = weight, rotation
        loadings[:, component] = covariance / energy
        gains[component] = (rotation @ xy) / energy
        explained[component] = gains[component] ** 2 * energy
        xy = xy - covariance * gains[component]
    return np.cumsum(rotations * gains, axis=1) * inverse[:, None], weights, explained
