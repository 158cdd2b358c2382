"""Training, from first step to last.

Every choice is made on the first part of the data. That sensor is exported, and tested through the engine on
the last part. Then the same model is fitted to all the data, since the last part is the most like tomorrow.
A blend's weights are then taken again, with the last part as one more fold.

The test part may show that a gain has changed, that an earlier stretch was faulty, or an input that acts only
at a load which the first part lacks. The tested model knows none of these. Where they change what the first
part teaches, the final model is chosen again with them.

Neither the test nor the final fit needs the other, so they run side by side.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as with_fields
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.file import SensorFile, open_sensor
from softgauge_edge.sensor.spec import Feature, Secondary
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.gains.study import with_step_tests
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import accuracy
from softgauge_trainer.numerics.parallel import in_parallel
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
from softgauge_trainer.training.holding import find_gains, fit_held, gains_to_test, hold_alike, record_gains
from softgauge_trainer.training.secondary import choose_secondary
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


class _Choice(NamedTuple):
    """A model, and what it was chosen on and with."""

    dataset: Dataset
    model: FittedModel
    gains: list[Gain]
    secondary: Secondary | None


class _Tested(NamedTuple):
    builder: SensorBuilder
    shown: Rows
    fitted: Floats
    trial: Trial
    baselines: dict[str, Floats]
    figures: dict[str, float | None]


class _Final(NamedTuple):
    """What the sensor file is made of."""

    dataset: Dataset
    model: FittedModel
    gains: list[Gain]
    rows: Rows
    builder: SensorBuilder


def train_sensor(history: History, recipe: Recipe, progress: Progress = quiet) -> Training:
    started = time.monotonic()
    # The matrices are small: more threads only wait for each other, and make results depend on their number.
    with threadpool_limits(1), ThreadPoolExecutor(1) as beside:
        progress("Preparing", 0)
        dataset, fit = prepare(history, with_fields(recipe, refit=False)), _Fitter(progress)
        whole = vetted(dataset, with_test=True)
        if recipe.signs:
            progress("Identifying gains", 0)
        early, *of_whole = in_parallel(find_gains, [dataset, whole] if recipe.refit else [dataset])
        again = of_whole[0] if of_whole else early
        gains = gains_to_test(early, again)
        dataset, whole = _with_step_tests(dataset, gains), _with_step_tests(whole, again)
        model = fit_held(dataset, gains, fit)
        first_part = _Choice(dataset, model, gains, choose_secondary(dataset, model, gains))

        testing = beside.submit(_test, first_part)
        if recipe.refit:
            progress("Fitting to all the data", 0)
            final = _refit(_chosen_again(first_part, whole, again, fit, progress))
        progress("Testing", 0)
        tested = testing.result()
        if not recipe.refit:
            final = _as_tested(first_part, whole, tested.builder)

        dataset, model, gains, rows, builder = final
        model, found = replace(model, recipe=builder.recipe), effects(builder.heads["value"], rows)
        first, last = ((dataset.first + rows.ticks[[0, -1]]) * dataset.timing.period).tolist()
        figures = tested.figures | {"trained_from": first, "trained_until": last}
        onnx = builder.export(figures, record_gains(dataset, model, rows, gains, found))
    return Training(
        onnx,
        open_sensor(onnx, "The new sensor"),
        dataset,
        model,
        tested.shown,
        tested.fitted,
        tested.trial,
        tested.baselines,
        found,
        findings(dataset, model, found),
        time.monotonic() - started,
    )


def _with_step_tests(dataset: Dataset, gains: list[Gain]) -> Dataset:
    for gain in gains:
        dataset = with_step_tests(dataset, gain.automatic)
    return dataset


def _test(choice: _Choice) -> _Tested:
    dataset, model, gains, secondary = choice
    rows, estimator, held_out = model.rows, model.estimator, (model.held_out, model.held_out_disagreement)
    builder = SensorBuilder(
        dataset, model.recipe, model.signals, rows, estimator, *held_out, gains, secondary
    )
    sensor = open_sensor(builder.export({}), "The new sensor")
    trial = run_trial(Replay(sensor, dataset.history), dataset.timing, dataset.labels, len(dataset.train))
    baselines, shown = _baselines(dataset, model, builder, trial), rows[evenly(len(rows), SHOWN_ROWS)]
    fitted = estimator.predict(shown.X)
    figures = {f"test_{name}": value for name, value in trial.figures(dataset.recipe.tolerance).items()}
    figures["train_rmse"] = accuracy(fitted, shown.y)["rmse"]
    figures |= {f"{name}_rmse": accuracy(own, trial.measured)["rmse"] for name, own in baselines.items()}
    return _Tested(builder, shown, fitted, trial, baselines, figures)


def _chosen_again(
    first_part: _Choice, whole: Dataset, again: list[Gain], fit: "_Fitter", progress: Progress
) -> _Choice:
    """For the whole history, whose gains are `again`. The model stays unless the test part overturns it."""
    dataset, model, gains, secondary = first_part
    if dataset.recipe.finds_inputs and overlooks_a_regime(whole, model.rows.features):
        model, gains = fit_held(whole, again, _Fitter(progress, with_test=True)), again
    elif _faulty(whole) != _faulty(dataset) or not hold_alike(gains, again):
        model, gains = fit_held(whole, again, fit), again
    elif not any(gain.held for gain in again):
        gains = again
    return _Choice(whole, model, gains, secondary)


def _as_tested(first_part: _Choice, whole: Dataset, builder: SensorBuilder) -> _Final:
    dataset, model, gains, _ = first_part
    later = [stretch for stretch in whole.stretches if stretch.first > dataset.train.ticks[-1]]
    return _Final(replace(dataset, stretches=dataset.stretches + later), model, gains, model.rows, builder)


def _refit(choice: _Choice) -> _Final:
    whole, model, gains, secondary = choice
    faulty = in_faulty(whole.stretches, np.arange(len(model.signals.values)))
    signals = with_ranges(model.signals.without(faulty) if faulty.any() else model.signals, whole.labels)
    rows = gather(whole, signals, model.rows.features, whole.labels)
    model = model.reweigh(rows) if model.reweigh else model
    recipe, held_out = with_fields(model.recipe, refit=True), _held_out(model, rows)
    builder = SensorBuilder(whole, recipe, signals, rows, model.fit(rows), *held_out, gains, secondary)
    return _Final(whole, model, gains, rows, builder)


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
