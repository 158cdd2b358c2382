"""From a recipe's `[model]` table and training rows to a fitted model in plant units."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.models import LSTM, PLS, ARDRidge, JustInTimeSVR, Scaled
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.models.scaled import Scaler
from softgauge_trainer.numerics.folds import forward_folds
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.tuning.job import SMALL_SWARM, Choice, TuningJob
from softgauge_trainer.tuning.methods import METHODS

LEAVE_ONE_OUT_ROWS = 100
TUNING_SHARE = 0.8


@dataclasses.dataclass(frozen=True)
class Fitted:
    model: Any
    """A fitted scikit-learn regressor that is also `Exportable`."""
    settings: ModelSettings
    """With every choice filled in: fitting with them gives the same model, without tuning.

    Only a just-in-time model tunes again, since its parameters differ by cluster.
    """
    validation_rmse: float | None
    """None if nothing was left to tune."""
    views: dict[str, Any]
    """Plain data for the report. Errors are in the target's unit, and lists over inputs follow X's columns.

    `convergence` is the least validation RMSE by generation, `stages` the validation RMSE by tree or epoch,
    `loss` the training RMSE by epoch, and `press` is by component. `equation` has `intercept` and
    `coefficients` in plant units, and `standardised`. PLS adds `vip`.
    """


def fit_model(
    settings: ModelSettings,
    X: Floats,
    y: Floats,
    *,
    gap: int = 0,
    steps: int = 1,
    groups: Ints | None = None,
    delays: Floats | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Fitted:
    """Tunes what `settings` leaves open, then fits. `X` [N, F] and `y` [N] are finite, and in time order.

    `gap` rows lie between training and validation, `steps` is the LSTM's taps of each input, and `progress`
    is told the share done. `groups` and `delays` are each column's input and its delay in ticks.
    """
    if settings.kind == "auto":
        raise ValueError("fit_model fits one kind of model; 'auto' is a choice among them")
    facts = settings.facts
    rows = evenly(len(y), settings.rows or min(facts.rows, max(facts.cells // X.shape[1], 2000)))
    gap = int(np.ceil(gap * len(rows) / len(y)))
    if len(rows) < len(y):
        X, y = X[rows], y[rows]
    report = progress or (lambda _: None)
    job = TuningJob(
        settings, X, y, gap, steps, seed, lambda share: report(TUNING_SHARE * share), ARDRidge(groups, delays)
    )
    fitted = {"pls": _fit_pls, "jit": _fit_just_in_time}.get(settings.kind, _fit_scaled)(job)
    report(1.0)
    return fitted


def _fit_scaled(job: TuningJob) -> Fitted:
    settings, method = job.settings, METHODS[job.settings.kind]
    choice, unit = Choice({}), 1.0
    if not settings.given().keys() >= set(settings.facts.tuned):
        scaler = Scaler(job.X, job.y, settings.scaling)
        choice = method.tune(dataclasses.replace(job, X=scaler.inputs(job.X), y=scaler.target(job.y)))
        unit = scaler.target_spread
    inner = method.build(job, choice.parameters)
    model = Scaled(inner, settings.scaling).fit(job.X, job.y)

    views: dict[str, Any] = {name: (unit * np.array(curve)).tolist() for name, curve in choice.curves.items()}
    scaler = model.scaler_
    if isinstance(model.model_, LSTM):
        views["loss"] = (np.sqrt(model.model_.losses_) * scaler.target_spread).tolist()
    if settings.kind == "linear":
        coefficients = model.model_.coef_ * scaler.target_spread / scaler.spread
        views["equation"] = _equation(job, coefficients)
    filled = replace(settings, **{name: getattr(inner, name) for name in settings.facts.parameters})
    return Fitted(model, filled, None if choice.rmse is None else float(unit * choice.rmse), views)


def _fit_pls(job: TuningJob) -> Fitted:
    """A few lab results are left out one at a time. Rows of a history, being alike, are not."""
    count = len(job.y)
    few = count <= LEAVE_ONE_OUT_ROWS and not job.gap
    folds = None if few or job.settings.components else forward_folds(count, gap=job.gap)
    model = PLS(job.settings.components, folds).fit(job.X, job.y)
    views: dict[str, Any] = {"vip": model.vip_.tolist(), "equation": _equation(job, model.coef_)}
    rmse = None
    if len(model.press_):
        views["press"] = model.press_.tolist()
        rmse = float(np.sqrt(model.press_.min() / (count - folds[0][1][0] if folds else count)))
    # The folds are of these rows alone, so the model must not carry them into a fit to others.
    model.set_params(components=model.components_, folds=None)
    return Fitted(model, replace(job.settings, components=model.components_), rmse, views)


def _fit_just_in_time(job: TuningJob) -> Fitted:
    settings = job.settings
    model = JustInTimeSVR(
        **settings.given(), tuner=settings.tuner, gap=job.gap, seed=job.seed, linear=job.linear
    )
    particles, generations = settings.particles or SMALL_SWARM, settings.generations or SMALL_SWARM
    model.set_params(particles=particles, generations=generations).fit(job.X, job.y)
    # A gateway uses each cluster's parameters. What tuning for each query would gain is in the views.
    model.set_params(tune="cluster")
    return Fitted(model, replace(settings, **model.chosen_), model.validation_rmse_, model.views_)


def _equation(job: TuningJob, coefficients: Floats) -> dict[str, Any]:
    """A least-squares line passes through the means."""
    return {
        "intercept": float(job.y.mean() - job.X.mean(axis=0) @ coefficients),
        "coefficients": coefficients.tolist(),
        "standardised": (coefficients * job.X.std(axis=0) / (job.y.std() or 1.0)).tolist(),
    }
