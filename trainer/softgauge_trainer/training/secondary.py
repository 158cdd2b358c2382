"""Finding a secondary measurement, and the weights with which it foretells the model's error.

The sum sees the moved input only through the model's value. A fit to the input itself would learn the habits
of today's controller, and go wrong under another.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import least_squares
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.secondary.sums import Innovations, Secondaries
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Band, Mirror, Secondary
from softgauge_edge.sensor.tags import tags_of
from softgauge_trainer.auto.judging import GAINS, bias_updates
from softgauge_trainer.gains.instruments import loop_tags
from softgauge_trainer.gains.noise_model import solve
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.preparation.dataset import Dataset, Labels
from softgauge_trainer.preparation.ranges import believable
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.fitted import FittedModel
from softgauge_trainer.training.further_tags import further_tags

MOST_TICKS, FEWEST_ROWS = 24_000, 1000
TIME_CONSTANTS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)
"""Of the bands, in waits for a reference."""
MEMORY = 8
"""In those too: the time to judge a tag that halves the squared error. A weaker one takes longer."""
WORTH = 0.04
"""The share of the squared error that it must save in each half of the rows, fitted to the other."""
MIRRORED = 0.5
"""The least share of the tag's quick moves that the measured target must explain."""


class _Fit(NamedTuple):
    secondary: Secondary
    saved: float
    """The share of the squared error, in the worse half."""
    mirrored: float

    @property
    def pays(self) -> bool:
        return self.saved >= WORTH and self.mirrored >= MIRRORED


def choose_secondary(dataset: Dataset, model: FittedModel, gains: Sequence[Gain]) -> Secondary | None:
    """The recipe's, or the best of the tags that trail a held input. Either must pay.

    Only an online analyser shows what a tag adds. Without one, a tag that echoed it would seem to.
    """
    recipe, timing, rows = dataset.recipe, dataset.timing, model.rows
    trailing = {tag for gain in gains if gain.held for tag in gain.trailing}
    names = [recipe.secondary] if recipe.secondary else [tag for tag in dataset.candidates if tag in trailing]
    if recipe.secondary:
        _check_named(recipe.secondary, dataset, gains)
    if not names or not timing.online:
        return None
    further = further_tags(dataset, rows.inputs, model.signals.running[: rows.ticks[-1] + 1])
    values, labels = _latest_values(model.estimator, model.signals, rows), dataset.train
    labels = labels[believable(labels.values) & (labels.ticks < len(values))]
    fits = [
        _fit(name, own, values, labels, timing) for name in names if (own := further.fresh(name)) is not None
    ]
    best = max((fit for fit in fits if fit and fit.pays), key=lambda fit: fit.saved, default=None)
    return best.secondary if best else None


def secondary_shifts(
    secondary: Secondary, readings: Floats, model: Any, signals: Signals, rows: Rows, timing: Timing
) -> Floats:
    """What the engine would add to the model's value at each of the latest rows, and zero at the others."""
    values = _latest_values(model, signals, rows)
    references = np.full(len(values) + timing.lead, np.nan)
    references[rows.ticks + timing.lead] = rows.y
    stage = Secondaries(Memory(), indices([0]), [secondary], indices([[timing.lead], [timing.delay]]))
    heard = stage(readings[:, None], values[:, None], references[: len(values), None])
    return heard.shifts[rows.ticks, 0]


def _check_named(name: str, dataset: Dataset, gains: Sequence[Gain]) -> None:
    recipe = dataset.recipe
    of_the_controller = {tag for gain in gains for tag in gain.results if tag not in gain.trailing}
    of_the_controller.update(recipe.signs, *(loop_tags(gain.setpoint, gain.automatic) for gain in gains))
    if name in tags_of([dataset.target.input]):
        why = "it is the target"
    elif name in (*(recipe.inputs or ()), *(recipe.watch or ()), *recipe.states):
        why = "it is among the `inputs`, `watch` or `states`"
    elif name in of_the_controller:
        why = "it moves with the controller, which would feed on its own output"
    elif not dataset.timing.online:
        why = "the target has no online analyser to check it against"
    elif recipe.model.kind == "jit":
        why = "a just-in-time model takes none"
    else:
        return
    raise InputError(f"{name!r} cannot be the `secondary`, since {why}.")


def _latest_values(model: Any, signals: Signals, rows: Rows) -> Floats:
    """The model's, with a cell for every tick up to the last row. Only the latest are filled."""
    values = np.full(rows.ticks[-1] + 1, np.nan)
    ticks = np.arange(len(values))[-MOST_TICKS:]
    X = signals.features(rows.features, ticks)
    usable = np.isfinite(X).all(axis=1) & signals.sound(rows.features, ticks) & signals.running[ticks]
    if usable.any():
        values[ticks[usable]] = model.predict(X[usable])
    return values


def _fit(name: str, readings: Floats, values: Floats, labels: Labels, timing: Timing) -> _Fit | None:
    labels = labels[np.isfinite(readings + values)[labels.ticks]]
    if len(labels) < FEWEST_ROWS or np.median(readings[labels.ticks]) <= 0:
        return None
    first, wait = labels.ticks[0], max(timing.lead + timing.delay, 1)
    readings, values, rows = readings[first:], values[first:], labels.ticks - first
    taus = wait * np.array(TIME_CONSTANTS)
    measured = np.where(values == values, np.interp(np.arange(len(values)), rows, labels.values), np.nan)
    mirror, mirrored = _find_mirror(readings, measured, rows, taus[-1])
    steps = _steps(mirror, readings, values)
    bands = np.column_stack([_high_pass(each, tau)[rows] for each in steps for tau in taus])

    # References take out the slow part of the error, and of the sum with it.
    table = np.column_stack([bands, labels.values - values[rows]])
    updated = zip(GAINS, bias_updates(table - table.mean(axis=0), rows, timing), strict=True)
    pace, left = min(updated, key=lambda each: _misfit(each[1], each[1]))
    early, late = np.array_split(left, 2)
    halves = (early, late), (late, early)
    # The tag is credited only with what the value's own bands could not do.
    kept = [
        _misfit(one, other) / _misfit(one[:, len(taus) :], other[:, len(taus) :]) for one, other in halves
    ]

    saved, weights = 1 - max(kept), solve(left[:, :-1], left[:, -1])
    secondary = Secondary(
        input=name,
        mirror=mirror,
        bands=tuple(
            Band(tau=tau, innovation=innovation, value=value)
            for tau, innovation, value in np.column_stack([taus, *np.split(weights, 2)]).tolist()
        ),
        variance=float(np.mean((bands @ weights) ** 2)) + 1e-300,
        news=float(np.mean((left[:, :-1] @ weights) ** 2)) + 1e-300,
        pace=pace,
        memory=MEMORY * wait * (1 / float(np.clip(saved, WORTH, 2 / 3)) - 1),
    )
    return _Fit(secondary, saved, mirrored)


def _find_mirror(readings: Floats, values: Floats, rows: Ints, quick: float) -> tuple[Mirror, float]:
    """The one that explains most of the tag's moves that are quicker than `quick`, and that share."""
    level, centre = float(np.nanmedian(readings)), float(np.nanmean(values))
    flat, spread = Mirror(level=level, centre=centre, slope=0, tau=1), float(np.nanstd(values)) or 1.0

    def mirror(settings: Floats) -> Mirror:
        return replace(flat, slope=float(settings[0] / spread), tau=float(np.exp(settings[1])))

    def misses(settings: Floats) -> Floats:
        return _high_pass(_steps(mirror(settings), readings, values)[0], quick)[rows]

    start = np.array([0, np.log(quick / 8)])
    lowest, highest = [-np.inf, np.log(quick / 100)], [np.inf, np.log(quick)]
    found = least_squares(misses, start, bounds=(lowest, highest), ftol=1e-3)
    return mirror(found.x), float(1 - np.sum(found.fun**2) / (np.sum(misses(start) ** 2) + 1e-300))


def _steps(mirror: Mirror, readings: Floats, values: Floats) -> Floats:
    """Two rows, with zeros in the gaps: the innovation's, and the value's."""
    steps = np.hstack(Innovations(Memory(), indices([0]), [mirror]).steps(readings[:, None], values[:, None]))
    steps[np.isnan(steps).any(axis=1)] = 0
    return steps.T


def _high_pass(steps: Floats, tau: float) -> Floats:
    keep = np.exp(-1 / tau)
    return lfilter([keep], [1, -keep], steps)


def _misfit(learned: Floats, judged: Floats) -> float:
    """The mean squared error of a regression of the last column on the others."""
    weights = solve(learned[:, :-1], learned[:, -1])
    return float(np.mean((judged[:, -1] - judged[:, :-1] @ weights) ** 2)) + 1e-300
