"""What simpler means would have said for each measurement of a trial."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Feature, Sensor
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.training.trial import Trial
from softgauge_trainer.tuning import fit_model

STRETCHES = 5
GAINS = (0.03, 0.1, 0.2, 0.4, 0.7, 1.0)


def present(features: Iterable[Feature], target: str) -> tuple[Feature, ...]:
    """The linear baseline's features: the same inputs, with no dynamics."""
    return tuple(Feature(input=name) for name in dict.fromkeys(f.input for f in features) if name != target)


def on_the_same_rows(found: dict[str, Floats], trial: Trial, timed: bool) -> dict[str, Floats]:
    """With the trial's own baselines, and each answering just the measurements that the sensor did.

    Where one has no answer, as before the first reference, it is given the sensor's, which favours neither.
    """
    if timed:
        found = found | {"last_value": trial.last_known(trial.known)}
    if timed and reads_target(trial.spec) and "mean" in found:
        found["references"] = _references_alone(trial, float(found["mean"][0]))
    answered = np.isfinite(trial.estimated)
    return {
        name: np.where(np.isfinite(values) & answered, values, trial.estimated)
        for name, values in found.items()
    }


def reads_target(spec: Sensor) -> bool:
    """Whether the running sensor is told measurements, as references or as an input."""
    return bool(spec.reference) or any(feature.input == spec.target for feature in spec.features)


def _references_alone(trial: Trial, mean: float) -> Floats:
    """The references smoothed exponentially and drawn towards the mean, as well as hindsight can."""
    forecasts = []
    for gain in GAINS:
        smoothed = lfilter([gain], [1, gain - 1], trial.known - mean)
        offset = np.nan_to_num(trial.last_known(smoothed))
        share = offset @ (trial.measured - mean) / (offset @ offset or 1.0)
        forecasts.append(mean + np.clip(share, 0, 1) * offset)
    best = min(forecasts, key=lambda forecast: rmse(forecast - trial.measured))
    return np.where(trial.latest >= 0, best, np.nan)


def answers(estimator: Any, X: Floats) -> Floats:
    """A missing feature is taken at its mean, since the sensor too goes on without a minor input."""
    known = np.isfinite(X)
    if not known.any(axis=0).all():
        return np.full(len(X), np.nan)
    return estimator.predict(np.where(known, X, np.nanmean(X, axis=0)))


def linear(X: Floats, y: Floats, asked: Floats) -> Floats:
    return answers(fit_model(ModelSettings(kind="linear"), X, y).model, asked)


def cross_validated_linear(X: Floats, y: Floats) -> Floats:
    """With no training part, each stretch is estimated from the others."""
    stretches, whole = np.arange(len(y)) * STRETCHES // len(y), np.isfinite(X).all(axis=1)
    X = np.where(np.isfinite(X), X, X[whole].mean(axis=0))
    parts = (stretches == stretch for stretch in range(STRETCHES))
    return np.concatenate([linear(X[~own], y[~own], X[own]) for own in parts])


def unaided_output(spec: Sensor) -> str:
    """The graph's output that stands once the target's own analyser is gone, or an input's if it has none."""
    echoes = any(feature.input == spec.target for feature in spec.features)
    return "fallback" if spec.fallback and (echoes or not spec.reference) else "value"
