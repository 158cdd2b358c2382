"""Permutation importance, with an input's lags and filters permuted together."""

from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.scaling import with_squares
from softgauge_trainer.numerics.series import CHANCE, USUAL_DRIFT, autocorrelation_time, changes
from softgauge_trainer.preparation.rows import Rows

MOST_CURVES = 3
LEAST_SHARE = 0.05
"""Of the squared errors. Over a long history, any plant shows slighter curves that are beyond chance."""


def input_swings(model: Any, rows: Rows, count: int) -> Floats:
    """How far the estimate moves, over `count` rows, when an input's recent history is another row's."""
    points, groups = rows.X[evenly(len(rows), count)], rows.groups
    others, own = np.random.default_rng(0).permutation(points), model.predict(points)
    swapped = (np.where(groups == group, others, points) for group in range(len(rows.inputs)))
    return np.array([np.std(model.predict(X) - own) for X in swapped])


def missed_curves(model: Any, rows: Rows) -> Floats:
    """The swing of each input's square, where that explains the model's errors beyond chance.

    Among many inputs a model finds its way by their slopes, and an effect that has an optimum has none.
    Related tags all bend at an upset, so the squares are taken by forward selection, and it counts once.
    """
    errors = changes(rows.y - model.predict(rows.X), USUAL_DRIFT)
    squares = changes(with_squares(rows.X)[:, len(rows.features) :], USUAL_DRIFT)
    sizes, swings = np.maximum(np.sum(squares**2, axis=0), 1e-300), np.zeros(len(rows.inputs))
    for _ in range(MOST_CURVES):
        slopes = errors @ squares / sizes
        best = int(np.argmax(slopes**2 * sizes))
        least = max(LEAST_SHARE, CHANCE * autocorrelation_time(errors) / len(errors))
        if slopes[best] ** 2 * sizes[best] <= least * (errors @ errors):
            break
        swings[rows.groups[best]] += np.sqrt(2) * abs(slopes[best])
        errors = errors - slopes[best] * squares[:, best]
    return swings
