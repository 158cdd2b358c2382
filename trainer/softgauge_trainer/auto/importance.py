"""What an input is worth to a model, with its lags and filters taken together."""

from typing import Any

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.regression import slopes_and_evidence
from softgauge_trainer.numerics.scaling import standardised, with_squares
from softgauge_trainer.numerics.series import CHANCE, USUAL_DRIFT, autocorrelation_time, changes, prewhitened
from softgauge_trainer.preparation.rows import Rows

MOST_CURVES = 3
LEAST_SHARE = 0.05
"""Of the squared errors. Over a long history, any plant shows slighter curves that are beyond chance."""
RAMP = 0.8
"""An effect whose correlation with time is above this has gone one way throughout the history."""


def input_swings(model: Any, rows: Rows, count: int) -> Floats:
    """How far the estimate moves, over `count` rows, when an input's recent history is another row's."""
    points, groups = rows.X[evenly(len(rows), count)], rows.groups
    others, own = np.random.default_rng(0).permutation(points), model.predict(points)
    swapped = (np.where(groups == group, others, points) for group in range(len(rows.inputs)))
    return np.array([np.std(model.predict(X) - own) for X in swapped])


def missed_curves(errors: Floats, rows: Rows) -> Floats:
    """The swing of each input's square, where that explains a model's `errors` beyond chance.

    Among many inputs a model finds its way by their slopes, and an effect that has an optimum has none.
    Related tags all bend at an upset, so the squares are taken by forward selection, and it counts once.
    """
    errors = changes(errors, USUAL_DRIFT)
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


def mere_trends(effects: Floats, errors: Floats) -> Bools:
    """Which of a linear model's `effects` [rows, inputs] are ramps, and share nothing else with the target.

    A fouling probe agrees with any target that drifts, in every fold too (spurious regression), and then
    leaves its range. A real effect also shows in what neither time nor the errors' own past tells.
    """
    time = standardised(np.arange(len(errors), dtype=float))
    ramps, kept = np.abs(time @ standardised(effects)) > RAMP * len(time), np.ones(effects.shape[1], bool)
    table = prewhitened(np.column_stack([effects, time, effects.sum(axis=1) + errors]), errors)
    # Related tags hide each other, so one goes at a time.
    while (kept & ramps).any():
        slopes, evidence = slopes_and_evidence(table[:, :-1] * np.r_[kept, 1], table[:, -1])
        evidence = np.where(kept & ramps, (np.sign(slopes) * evidence)[:-1], np.inf)
        if evidence.min() > CHANCE:
            break
        kept[evidence.argmin()] = False
    return ~kept
