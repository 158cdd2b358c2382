"""A sensor file held against new data. It needs nothing from the training but the file."""

import math

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sensor.tags import running_input, tags_of
from softgauge_edge.sensor.verdict import NOT_JUDGED
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.dataset import (
    LEAK_ROWS,
    UNSTEADY,
    Labels,
    label,
    leaks_among,
    running_ticks,
    sift,
    tally,
)
from softgauge_trainer.preparation.labels import measure
from softgauge_trainer.preparation.new_data import for_testing, misfits
from softgauge_trainer.preparation.rows import MOST_CELLS, Rows
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.preparation.steady_recipe import steady_ticks
from softgauge_trainer.preparation.timing import MAX_CELLS, Timing, plan_timing
from softgauge_trainer.preparation.wiring import Wiring
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.replaying.feed import HistoryFeed, tick_span
from softgauge_trainer.replaying.replay import Replay
from softgauge_trainer.report.document import Report
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.training.baselines import (
    answers,
    cross_validated_linear,
    on_the_same_rows,
    present,
    unaided_output,
)
from softgauge_trainer.training.effects import Effect, effects
from softgauge_trainer.training.trial import run_trial

FEWEST_ROWS = 10


class _Graph:
    """One output of a sensor's graph, as an estimator."""

    def __init__(self, sensor: SensorFile, output: str) -> None:
        self._model, self._output = Model(sensor.session, sensor.spec), output

    def predict(self, X: Floats) -> Floats:
        return self._model(X)[self._output]


def evaluate(
    sensor: SensorFile, history: History, tolerance: float | None = None, progress: Progress = quiet
) -> Report:
    spec = sensor.spec
    history, recipe = for_testing(spec, history)
    recipe, replay = _with_tolerance(recipe, tolerance), Replay(sensor, history)
    if len(replay.feed.span) * len(spec.inputs) > MAX_CELLS:
        raise InputError(f"This data makes over {MAX_CELLS:,} input values. Evaluate a shorter stretch.")
    timing = plan_timing(recipe, history, replay.period)
    with threadpool_limits(1):
        progress("Preparing", 0)
        signals, labels, removed = _prepare(spec, recipe, history, timing)
        progress("Estimating", 0)
        trial = run_trial(replay, timing, labels)
        progress("Comparing", 0)
        baselines, found = _study(sensor, signals, labels, timing)
        leaks = _leaks(spec, recipe, history, signals, labels, timing) if spec.verdict == NOT_JUDGED else {}
    # With hindsight, the mean of one value is perfect.
    if np.ptp(labels.values) > 0:
        baselines["mean"] = np.full(len(labels), labels.values.mean())
    warnings = list(misfits(spec, history))
    baselines, missing = on_the_same_rows(baselines, trial, history.timed), signals.missing(labels.ticks)
    return Report(
        Evidence(sensor, recipe, history, trial, baselines, found, removed, warnings, leaks, missing)
    )


def _with_tolerance(recipe: Recipe, tolerance: float | None) -> Recipe:
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance must be a number above 0, and it is {tolerance:g}.")
    return replace(recipe, tolerance=tolerance or recipe.tolerance)


def _prepare(
    spec: Sensor, recipe: Recipe, history: History, timing: Timing
) -> tuple[Signals, Labels, dict[str, Labels]]:
    """The sensor's inputs as it sees them, and the target through the same rules as in training."""
    wiring, averaged = Wiring(recipe, timing), spec.aggregate == "mean"
    # A reference keeps the faults found in training, which a short or wholly faulty history cannot show.
    target = spec.reference.input if spec.reference else wiring.target()
    for tag in tags_of([target]):
        try:
            history.resolve(tag)
        except InputError as error:
            raise InputError(f"An evaluation needs the target, to compare with. {error}") from error
    switch = [running_input(spec.running)] if spec.running else []
    load = [wiring.input(recipe.steady.tag)] if recipe.steady else []
    feed = HistoryFeed(
        history, timing.period, tags_of([*spec.inputs, *switch, *load, target]), target, averaged
    )
    blocks = list(feed.blocks())
    measured = measure(target, feed, blocks, averaged, wiring.rules(spec.target).find_faults)
    running = running_ticks(switch, feed, blocks, timing)
    labels, removed = label(measured, running, timing, recipe)
    if recipe.steady:
        readings = read(blocks, load, feed.columns, averaged)[:, 0]
        settings = replace(recipe.steady, stretch=None)
        steady, _ = steady_ticks(readings, settings, timing, feed.span.start, len(readings), None)
        labels = sift(labels, removed, UNSTEADY, steady[labels.ticks])
    if not labels:
        raise InputError(
            f"The data has no usable value of the target {spec.target!r}.{tally(removed)} Give data from a "
            "time when it was measured."
        )
    signals = Signals.clean(
        spec.inputs, read(blocks, spec.inputs, feed.columns, averaged), timing.hold, running
    )
    return signals, labels, removed


def _study(
    sensor: SensorFile, signals: Signals, labels: Labels, timing: Timing
) -> tuple[dict[str, Floats], list[Effect]]:
    """The baselines `unaided` and `linear` for each label, and the effects, where the data allows."""
    spec = sensor.spec
    found, step = {}, MOST_CELLS // len(spec.features)
    if spec.fallback or spec.reference:
        unaided = _Graph(sensor, unaided_output(spec))
        parts = (labels.ticks[start : start + step] for start in range(0, len(labels), step))
        tables = (signals.features(spec.features, ticks, timing.window) for ticks in parts)
        found["unaided"] = np.concatenate([answers(unaided, X) for X in tables])
    some = labels[evenly(len(labels), step)]
    X = signals.features(spec.features, some.ticks, timing.window)
    rows = Rows(spec.features, some.ticks, X, some.values)[np.all(np.isfinite(X), axis=1)]
    if len(rows) < FEWEST_ROWS or not np.ptp(rows.y):
        return found, []
    if plain := present(spec.features, spec.target):
        found["linear"] = cross_validated_linear(
            signals.features(plain, labels.ticks, timing.window), labels.values
        )
    return found, effects(_Graph(sensor, "value"), rows)


def _leaks(
    spec: Sensor, recipe: Recipe, history: History, signals: Signals, labels: Labels, timing: Timing
) -> dict[str, str]:
    """The search that training makes, for a file that does not hold what that found."""
    labels = labels[-LEAK_ROWS:]
    ticks = labels.ticks + timing.lead
    names = {feature.input for feature in spec.features} - {spec.target}
    readings = {name: signals.values[ticks, signals.column(name)] for name in sorted(names)}
    instants = (tick_span(history, timing.period).start + ticks) * to_ns(timing.period)
    return leaks_among(history, recipe, readings, labels.values, instants)
