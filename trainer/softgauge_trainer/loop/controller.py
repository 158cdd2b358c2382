"""Today's PI trim: played again on the history, and held against the moves that the history shows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import NORMAL_90, Feature, Input, Probe
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.loop.recorded import Recorded
from softgauge_trainer.loop.valve import sticks
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.signals import Signals

FED_FORWARD = ((0, 0.0), (1, 0.0), (2, 1.0), (3, 4.0), (6, 15.0), (6, 60.0))
VALVES = ((1, 1.0), (1, 0.0), (0, 0.0), (1, 3.0), (2, 3.0), (2, 8.0))
"""Dead times and time constants in ticks. The first stands unless another fits evidently better."""
OLDER = ((3, 3.0), (5, 10.0), (8, 30.0))
EVIDENT = 10.0
MOST_RESTARTS = 200
MOST_ROWS, ROWS_PER_WEIGHT, ROUNDS = 30_000, 10, 3
PROPORTIONAL_OFF, INTEGRAL_OFF = 1.5, 2.5
"""Factors by which a term may differ from its setting: a trim may grow with the load, and has limits."""


class PI(NamedTuple):
    """`trim = kp · (e + ∫e dt / ti)`. `ti` is in ticks, and infinite for none. Both may be arrays."""

    kp: float | Floats
    ti: float | Floats


class FittedTerm(NamedTuple):
    """The proportional or the integral gain that the history shows, and its standard error."""

    value: float
    error: float

    def contradicts(self, setting: float, off: float) -> bool:
        margin = 2 * NORMAL_90 * self.error
        return not setting / off - margin <= self.value <= setting * off + margin

    @property
    def is_evident(self) -> bool:
        return self.value > 2 * NORMAL_90 * self.error


@dataclass(frozen=True)
class ControllerFit:
    proportional: FittedTerm
    integral: FittedTerm
    """Per tick."""
    valve: Feature
    """From the trim to the moved input."""
    sticks: bool
    """The valve has stiction or backlash, which makes the proportional action look weaker."""

    def contradicts(self, today: PI, integral_off: float = INTEGRAL_OFF) -> bool:
        kp, ki = float(today.kp), float(today.kp / today.ti)
        # A trace of integral action is none: it would take a thousand ticks to repeat the proportional term.
        idle = not ki and abs(self.integral.value) < kp / 1000
        return self.proportional.contradicts(kp, PROPORTIONAL_OFF) or (
            self.integral.contradicts(ki, integral_off) and not idle
        )


def trim_terms(recorded: Recorded, sign: float) -> Floats:
    """Ticks x 2: the trim for a proportional gain of 1, and for an integral gain of 1. `sign` is the plant's.

    Both stand still while the analyser is out, in manual, and while the input does not follow.
    """
    error = -sign * (recorded.reading - recorded.setpoint)
    acting = recorded.acting & np.isfinite(error)
    error = np.where(acting, error, 0.0)
    latest = np.maximum.accumulate(np.where(acting, np.arange(len(error)), 0))
    return np.column_stack([error[latest], error.cumsum()])


def fit_controller(
    recorded: Recorded, today: PI, sign: float, disturbances: Signals, guessed: bool
) -> ControllerFit:
    """The moved input, as the trim's two terms beside a feed-forward from the `disturbances`.

    The controller scans more often than the historian, and so never saw the very noise that was recorded. The
    terms' older values are therefore their instruments. The feed-forward may grow with the flow. The least
    error in a set point that is `guessed` adds up in the integral, to a ramp.
    """
    rows = np.flatnonzero(recorded.counted & recorded.acting)[-MOST_ROWS:]
    taps = [
        Feature(input=one.name, lag=lag, tau=tau) for lag, tau in FED_FORWARD for one in disturbances.inputs
    ]
    taps = taps[: len(rows) // (2 * ROWS_PER_WEIGHT)]
    forward = np.ones((len(rows), 1))
    if taps:
        forward = np.column_stack([forward, standardised(disturbances.features(taps, rows))])
    if np.ptp(recorded.factor):
        forward = np.column_stack([forward, forward * standardised(1 / recorded.factor[rows, None])])
    forward = np.column_stack([forward, _restarts(rows)])
    if guessed:
        forward = np.column_stack([forward, standardised(recorded.acting.cumsum()[rows, None])])
    terms = [Input(name=name, probes=(Probe(source=name),)) for name in ("P", "I")]
    trims = Signals.clean(terms, trim_terms(recorded, sign), 0, recorded.closed)
    through = [Feature(input=term.name, lag=lag, tau=tau) for lag, tau in VALVES for term in terms]
    older = [Feature(input=term.name, lag=lag, tau=tau) for lag, tau in OLDER for term in terms]
    table = np.column_stack([trims.features([*through, *older], rows), recorded.moved[rows]])
    table, noise = table - table.mean(axis=0), NoiseModel(rows, timed=True)
    for _ in range(ROUNDS):
        known, whitened = np.column_stack([noise.whiten(forward), noise.past]), noise.whiten(table)
        shares = solve(known, whitened)
        cleared = whitened - known @ shares
        options, moved = np.hsplit(cleared[:, : len(through)], len(VALVES)), cleared[:, -1]
        instruments = cleared[:, len(through) : -1]
        seen = [instruments @ solve(instruments, own) for own in options]
        evidence = np.array([np.sum((own @ solve(own, moved)) ** 2) for own in seen]) / (moved.var() + 1e-300)
        best = int(evidence.argmax()) if evidence.max() > evidence[0] + EVIDENT else 0
        explained = seen[best]
        weights = solve(explained, moved)
        left = (table - forward @ shares[: forward.shape[1]])[:, [2 * best, 2 * best + 1, -1]]
        noise.fit(left @ np.r_[-weights, 1])
    errors = standard_errors(explained, moved - options[best] @ weights, np.eye(2))
    proportional, integral = map(FittedTerm, weights.tolist(), errors.tolist())
    trim = table[:, :2] @ np.array([today.kp, today.kp / today.ti])
    sticking = sticks(table[:, -1], trim, forward, table[:, :-1], rows)
    return ControllerFit(proportional, integral, through[2 * best], sticking)


def _restarts(rows: Ints) -> Bools:
    """Rows x steps, one at each of the longest gaps. In manual or at a limit the integral may go anywhere."""
    gaps = np.diff(rows)
    longest = np.argsort(-gaps, kind="stable")[: min(MOST_RESTARTS, len(rows) // (2 * ROWS_PER_WEIGHT))]
    return np.arange(len(rows))[:, None] > longest[gaps[longest] > 1]
