"""Tuning the correction filter, on held-out errors with references as seldom and late as they will be."""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.kalman import absorb, carry, expect
from softgauge_edge.sensor.spec import Correction
from softgauge_trainer.models import Affine
from softgauge_trainer.numerics.figures import bound_90
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.timing import Timing

MOST_REFERENCES = 2500
MOST_JUDGED = 6000
DIRECTIONS = 6
TRIALS, ROUNDS = 48, 4
LIMIT_SPREADS, DRIFT_ERRORS = 4.0, 3.0

# What is tuned, as logarithms. Variances are relative to the noise's, times to the gap between references.
# In order: the slow bias's variance and time, the fast bias's, and those of the weights on the basis.
USUAL = np.log([1.0, 60.0, 1.5, 1.0, 0.5, 40.0])
DOUBT = np.array([1.2, 1.0, 2.0, 1.2, 2.0, 1.0])
LASTING_GAPS = 400
"""The time constant of a further bias that is not tuned: for drifts too slow to show in training."""


def correction_basis(rows: Rows, usable: Ints) -> Affine:
    """How a model may go wrong besides its bias: in its gain, and along the inputs' main directions."""
    X = rows.X[:, usable]
    mean, spread = X.mean(axis=0), X.std(axis=0)
    spread = np.where(spread > 0, spread, np.inf)
    z = (X - mean) / spread
    # Each input counts once, however many features it has.
    balance = 1 / np.sqrt(np.bincount(rows.groups[usable])[rows.groups[usable]])
    covariance = z.T @ z / len(z)
    variances, vectors = np.linalg.eigh(covariance * np.outer(balance, balance))
    strong = np.flatnonzero(variances > 1e-3 * variances[-1])[-DIRECTIONS:]
    directions = vectors[:, strong] * balance[:, None] / variances[strong] ** 0.25
    directions /= np.sqrt(np.sum((z @ directions).var(axis=0))) or 1.0
    gain = np.linalg.solve(covariance + 1e-3 * np.eye(len(mean)), z.T @ (rows.y - rows.y.mean()) / len(z))
    gain /= 2 * ((z @ gain).std() or 1.0)
    matrix = np.zeros((len(rows.features), len(strong) + 1))
    matrix[usable] = np.column_stack([gain, directions]) / spread[:, None]
    return Affine(matrix, -mean @ matrix[usable])


@dataclass(frozen=True)
class _Replayed:
    """Filters x rows."""

    errors: Floats
    variances: Floats
    surprises: Floats
    """At each reference, in standard deviations."""


class _Replay:
    def __init__(self, ticks: Ints, errors: Floats, basis: Floats, timing: Timing) -> None:
        self._ticks, self._errors = ticks, errors
        self._h = np.column_stack([np.ones((len(ticks), 3)), basis])
        self._wait = max(timing.lead + timing.delay, 1)
        # Where measurements are denser than references will be, each phase of the schedule is another trial.
        count = int(timing.on_schedule(ticks).sum())
        phases = min(len(ticks) // count, max(MOST_REFERENCES // count, 1), 8)
        offsets = np.linspace(0, timing.every or 1, phases, endpoint=False).astype(int)
        schedules = [np.flatnonzero(timing.on_schedule(ticks, int(offset))) for offset in offsets]
        length = min(*map(len, schedules), MOST_REFERENCES)
        self._references = np.array([schedule[-length:] for schedule in schedules])
        self.gap = float(np.median(np.diff(ticks[self._references[0]]))) if length > 1 else timing.every or 1
        first = self._references[:, 0].max() if length == MOST_REFERENCES else 0
        self._judged = np.arange(first, len(ticks), (len(ticks) - first) * phases // MOST_JUDGED | 1)
        self.evidence = min(length * min(phases, 2), 400)

    def filters(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """Variances, time constants and noise, such that the tuned parts give the errors' mean square."""
        values = np.exp(logs)
        place = [0, 2, *[4] * (self._h.shape[1] - 3)]
        variances, times = values[:, place], values[:, np.add(place, 1)]
        square = max(float(np.mean(self._errors**2)), 1e-24)
        noise = square / (1 + variances @ np.mean(self._h[:, 1:] ** 2, axis=0))
        variances = np.insert(variances * noise[:, None], 0, square, axis=1)
        return variances, np.insert(times, 0, LASTING_GAPS, axis=1) * self.gap, noise

    def run(self, logs: Floats, with_variances: bool = False) -> _Replayed:
        variances, times, noise = (part[:, None] for part in self.filters(logs))
        phases = len(self._references)
        weights = np.zeros((len(logs), phases, self._h.shape[1]))
        covariance = np.zeros((*weights.shape, weights.shape[-1])) + variances[..., None] * np.eye(
            weights.shape[-1]
        )
        states, surprises = [(weights, covariance)], []
        when = self._ticks[self._references]
        for rows, elapsed in zip(self._references.T, np.diff(when, prepend=when[:, :1]).T, strict=True):
            weights, covariance = carry(weights, covariance, variances, np.exp(-elapsed[:, None] / times))
            expected, variance = expect(weights, covariance, self._h[rows], noise)
            surprise = self._errors[rows] - expected
            weights, covariance = absorb(weights, covariance, self._h[rows], surprise, variance)
            states.append((weights, covariance if with_variances else states[0][1]))
            surprises.append(surprise / np.sqrt(variance))

        ticks, h = self._ticks[self._judged], self._h[self._judged]
        known = np.array([np.searchsorted(own + self._wait, ticks, "right") for own in when])
        phase = np.arange(phases)[:, None]
        age = np.abs(ticks - when[phase, np.maximum(known - 1, 0)])
        decay = np.exp(-age[..., None] / times[:, :, None])
        weights = np.stack([state[0] for state in states], axis=2)[:, phase, known]
        errors = self._errors[self._judged] - (weights * decay * h).sum(axis=-1)
        spread = np.empty(0)
        if with_variances:
            covariance = np.stack([state[1] for state in states], axis=2)[:, phase, known]
            spread = expect(*carry(weights, covariance, variances[:, :, None], decay), h, noise[..., None])[1]
        return _Replayed(errors.reshape(len(logs), -1), spread.ravel(), np.array(surprises).ravel())


def tune_correction(
    ticks: Ints, errors: Floats, basis: Floats, timing: Timing, target_spread: float, seed: int
) -> Correction:
    """`errors` are measured minus estimated, at `ticks`, by models that had not seen them."""
    replay, random = _Replay(ticks, errors, basis, timing), np.random.default_rng(seed)
    # A cross-entropy search. With few references to go by, the usual settings keep most of their say.
    centre, spread = USUAL, DOUBT
    for _ in range(ROUNDS):
        draws = random.normal(size=(TRIALS // 2, len(USUAL)))
        logs = centre + spread * np.r_[draws, -draws]
        misfit = np.log(np.mean(replay.run(logs).errors ** 2, axis=1) + 1e-300)
        cost = replay.evidence * misfit + (((logs - USUAL) / DOUBT) ** 2).sum(axis=1)
        best = logs[np.argsort(cost)[: TRIALS // 5]]
        centre, spread = best.mean(axis=0), (best.std(axis=0) + spread) / 2

    variances, times, noise = (part[0] for part in replay.filters(centre[None]))
    replayed = replay.run(centre[None], with_variances=True)
    typical = float(np.sqrt(np.mean(errors**2))) or 1e-9
    return Correction(
        variances=tuple(variances.tolist()),
        time_constants=tuple(times.tolist()),
        noise=float(noise),
        limit=max(LIMIT_SPREADS * target_spread, 2 * DRIFT_ERRORS * typical),
        drift=max(DRIFT_ERRORS * typical, 0.25 * target_spread),
        quantile=max(bound_90(replayed.errors.ravel() / np.sqrt(replayed.variances)), 1e-6),
        surprise=max(bound_90(replayed.surprises), 1e-6),
    )
