"""How each kind of model is tuned. It looks at a bounded sample, so its time does not grow with the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from softgauge_trainer import models
from softgauge_trainer.models.kernel import usual_width
from softgauge_trainer.models.lstm import BATCH_ROWS
from softgauge_trainer.models.nystroem import Nystroem
from softgauge_trainer.models.regressor import Regressor
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.tuning.job import Choice, TuningJob

TUNING_CENTRES = 500
LSTM_WORK = 40_000
"""Batches × steps in one training run, when the recipe gives no epochs. A batch itself costs seven steps."""


def _linear(job: TuningJob) -> Choice:
    sample = job.sample(50_000)
    size = len(job.y) * float(job.X.var(axis=0).mean() or 1.0)
    return job.search(sample.ridge_error(sample.X, True), {"alpha": (1e-8 * size, 100 * size)})


def _kernel_ridge(job: TuningJob, rows: int = 12_000) -> Choice:
    sample = job.sample(rows)
    centres = min(job.settings.centres or TUNING_CENTRES, TUNING_CENTRES)

    @cache
    def curve(width: float) -> Callable[[float], float]:
        features = Nystroem(sample.X, width, centres, job.seed).grow(centres).features
        return sample.ridge_error(features, job.settings.kind == "lssvm")

    usual = usual_width(sample.X)
    ranges = {"C": (1e-3, 1e4), "width": (usual / 10, usual * 20)}
    return job.search(lambda C, width: curve(width)(1 / C), ranges)


def _svr(job: TuningJob) -> Choice:
    # The LSSVM is far cheaper to tune, and likes the same width. Its loss has the slope C × error.
    cousin = ModelSettings(kind="lssvm", width=job.settings.width)
    guide = _kernel_ridge(replace(job, settings=cousin, progress=lambda _: None), rows=3000)
    usual, spread = usual_width(job.X), float(job.y.std()) or 1.0
    typical = max(guide.rmse or 0.0, 1e-3 * spread)
    start = {"C": guide.parameters["C"] * typical, "width": guide.parameters["width"], "epsilon": typical / 4}
    ranges = {
        "C": (spread / 300, spread * 300),
        "width": (usual / 10, usual * 20),
        "epsilon": (spread / 200, spread / 2),
    }
    sample = job.sample(2000)
    return job.search(
        lambda C, width, epsilon: sample.error(models.SVR(C / sample.share, width, epsilon)), ranges, start
    )


def _elm(job: TuningJob) -> Choice:
    sample = job.sample(12_000)
    model = models.ELM(**job.settings.given(), seed=job.seed).fit(sample.X, sample.y)
    curve = sample.ridge_error(model.activations(sample.X), True)
    return job.search(lambda C: curve(1 / C), {"C": (1e-5, 1e7)})


def _back_propagation(job: TuningJob) -> Choice:
    sample = job.sample(2000, cells=100_000)
    model = models.BackPropagation(**job.settings.given(), seed=job.seed)
    return job.search(
        lambda alpha: sample.error(model.set_params(alpha=alpha * sample.share)),
        {"alpha": (1e-3, 1e3)},
        start={"alpha": 1.0},
    )


def _trees(job: TuningJob) -> Choice:
    """One run of each size of tree gives the error of every number of them."""
    sample, given = job.sample(12_000, cells=400_000), job.settings.given()
    sizes = [given["leaves"]] if "leaves" in given else [4, 16]
    choices = []
    for leaves in sizes:
        model = models.BoostedTrees(**{"trees": 400, **given, "leaves": leaves}, seed=job.seed)
        curve = sample.rmse(
            model.fit(sample.X[train], sample.y[train]).stages(sample.X[rows]) for train, rows in sample.folds
        )
        trees = given.get("trees", int(np.argmax(curve <= curve.min() * 1.002)) + 1)
        choices.append(Choice({"trees": trees, "leaves": leaves}, curve[trees - 1], {"stages": list(curve)}))
        job.progress(len(choices) / len(sizes))
    return min(choices, key=lambda choice: choice.rmse or 0.0)


def _lstm(job: TuningJob) -> Choice:
    """The epoch with the least error on the last fold, of as many as the time allows."""
    sample = job.sample(len(job.y), cells=job.X.size)
    train, rows = sample.folds[-1]
    model = models.LSTM(job.steps, seed=job.seed, linear=job.linear)
    work = np.ceil(len(job.y) / BATCH_ROWS) * (job.steps + 7)
    epochs = int(np.clip(LSTM_WORK // work, 5, model.epochs))
    model.set_params(**{"epochs": epochs} | job.settings.given())
    curve = []
    for trained in model.train(sample.X[train], sample.y[train]):
        curve.append(
            float(np.sqrt(np.mean((trained.predict_unchecked(sample.X[rows]) - sample.y[rows]) ** 2)))
        )
        job.progress(len(curve) / epochs)
    return Choice({"epochs": int(np.argmin(curve)) + 1}, min(curve), {"stages": curve})


@dataclass(frozen=True)
class Method:
    estimator: type[Regressor]
    tune: Callable[[TuningJob], Choice]

    def build(self, job: TuningJob, chosen: dict[str, Any]) -> Regressor:
        offered = (
            {"steps": job.steps, "seed": job.seed, "compress": True, "linear": job.linear}
            | job.settings.given()
            | chosen
        )
        model = self.estimator()
        return model.set_params(**{name: offered[name] for name in model.get_params() if name in offered})


METHODS = {
    "linear": Method(models.Ridge, _linear),
    "svr": Method(models.SVR, _svr),
    "kelm": Method(models.KELM, _kernel_ridge),
    "lssvm": Method(models.LSSVM, _kernel_ridge),
    "elm": Method(models.ELM, _elm),
    "bp": Method(models.BackPropagation, _back_propagation),
    "trees": Method(models.BoostedTrees, _trees),
    "lstm": Method(models.LSTM, _lstm),
}
