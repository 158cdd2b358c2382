"""Tuning the bias filter, on held-out errors with references as seldom and late as they will be.

The filter on trial is the engine's own, run for a batch of settings at once.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.references.bias_filter import (
    ROBUST,
    Records,
    forecast,
    prior,
    sample_type,
    settings_of,
    update,
)
from softgauge_edge.sensor.spec import NORMAL_90, Correction
from softgauge_trainer.models import Affine
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import conformal_quantile
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.timing import Timing

MOST_REFERENCES = 1200
MOST_JUDGED = 3000
BASIS_ROWS = 12_000
TRIALS, ROUNDS = 40, 4
LIKELIHOOD = {"analyser": 0.5, "laboratory": 0.0}
"""Its weight beside the error. A laboratory's results are too few to size the filter's variance by."""
LEAST_NOISE = 1e-4
"""Of the errors' mean square."""
LIMIT_SPREADS = 4.0
DRIFT_ERRORS = {True: 4.0, False: 10.0}
"""By whether an instrument gives the references. It can go wrong for good, where results that keep saying
the same are samples that confirm each other."""
DRIFT_INSIDE, DRIFT_MARGIN = 0.995, 1.5
INSTRUMENT_SECONDS = 900
"""References that come more often are an instrument's, whatever their kind."""

# What is tuned, as logarithms. Variances are relative to the noise's, times to the gap between references.
# In order: the slow bias's variance and time, the fast bias's, and those of the weights on the basis.
USUAL = np.log([1.0, 60.0, 1.5, 1.0, 1.2, 40.0])
DOUBT = np.array([1.2, 1.0, 2.0, 1.2, 2.0, 1.0])
LASTING_GAPS = 400
"""The time constant of a further bias that is not tuned: for drifts too slow to show in training."""


class Errors(NamedTuple):
    """Measured minus estimated, by models that had not seen those rows."""

    ticks: Ints
    values: Floats
    noise: Floats
    """The variance that each row adds to the model's own error."""
    explained: float = 0.0
    """The part of the mean square that `noise` was fitted to."""

    @property
    def square(self) -> float:
        return max(float(np.mean(self.values**2)), 1e-24)

    @property
    def constant(self) -> float:
        """The part of the mean square that every row has."""
        return max(self.square - self.explained, 0.1 * self.square)


def left_by_references(errors: Errors, timing: Timing) -> Floats:
    """Roughly: each error, less what the latest reference that was known by then says of it."""
    if not timing.every or not (taken := timing.on_schedule(errors.ticks)).any():
        return errors.values
    latest = errors.ticks[taken].searchsorted(errors.ticks - max(timing.lead + timing.delay, 1), "right")
    known = np.r_[0, errors.values[taken]][latest]
    return np.asarray(errors.values - known * (known @ errors.values) / max(known @ known, 1e-300))


def bounds(errors: Errors, target_spread: float, instrument: bool) -> tuple[float, float]:
    """The largest correction, and the one that raises the alarm."""
    # A model may err far more at some rare operating point than its mean square says.
    rare = DRIFT_MARGIN * float(np.quantile(np.abs(errors.values), DRIFT_INSIDE))
    drift = max(DRIFT_ERRORS[instrument] * errors.square**0.5, rare)
    return max(LIMIT_SPREADS * target_spread, 1.5 * drift), max(drift, 0.25 * target_spread)


def correction_basis(rows: Rows, usable: Ints, count: int) -> Affine:
    """How a model may go wrong besides its bias: in its gain, and along `count` main directions."""
    rows = rows[evenly(len(rows), BASIS_ROWS)]
    X = rows.X[:, usable]
    mean, spread = X.mean(axis=0), X.std(axis=0)
    spread = np.where(spread > 0, spread, np.inf)
    z = (X - mean) / spread
    # Each input counts once, however many features it has.
    balance = 1 / np.sqrt(np.bincount(rows.groups[usable])[rows.groups[usable]])
    covariance = z.T @ z / len(z)
    variances, vectors = np.linalg.eigh(covariance * np.outer(balance, balance))
    strong = np.flatnonzero(variances > 1e-3 * variances[-1])[::-1][:count]
    directions = vectors[:, strong] * balance[:, None] / variances[strong] ** 0.25
    directions /= np.sqrt(np.sum((z @ directions).var(axis=0))) or 1.0
    gain = np.linalg.solve(covariance + 1e-3 * np.eye(len(mean)), z.T @ (rows.y - rows.y.mean()) / len(z))
    gain /= 2 * ((z @ gain).std() or 1.0)
    matrix = np.zeros((len(rows.features), len(strong) + 1))
    matrix[usable] = np.column_stack([gain, directions]) / spread[:, None]
    return Affine(matrix, -mean @ matrix[usable])


def samples_of(errors: Errors, basis: Floats) -> Records:
    """As the filter takes them, with each error as the reading of an estimate of zero."""
    count = len(errors.ticks)
    samples = np.zeros(count, sample_type(basis.shape[1] + 4))
    samples["tick"], samples["reading"], samples["noise"] = errors[:3]
    samples["h"] = np.column_stack([np.ones((count, 3)), basis, np.ones(count)])
    return samples


class _Rehearsal:
    """Where measurements are denser than references will be, each phase of the schedule is another trial."""

    def __init__(self, errors: Errors, basis: Floats, timing: Timing) -> None:
        ticks, samples = errors.ticks, samples_of(errors, basis)
        count = int(timing.on_schedule(ticks).sum())
        phases = min(len(ticks) // count, max(MOST_REFERENCES // count, 1), 8)
        offsets = np.linspace(0, timing.every or 1, phases, endpoint=False).astype(int)
        schedules = [np.flatnonzero(timing.on_schedule(ticks, int(offset))) for offset in offsets]
        length = min(*map(len, schedules), MOST_REFERENCES)
        chosen = np.array([schedule[-length:] for schedule in schedules])
        self.gap = float(np.median(np.diff(ticks[chosen[0]]))) if length > 1 else timing.every or 1
        self.evidence = min(length * min(phases, 2), 400)
        self._references = samples[chosen.T]
        first = chosen[:, 0].max() if length == MOST_REFERENCES else 0
        self._judged = samples[first :: (len(ticks) - first) * phases // MOST_JUDGED | 1]
        wait = max(timing.lead + timing.delay, 1)
        self._known = np.array(
            [np.searchsorted(ticks[own] + wait, self._judged["tick"], "right") for own in chosen]
        )

    def run(self, settings: Records) -> tuple[Floats, Floats, Floats]:
        """Settings x judged rows: the errors left, and their expected size. Then the references' scores."""
        length, phases = self._references.shape
        settings = settings[:, None].repeat(phases, axis=1)
        state = prior(settings)
        states = np.empty((length + 1, *state.shape), state.dtype)
        states[0] = state
        scores = np.empty((length, *state.shape))
        for step, reference in enumerate(self._references, 1):
            scores[step - 1] = update(settings, state, reference)
            states[step] = state
        cells = np.arange(state.size).reshape(*state.shape, 1) + self._known * state.size
        then = states.take(cells)
        correction, variance, _, _ = forecast(settings[..., None], then, self._judged)
        left, sizes = self._judged["reading"] - correction, then["scale"] * np.sqrt(variance)
        return left.reshape(len(state), -1), sizes.reshape(len(state), -1), scores


def tune_correction(
    errors: Errors, basis: Floats, timing: Timing, kind: str, limits: tuple[float, float], seed: int
) -> Correction:
    """`kind` is the reference's, and `limits` are as `bounds` gives them."""
    rehearsal, random = _Rehearsal(errors, basis, timing), np.random.default_rng(seed)
    place = np.array([0, 2, *[4] * basis.shape[1]])
    reach = np.r_[1, 1, np.mean(basis**2, axis=0)]
    most_noise = _most_noise(errors, rehearsal.gap) if timing.online else np.inf

    def filter_of(logs: Floats) -> Correction:
        """The tuned parts add up to the errors' constant part, unless that would take too much noise."""
        variances, times = np.exp(logs[place]), np.exp(logs[place + 1])
        noise = min(errors.constant / (1 + variances @ reach), most_noise)
        return Correction(
            variances=(errors.square, *(variances * noise).tolist()),
            time_constants=tuple((np.r_[LASTING_GAPS, times] * rehearsal.gap).tolist()),
            noise=float(noise),
            limit=limits[0],
            drift=limits[1],
        )

    def settings(*filters: Correction) -> Records:
        return np.stack([settings_of(each, kind, rehearsal.gap) for each in filters])

    # A cross-entropy search. With few references to go by, the usual settings keep most of their say.
    centre, spread = USUAL, DOUBT
    for _ in range(ROUNDS):
        draws = random.normal(size=(TRIALS // 2, len(USUAL)))
        logs = centre + spread * np.r_[draws, -draws]
        trials = settings(*map(filter_of, logs))
        trials["pace"] = 0
        left, sizes, _ = rehearsal.run(trials)
        # The likelihood too, so that the filter's own variance is the size of what it leaves.
        unlikely = np.mean(np.log(sizes**2) + np.minimum((left / sizes) ** 2, ROBUST**2), axis=1)
        misfit = np.log(np.mean(left**2, axis=1) + 1e-300) + LIKELIHOOD[kind] * unlikely
        cost = rehearsal.evidence * misfit + (((logs - USUAL) / DOUBT) ** 2).sum(axis=1)
        best = logs[np.argsort(cost)[: TRIALS // 5]]
        centre, spread = best.mean(axis=0), (best.std(axis=0) + spread) / 2

    unscaled = settings(tuned := filter_of(centre))
    unscaled["pace"] = 0
    scores = rehearsal.run(unscaled)[2]
    tuned = replace(tuned, innovation_quantile=cautious_quantile(scores, scores.size))
    left, sizes, _ = rehearsal.run(settings(tuned))
    return replace(tuned, quantile=cautious_quantile(left / sizes, scores.size))


def _most_noise(errors: Errors, gap: float) -> float:
    """By the steps of an online analyser's errors, whose size may be nearly all a slow drift.

    It is half their variogram at one gap, since the biases wander by a part of that.
    """
    steps = np.diff(errors.values)[np.diff(errors.ticks) <= gap]
    return max(float(np.mean(steps**2)) / 4, LEAST_NOISE * errors.square) if len(steps) else np.inf


def cautious_quantile(scores: Floats, references: int) -> float:
    """At least halfway up to a normal distribution's, since the filter was tuned on these very scores.

    Few references may have been lucky ones, so it errs wide by the sampling error of their spread.
    """
    found = conformal_quantile(scores.ravel())
    return max(found, (found + NORMAL_90) / 2) * (1 + references**-0.5)
