"""The sensor beside simpler means of getting the same number."""

from dataclasses import dataclass

import numpy as np

from softgauge_trainer.numerics.figures import accuracy, rmse
from softgauge_trainer.report.evidence import Evidence

LEVEL = 0.02
"""Errors that differ by less than this share are called the same."""


@dataclass(frozen=True)
class Baseline:
    name: str
    meaning: str
    figures: dict[str, float | None]
    rmse: float
    sensor_rmse: float
    """Over the same measurements, since a baseline may have no answer for some."""

    @property
    def beaten(self) -> bool:
        return self.sensor_rmse < (1 - LEVEL) * self.rmse

    @property
    def wins(self) -> bool:
        return self.rmse < (1 - LEVEL) * self.sensor_rmse


def compare(evidence: Evidence) -> dict[str, Baseline]:
    """By the keys of `Evidence.baselines`. One that never answered is left out."""
    found, measured = {}, evidence.trial.measured
    for key, (name, meaning) in _descriptions(evidence).items():
        values = evidence.baselines.get(key, np.full(len(measured), np.nan))
        both = np.isfinite(values) & np.isfinite(evidence.errors)
        if both.any():
            figures = accuracy(values[both], measured[both], evidence.recipe.tolerance)
            found[key] = Baseline(name, meaning, figures, figures["rmse"] or 0.0, rmse(evidence.errors[both]))
    return found


def _descriptions(evidence: Evidence) -> dict[str, tuple[str, str]]:
    trained, spec = evidence.training is not None, evidence.spec
    analyser = spec.fallback or (spec.reference and spec.reference.kind == "analyser")
    return {
        "unaided": (
            ("With the analyser gone", "This sensor, long after the analyser fails")
            if analyser
            else ("With no references", "This sensor, if no result corrects it")
        ),
        "last_value": ("The last value", "The latest measurement that was known, repeated"),
        "linear": (
            "A linear model",
            "The same inputs, with no dynamics" if trained else "Fitted to other stretches of this data",
        ),
        "mean": ("The mean", "Of the training part" if trained else "Of this data, known only in hindsight"),
    }
