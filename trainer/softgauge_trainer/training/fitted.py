"""A fitted model, whether the engineer named its kind or left it to `auto`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.preparation.rows import FOLDS, Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.recipes.recipe import Recipe

Fit = Callable[[Rows], Any]
"""Fits a model that has `predict` and `to_graph`, with no more tuning."""


@dataclass(frozen=True)
class Candidate:
    name: str
    validation_rmse: float
    weight: float
    """Its share in the sensor."""
    remark: str = ""


@dataclass(frozen=True)
class FittedModel:
    recipe: Recipe
    """With every choice filled in."""
    signals: Signals
    rows: Rows
    """The training rows."""
    fit: Fit
    estimator: Any
    """Fitted to `rows`."""
    held_out: Floats
    """For each of `rows`, the estimate of a fit to earlier rows alone. NaN for the first ones."""
    candidates: tuple[Candidate, ...] = ()
    views: dict[str, Any] = field(default_factory=dict)
    """For the report: those of `fit_model`, and `selection`."""
    held_out_disagreement: Floats | None = None
    """The weighted standard deviation of the members behind each of `held_out`. None for a named model."""
    reweigh: "Callable[[Rows], FittedModel] | None" = None
    """Takes the rows of all the data. It gives this model with the `recipe`, `fit` and `candidates` of the
    stacking weights that count the test part as one more fold. All else stays that of the tested model."""


def held_out(fit: Fit, rows: Rows, folds: int = FOLDS) -> Floats:
    """Over the last `folds` folds."""
    estimates = np.full(len(rows), np.nan)
    for fold in rows.folds()[-folds:]:
        earlier, later = rows.split(fold)
        estimates[fold[1]] = fit(earlier).predict(later)
    return estimates
