"""Training, from first step to last.

Every choice is made on the first part of the data. That sensor is exported, and tested through the engine on
the last part. Then the same model is fitted to all the data, since the last part is the most like tomorrow.
A blend's weights are then taken again, with the last part as one more fold.

The test part may show a gain, as in a late step test, that an earlier stretch was faulty, or an input that
acts only at a load which the first part lacks. The tested model knows none of these. Where they change what
the first part teaches, the final model is chosen again with them.
"""

import time
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as with_fields
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.file import SensorFile, open_sensor
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import accuracy
from softgauge_trainer.preparation.dataset import Dataset, prepare, vetted, with_ranges
from softgauge_trainer.preparation.rows import Rows, gather
from softgauge_trainer.preparation.stretches import in_faulty
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.replaying.replay import Replay
from softgauge_trainer.selection.search import overlooks_a_regime
from softgauge_trainer.training.automatic import fit_auto
from softgauge_trainer.training.baselines import answers, linear, on_the_same_rows, present, unaided_output
from softgauge_trainer.training.building import SensorBuilder
from softgauge_trainer.training.effects import Effect, effects
from softgauge_trainer.training.explicit import fit_named
from softgauge_trainer.training.features import FeatureSet, choose_features
from softgauge_trainer.training.findings import findings
from softgauge_trainer.training.fitted import FittedModel
from softgauge_trainer.training.holding import find_gains, fit_held, hold_alike, record_gains
from softgauge_trainer.training.trial import Trial, run_trial

SHOWN_ROWS = 3000


@dataclass(frozen=True)
class Training:
    onnx: bytes
    sensor: SensorFile
    dataset: Dataset
    model: FittedModel
    shown: Rows
    """Training rows, thinned, since a just-in-time model takes a fit for each."""
    fitted: Floats
    """The tested model's estimates for them."""
    trial: Trial
    baselines: dict[str, Floats]
    """What simpler means would have said, for each of the trial's measurements."""
    effects: list[Effect]
    warnings: list[str]
    seconds: float


def train_sensor(history: History, recipe: Recipe, progress: Progress = quiet) -> Training:
    started = time.monotonic()
    # The matrices are small: more threads only wait for each other, and make results depend on their number.
    with threadpool_limits(1):
        progress("Preparing", 0)
        dataset, fit = prepare(history, with_fields(recipe, refit=False)), _Fitter(progress)
        dataset, identified = find_gains(dataset, progress)
        model = fit_held(dataset, identified, fit)

        progress("Testing", 0)
        rows, estimator, signals = model.rows, model.estimator, model.signals
        held_out = model.held_out, model.held_out_disagreement
        builder = SensorBuilder(dataset, model.recipe, signals, rows, estimator, *held_out, identified)
        tested = open_sensor(builder.export({}), "The new sensor")
        trial = run_trial(Replay(tested, history), dataset.timing, dataset.labels, len(dataset.train))
        baselines, shown = _baselines(dataset, model, builder, trial), rows[evenly(len(rows), SHOWN_ROWS)]
        fitted = estimator.predict(shown.X)
        figures = {f"test_{name}": value for name, value in trial.figures(recipe.tolerance).items()}
        figures["train_rmse"] = accuracy(fitted, shown.y)["rmse"]
        figures |= {f"{name}_rmse": accuracy(own, trial.measured)["rmse"] for name, own in baselines.items()}

        whole = vetted(dataset, with_test=True)
        if not recipe.refit:
            later = [stretch for stretch in whole.stretches if stretch.first > dataset.train.ticks[-1]]
            dataset = replace(dataset, stretches=dataset.stretches + later)
        else:
            progress("Fitting to all the data", 0)
            whole, again = find_gains(whole, progress)
            if dataset.recipe.finds_inputs and overlooks_a_regime(whole, model.rows.features):
                model, identified = fit_held(whole, again, _Fitter(progress, with_test=True)), again
            elif _faulty(whole) != _faulty(dataset) or not hold_alike(identified, again):
                model, identified = fit_held(whole, again, fit), again
            elif not any(gain.held for gain in again):
                identified = again
            dataset, faulty = whole, in_faulty(whole.stretches, np.arange(len(signals.values)))
            signals = with_ranges(
                model.signals.without(faulty) if faulty.any() else model.signals, dataset.labels
            )
            rows = gather(dataset, signals, model.rows.features, dataset.labels)
            model = model.reweigh(rows) if model.reweigh else model
            model = replace(model, recipe=with_fields(model.recipe, refit=True))
            held_out, estimator = _held_out(model, rows), model.fit(rows)
            builder = SensorBuilder(dataset, model.recipe, signals, rows, estimator, *held_out, identified)
        model = replace(model, recipe=builder.recipe)
        learned = (dataset.first + rows.ticks[[0, -1]]) * dataset.timing.period
        figures["trained_from"], figures["trained_until"] = learned.tolist()
        found = effects(estimator, rows)
        onnx = builder.export(figures, record_gains(dataset, model, rows, identified, found))
    training = Training(
        onnx,
        open_sensor(onnx, "The new sensor"),
        dataset,
        model,
        shown,
        fitted,
        trial,
        baselines,
        found,
        [],
        0.0,
    )
    return replace(training, warnings=findings(dataset, model, found), seconds=time.monotonic() - started)


class _Fitter:
    """The search for features takes longest, and is not made again where only a gain has been refined."""

    def __init__(self, progress: Progress, with_test: bool = False) -> None:
        self._progress, self._with_test = progress, with_test
        self._chosen: dict[tuple[object, ...], FeatureSet] = {}

    def __call__(self, dataset: Dataset) -> FittedModel:
        if (key := (dataset.candidates, _faulty(dataset))) not in self._chosen:
            searched = dataset
            if self._with_test:
                searched = replace(dataset, train=dataset.labels, test=dataset.test[:0])
            self._chosen[key] = choose_features(searched, self._progress)
        fit = fit_auto if dataset.recipe.model.kind == "auto" else fit_named
        return fit(dataset, self._chosen[key], self._progress)


def _faulty(dataset: Dataset) -> bytes:
    """Which rows of the training part are in bad stretches."""
    return in_faulty(dataset.stretches, dataset.train.ticks).tobytes()


def _held_out(model: FittedModel, rows: Rows) -> tuple[Floats, Floats | None]:
    """For all rows: the held-out estimates and disagreement, then the tested model's for the test part."""
    known, later = model.rows.ticks, rows.ticks > model.rows.ticks[-1]
    place = np.minimum(known.searchsorted(rows.ticks), len(known) - 1)
    # Long histories are thinned, each time to other rows, so an error stands in for its near neighbour's.
    estimates = rows.y - (model.rows.y - model.held_out)[place]
    spread = None if model.held_out_disagreement is None else model.held_out_disagreement[place]
    if later.any():
        estimates[later] = model.estimator.predict(rows.X[later])
        if spread is not None:
            spread[later] = model.estimator.disagreement.predict(rows.X[later])
    return estimates, spread


def _baselines(
    dataset: Dataset, model: FittedModel, builder: SensorBuilder, trial: Trial
) -> dict[str, Floats]:
    def on_test(features: tuple[Feature, ...]) -> Floats:
        return model.signals.features(features, dataset.test.ticks, dataset.timing.window)

    rows = model.rows
    baselines = {"mean": np.full(len(trial.measured), rows.y.mean())}
    if features := present(rows.features, dataset.recipe.target):
        plain = gather(dataset, model.signals, features, dataset.train)
        baselines["linear"] = linear(plain.X, plain.y, on_test(features))
    if "fallback" in builder.heads or dataset.timing.every:
        baselines["unaided"] = answers(builder.heads[unaided_output(builder.spec)], on_test(rows.features))
    return on_the_same_rows(baselines, trial, dataset.history.timed)
