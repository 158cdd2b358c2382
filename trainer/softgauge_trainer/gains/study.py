"""The gains of a training: identified for the inputs that the plant moves, and checked for the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import NORMAL_90, Feature
from softgauge_trainer.gains.causality import Causality
from softgauge_trainer.gains.identification import MODEL_ERROR
from softgauge_trainer.gains.instruments import find_instruments, loop_signals
from softgauge_trainer.gains.moved import FEWEST_ROWS, MovedInput, as_given
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.dataset import Dataset, Labels, prepare, with_stretches
from softgauge_trainer.preparation.ranges import believable
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.stretches import in_faulty

MOST_ROWS, MOST_TAGS = 16_000, 60
FINEST_SECONDS = 10
"""A long history is thinned, but to no coarser rows than these, which still resolve a loop."""
MOST_CELLS = 30_000_000
OF_MOVED, OF_OTHERS = 0.15, 0.35
"""How plain a result must be. An input that is known to be moved is likelier to have one."""
CHECKED_ROWS, CHECKED_FEATURES = 6000, 300


def identify_moved(dataset: Dataset) -> list[Gain]:
    """Of each candidate with a `sign`. An analyser is none that the plant moves."""
    recipe, signals = dataset.recipe, dataset.signals
    signed = [name for name in dataset.candidates if name in recipe.signs]
    moved = [name for name in signed if signals.input(name).kind == "tag"]
    if not moved:
        return []
    inputs, dataset = dataset.candidates, _with_every_tag(dataset, signed)
    found = (_identify(dataset, name, signed, inputs) for name in moved)
    return [gain for gain in found if gain]


def _identify(dataset: Dataset, name: str, signed: Sequence[str], inputs: Sequence[str]) -> Gain | None:
    recipe, timing = dataset.recipe, dataset.timing
    # A step test is often the last thing in a history.
    every = dataset.labels if recipe.refit else dataset.train
    every = every[:: min(len(every) // MOST_ROWS + 1, max(timing.ticks(FINEST_SECONDS), 1))]
    recent = _sound(dataset, every)[-MOST_ROWS:]
    names = _most_related(dataset, recent, signed, recipe.inputs or ())
    causality, column = _causality(dataset, dataset.signals, names, recent), names.index(name)
    suspects = [names[at] for at in causality.results(column, OF_MOVED) if names[at] not in signed]
    ranked = [names[at] for at in np.argsort(-causality.relevance(column), kind="stable") if at != column]

    instruments = find_instruments(dataset, every, name, ranked, suspects)
    dataset = with_step_tests(dataset, instruments.automatic)
    others = [tag for tag in ranked if tag not in instruments.tags]
    moving = MovedInput(dataset, name, others, [tag for tag in suspects if tag in others], inputs)
    gain = None
    if instruments.moves.size:
        gain = moving.from_moves(_sound(dataset, every), instruments.moves)
    if gain is None or gain.doubt == "still":
        gain = moving.from_fits(recent, causality, names) or gain
    if gain is None:
        return None
    gain = replace(
        gain, setpoint=instruments.setpoint, automatic=instruments.automatic, shown_by=instruments.used
    )
    results = tuple(tag for tag in names if tag in gain.results)
    trailing = tuple(tag for tag in results if causality.trails(column, names.index(tag)))
    gain = replace(gain, results=results, trailing=trailing)
    if (given := recipe.tags[name].gain) is not None:
        return as_given(gain, given, _given_tap(dataset, name))
    return replace(gain, doubt="sign") if gain.responds and gain.value * recipe.signs[name] < 0 else gain


def _given_tap(dataset: Dataset, name: str) -> Feature | None:
    """The dead time and the lag, if the recipe gives just one of each. Samples without times have neither."""
    rules, timing = dataset.recipe.tags[name], dataset.timing
    if not dataset.history.timed:
        return Feature(input=name)
    if rules.lags or len(filters := rules.filters or ()) != 1:
        return None
    lag, tau = timing.ticks(rules.dead_time) + filters[0].lag, filters[0].time_constant / timing.period
    return Feature(input=name, lag=lag, tau=round(tau, 6))


def with_step_tests(dataset: Dataset, automatic: str) -> Dataset:
    """A step test breaks the relations of the closed loop, and so can be taken for a faulty stretch."""
    if not automatic or not dataset.stretches:
        return dataset
    closed = loop_signals(dataset.history, dataset.timing.period, "", automatic)[1]
    faults = [one for one in dataset.stretches if closed[one.first : one.last + 1].mean() > 0.5]
    return with_stretches(dataset, faults)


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
    fewer = recipe.inputs is not None and len(history.tags) > len(recipe.inputs) + 1
    if (fewer or recipe.secondary) and cells <= MOST_CELLS:
        with suppress(InputError):
            if set(signed) <= set(
                (wider := prepare(history, replace(recipe, inputs=None, secondary=None))).candidates
            ):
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
