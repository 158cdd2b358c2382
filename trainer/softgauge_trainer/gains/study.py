"""The gains of a training: identified for the inputs that the plant moves, and checked for the others."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from msgspec.structs import replace
from scipy.ndimage import distance_transform_cdt

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import NORMAL_90, Feature
from softgauge_trainer.gains.causality import Causality
from softgauge_trainer.gains.identification import MODEL_ERROR, ResponseFit, possible_taps
from softgauge_trainer.gains.instruments import find_instruments, followers
from softgauge_trainer.gains.measurements import Measurements
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.dataset import Dataset, Labels, prepare
from softgauge_trainer.preparation.ranges import believable
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.stretches import in_faulty
from softgauge_trainer.selection.taps import longest_reach

MOST_ROWS, FEWEST_ROWS, MOST_TAGS = 16_000, 30, 60
FINEST_SECONDS = 10
"""A long history is thinned, but to no coarser rows than these, which still resolve a loop."""
MOST_CELLS, LEAST_FREEDOM = 30_000_000, 0.02
OF_MOVED, OF_OTHERS = 0.15, 0.35
"""How plain a result must be. An input that is known to be moved is likelier to have one."""
MOST_MOVED_ROWS = 24_000
OLDER = (0.5, 1.0)
"""In mean delays of the response."""
AGREED = 0.3
"""Fits agree if all lie within this share of the gain."""
UNSETTLED = 0.25
"""A response outlasts the moves if its mean delay is over this share of the longest that is tried."""
DEBUG=True
CHECKED_ROWS, CHECKED_FEATURES = 6000, 300


def identify_moved(dataset: Dataset) -> list[Gain]:
    """Of each candidate with a `sign`. An analyser is none that the plant moves."""
    recipe, signals = dataset.recipe, dataset.signals
    signed = [name for name in dataset.candidates if name in recipe.signs]
    moved = [name for name in signed if signals.input(name).kind == "tag"]
    if not moved:
        return []
    inputs, dataset = dataset.candidates, _with_every_tag(dataset, signed)
    # A step test is often the last thing in a history.
    labels = _sound(dataset, dataset.labels if recipe.refit else dataset.train)
    recent = labels[:: _stride(dataset, labels)][-MOST_ROWS:]
    names = _most_related(dataset, recent, signed, recipe.inputs or ())
    causality, found = _causality(dataset, dataset.signals, names, recent), []
    for name in moved:
        column = names.index(name)
        results = [names[at] for at in causality.results(column, OF_MOVED) if names[at] not in signed]
        ranked = (names[at] for at in np.argsort(-causality.relevance(column), kind="stable"))
        others = [other for other in ranked if other != name and other not in results]
        instruments = find_instruments(dataset, labels, name, others)
        others = [other for other in others if other not in instruments.tags]
        study, gain = _Study(dataset, name, others, inputs), None
        if instruments.moves.size:
            gain = study.from_moves(labels, instruments.moves)
        if gain is None or gain.doubt == "still":
            gain = study.from_fits(recent, causality, column) or gain
        if gain is None:
            continue
        if (given := recipe.tags[name].gain) is not None:
            gain = _as_given(gain, given)
        elif gain.responds and gain.value * recipe.signs[name] < 0:
            gain = replace(gain, doubt="sign")
        results = [result for result in (*results, *study.results) if result not in instruments.tags]
        followers = tuple(result for result in dict.fromkeys(results) if result in inputs)
        found.append(replace(gain, results=followers, setpoint=instruments.setpoint, automatic=instruments.automatic))
    return found


class _Study:
    """Of one moved input. `others` are the disturbances, the most relevant first."""

    def __init__(self, dataset: Dataset, name: str, others: Sequence[str], inputs: Collection[str]) -> None:
        self._dataset, self._name, self._others, self._inputs = dataset, name, list(others), inputs
        self.results: list[str] = []

    def from_moves(self, labels: Labels, moves: Floats) -> Gain | None:
        """On the rows that are nearest to the instruments' moves."""
        moved = np.r_[False, np.diff(moves, axis=0).any(axis=1)]
        labels = labels[:: _stride(self._dataset, labels)]
        distances = distance_transform_cdt(~moved)[labels.ticks]
        data = self._measurements(labels[np.sort(np.argsort(distances, kind="stable")[:MOST_MOVED_ROWS])])
        if data is None:
            return None
        self.results = followers(data, moves, self._others)
        self._others = [other for other in self._others if other not in self.results]
        fit = self._fit(data, moves, 0)
        gain = replace(fit.gain(), source="moves")
        if not gain.vague:
            return gain
        value, error = fit.rescaled(0)
        known = NORMAL_90 * error < AGREED * abs(value) and fit.delay > UNSETTLED * data.reach
        return replace(gain, doubt="unsettled" if known else "still")

    def from_fits(self, labels: Labels, causality: Causality, column: int) -> Gain | None:
        """The direct fit, whose interval takes in the fits to the input's older and older moves.

        Noise in the input's meter, and feedback that is quicker than the rows, fool these less and less.
        """
        dataset = self._dataset
        if (data := self._measurements(labels)) is None:
            return None
        # At shorter lags the input may be a controller's answer to the very error that is to be explained.
        spacing = int(np.median(np.diff(data.ticks)))
        prompt = max(spacing - dataset.timing.analyser_delay, 0) if causality.fed_back(column) else 0
        own = dataset.signals.values[:, [dataset.signals.column(self._name)]]
        fit = self._fit(data, own, prompt)
        gain, found = fit.gain(), [fit.rescaled(prompt + share * fit.delay) for share in OLDER]
        if causality.led(column):
            found.append(ResponseFit(data, possible_taps(self._name, data.reach), own, prompt, (), ()).rescaled(0))
        forms = np.array(found)
        if DEBUG: print(gain.value, gain.lower,gain.upper,forms.round(2).tolist(), causality.freedom(column, np.sign(gain.value)))
        lower = min(gain.lower, *(forms[:, 0] - forms[:, 1]))
        upper = max(gain.upper, *(forms[:, 0] + forms[:, 1]))
        agreed = max(upper - gain.value, gain.value - lower) < AGREED * abs(gain.value)
        free = causality.freedom(column, np.sign(gain.value)) >= LEAST_FREEDOM
        doubt: Literal["", "still"] = "" if agreed and free else "still"
        return replace(gain, lower=float(lower), upper=float(upper), source="fits", doubt=doubt)

    def _fit(self, data: Measurements, moves: Floats, prompt: int) -> ResponseFit:
        """Only the sensor's own inputs can schedule its gain."""
        schedulers = [other for other in self._others if other in self._inputs and self._dataset.signals.input(other).kind == 'tag']
        return ResponseFit(data, possible_taps(self._name, data.reach), moves, prompt, self._others, schedulers)

    def _measurements(self, labels: Labels) -> Measurements | None:
        signals, timing = self._dataset.signals, self._dataset.timing
        present = [Feature(input=tag) for tag in (self._name, *self._others)]
        # The plant's response is to the input as it was when the gas was measured, whatever the horizon.
        ticks = labels.ticks + timing.horizon
        usable = signals.sound(present, ticks)
        usable = usable if usable.mean() > 0.5 else signals.sound(present[:1], ticks)
        if usable.sum() < FEWEST_ROWS:
            return None
        reach = longest_reach(int(np.ptp(ticks)), timing.period) * self._dataset.history.timed
        return Measurements(signals, ticks[usable], labels.values[usable], timing.window, reach)


def _as_given(found: Gain, value: float) -> Gain:
    """The response keeps the shape that the history suggests."""
    half = NORMAL_90 * MODEL_ERROR * abs(value)
    denied = not found.doubt and not found.lower - half <= value <= found.upper + half
    shares = np.abs(found.weights) + 1e-300
    return replace(
        found,
        value=value,
        lower=value - half,
        upper=value + half,
        weights=tuple((value * shares / shares.sum()).tolist()),
        source="given",
        contradiction=(found.lower, found.upper) if denied else None,
        doubt="",
    )


def _stride(dataset: Dataset, labels: Labels) -> int:
    return min(len(labels) // MOST_ROWS + 1, max(dataset.timing.ticks(FINEST_SECONDS), 1))


def check_fitted(
    dataset: Dataset, signals: Signals, features: Sequence[Feature], gains: Mapping[str, float]
) -> list[Gain]:
    """Intervals for a model's own `gains`, from a linear fit of its features with a model of the noise.

    The interval reaches as far as that fit's does, so it is wide where the two disagree. There are none where
    the target's past is an input, since the others then show only their first effect.
    """
    names, signs = list(dict.fromkeys(feature.input for feature in features)), dataset.recipe.signs
    if dataset.recipe.target in names or len(features) > CHECKED_FEATURES:
        return []
    every = _sound(dataset, dataset.labels)
    labels = every[:: len(every) // CHECKED_ROWS + 1]
    X = signals.features(features, labels.ticks, dataset.timing.window)
    whole = np.flatnonzero(np.isfinite(X).all(axis=1))
    if len(whole) < len(features) + FEWEST_ROWS // 3:
        return []
    labels, spreads = labels[whole], X[whole].std(axis=0)
    X = np.column_stack([standardised(X[whole]), np.ones(len(labels))])
    sums = np.array([[feature.input == name for name in names] for feature in features])
    sums = np.vstack([sums / np.where(spreads > 0, spreads, np.inf)[:, None], np.zeros(len(names))])
    noise, weights = NoiseModel(labels.ticks, dataset.history.timed), solve(X, labels.values)
    for _ in range(3):
        noise.fit(labels.values - X @ weights)
        whitened, target = np.hsplit(noise.whiten(np.column_stack([X, labels.values])), [-1])
        weights = solve(whitened, target[:, 0])
    errors = standard_errors(whitened, target[:, 0] - whitened @ weights, sums)
    causality, found = _causality(dataset, signals, names, every[-CHECKED_ROWS:]), []
    for column, (name, other, error) in enumerate(zip(names, weights @ sums, errors, strict=True)):
        value = gains[name]
        half = NORMAL_90 * float(np.hypot(error, MODEL_ERROR * value))
        results = tuple(names[at] for at in causality.results(column, OF_OTHERS) if names[at] not in signs)
        lower, upper = min(value, float(other)) - half, max(value, float(other)) + half
        gain = Gain(input=name, value=value, lower=lower, upper=upper, results=results)
        looped = bool(results) or (signals.input(name).kind == "tag" and causality.fed_back(column))
        found.append(replace(gain, doubt="feedback" if looped else "still" if gain.vague else ""))
    return found


def _with_every_tag(dataset: Dataset, signed: Sequence[str]) -> Dataset:
    """Tags that are no inputs of the sensor still show the disturbances that the controller feeds forward."""
    history, recipe = dataset.history, dataset.recipe
    cells = len(history.tags) * len(dataset.signals.values)
    if recipe.inputs is not None and len(history.tags) > len(recipe.inputs) + 1 and cells <= MOST_CELLS:
        with suppress(InputError):
            if set(signed) <= set((wider := prepare(history, replace(recipe, inputs=None))).candidates):
                return wider
    return dataset


def _sound(dataset: Dataset, labels: Labels) -> Labels:
    return labels[believable(labels.values) & ~in_faulty(dataset.stretches, labels.ticks)]


def _most_related(dataset: Dataset, labels: Labels, signed: Sequence[str], named: Sequence[str]) -> list[str]:
    """The inputs named, then the candidates whose changes go most with the target's or a signed input's."""
    names, signals = list(dataset.candidates), dataset.signals
    count = max(min(MOST_TAGS, len(labels) // 80), len(signed) + 8, min(len(named), MOST_TAGS))
    labels = labels[:: len(labels) // 2000 + 1]
    table = signals.values[labels.ticks][:, [signals.column(name) for name in names]]
    changes = standardised(np.diff(np.column_stack([table, labels.values]), axis=0))
    strength = np.abs(changes[:, [-1, *map(names.index, signed)]].T @ changes[:, :-1]).max(axis=0)
    strength += len(changes) * (np.isin(names, signed) + 1.0 * np.isin(names, named))
    return [names[at] for at in sorted(np.argsort(-strength, kind="stable")[:count])]


def _causality(dataset: Dataset, signals: Signals, names: Sequence[str], labels: Labels) -> Causality:
    """On the times at which the readings came, since those are what a controller acts on."""
    ticks = labels.ticks + dataset.timing.lead
    table = signals.values[ticks][:, [signals.column(name) for name in names]]
    return Causality(np.column_stack([table, labels.values]), dataset.history.timed)
