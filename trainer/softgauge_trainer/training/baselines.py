"""What simpler means would have said for each measurement of a trial. NaN where they have no answer."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Feature, Sensor
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.tuning import fit_model

STRETCHES = 5


def present(features: Iterable[Feature], target: str) -> tuple[Feature, ...]:
    """The linear baseline's features: the same inputs, with no dynamics."""
    return tuple(Feature(input=name) for name in dict.fromkeys(f.input for f in features) if name != target)


def answers(estimator: Any, X: Floats) -> Floats:
    estimates, whole = np.full(len(X), np.nan), np.isfinite(X).all(axis=1)
    if whole.any():
        estimates[whole] = estimator.predict(X[whole])
    return estimates


def linear(X: Floats, y: Floats, asked: Floats) -> Floats:
    return answers(fit_model(ModelSettings(kind="linear"), X, y).model, asked)


def cross_validated_linear(X: Floats, y: Floats) -> Floats:
    """With no training part, each stretch is estimated from the others."""
    stretches = np.arange(len(y)) * STRETCHES // len(y)
    parts = (stretches == stretch for stretch in range(STRETCHES))
    return np.concatenate([linear(X[~own], y[~own], X[own]) for own in parts])


def unaided_output(spec: Sensor) -> str:
    """The graph's output that stands once the target's own analyser is gone, or an input's if it has none."""
    echoes = any(feature.input == spec.target for feature in spec.features)
    return "fallback" if spec.fallback and (echoes or not spec.reference) else "value"
