"""A PI tuning for the loop on the sensor, with its margins over the gain's whole interval."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.gains.identification import MODEL_ERROR
from softgauge_trainer.gains.record import Gain, Shape
from softgauge_trainer.gains.steps import Waves, frequency_response, kept
from softgauge_trainer.loop.controller import PI
from softgauge_trainer.loop.recorded import Recorded
from softgauge_trainer.loop.simulation import Plant, play

MOST_SENSITIVITY = 2.0
"""For the worst plant. It ensures a gain margin of 2 and a phase margin of 29°."""
LATER = 0.1
"""The share of the loop's dead times by which the plant may answer later, however well it was identified."""
NEARLY = 1.01
"""Of the tunings whose spread is within this of the least, the one that moves the input least is taken."""
BACKED_OFF = (1.0, 0.7, 0.45, 0.25, 0.12, 0.06)
CORRECTION_TICKS = (0.1, 2.0, 8.0, 40.0, 200.0)
TUNED_TICKS = 30_000
DELAY = np.exp(-1j * np.geomspace(1e-6, np.pi, 700))
"""One tick's delay, at each frequency."""


class Margins(NamedTuple):
    """The worst over the plants. A loop that is unstable for one has a `sensitivity` of infinity."""

    gain: float
    phase: float
    """In degrees, and 0 for an unstable loop."""
    sensitivity: float
    """The peak of |1 / (1 + L)|."""


def tune(recorded: Recorded, plant: Plant, today: PI, period: float) -> PI:
    """The robust tuning that holds the target closest, and keeps the input within its range.

    Settings are rounded before they are judged, so the margins are those of what the engineer types in.
    """
    delay = max(lag + tap.tau for lag, tap in zip(plant.lags, plant.gain.features, strict=True))
    plants, tunings = _plants(plant, correction(recorded, plant)), []
    for seconds in period * np.geomspace(3, max(8 * delay, 30), 9):
        ti = _rounded(seconds) / period
        if most := _briskest(plants, ti, 1 / abs(plant.gain.value)):
            tunings += [(_rounded(share * most), ti) for share in BACKED_OFF]
    if not tunings:
        raise InputError("No PI tuning is robust for the whole interval of the gain. Make a step test.")
    kp, ti = np.array(tunings).T
    end = np.flatnonzero(recorded.counted & recorded.acting)[-1] + 1
    part = recorded[max(end - TUNED_TICKS, 0) : end]
    changes, counted = play(part, plant, today, PI(kp, ti)), part.counted
    errors = (part.process - part.setpoint)[counted, None] + changes.process[counted]
    spreads = np.sqrt(np.mean(errors**2, axis=0))
    reach = np.quantile(np.abs(changes.moved[counted]), 0.995, axis=0)
    spreads[reach > max(np.ptp(part.moved[counted & part.acting]) / 2, reach.min())] = np.inf
    travel = np.abs(np.diff(changes.moved, axis=0)).mean(axis=0)
    best = np.where(spreads <= NEARLY * spreads.min(), travel, np.inf).argmin()
    return PI(float(kp[best]), float(ti[best]))


def correction(recorded: Recorded, plant: Plant) -> Waves:
    """How the sensor's correction follows its error, as the analyser shows that: a fit to the history."""
    late = plant.analyser_delay
    errors = recorded.reading[late:] - recorded.uncorrected[: len(recorded.reading) - late]
    made = (recorded.estimate - recorded.uncorrected)[late:]
    known, every = np.isfinite(errors + made), np.arange(len(errors))
    errors = np.interp(every, every[known], errors[known])
    keeps = np.exp(-1 / np.array(CORRECTION_TICKS))
    X = np.column_stack([lfilter([1 - keep], [1, -keep], errors) for keep in keeps])
    shares = nnls(X[known], made[known])[0]
    filters = np.array([frequency_response(late, keep, DELAY) for keep in keeps])
    return np.asarray(shares / max(shares.sum(), 1) @ filters)


def margins(plant: Plant, tuning: PI, correction: Waves | None = None) -> Margins:
    """Of a loop on the sensor that has this `correction`, or else on the analyser."""
    loops = _controller(tuning) * _plants(plant, correction)
    size, sensitivity = np.abs(loops), _sensitivity(loops)
    opposed = (loops.imag[:, 1:] * loops.imag[:, :-1] <= 0) & (loops.real[:, 1:] < 0)
    opposed[:, -1] = loops.real[:, -1] < 0  # At the Nyquist frequency the plot meets its own mirror image.
    gain = 1 / max(size[:, 1:][opposed].max(initial=0), 1e-3)
    # With a Smith predictor the loop's gain may pass 1 several times, and whole turns of phase later.
    crossovers = loops[:, 1:][np.diff(size >= 1)]
    phase = 180 - np.abs(np.angle(crossovers, deg=True)).max(initial=0)
    return Margins(float(gain), float(phase) if sensitivity < np.inf else 0.0, sensitivity)


def _briskest(plants: Waves, ti: float, unit: float) -> float:
    """About the largest robust kp, or 0 if there is none."""

    def robust(kp: float) -> bool:
        return _sensitivity(_controller(PI(kp, ti)) * plants) <= MOST_SENSITIVITY

    coarse = next(filter(robust, map(_rounded, unit * np.geomspace(300, 0.01, 30))), 0.0)
    return next(filter(robust, map(_rounded, coarse * np.geomspace(1.4, 1, 10)))) if coarse else 0.0


def _rounded(setting: float) -> float:
    return float(f"{setting:.2g}")


def _controller(tuning: PI) -> Waves:
    return np.asarray(tuning.kp * (1 + 1 / tuning.ti / (1 - DELAY)))


def _plants(plant: Plant, correction: Waves | None) -> Waves:
    """Cases x frequencies: from the trim to what the controller is shown, at the corners of what is unsure.

    The sensor answers a move at once with its own response. What that misses comes back through its
    correction, as in a Smith predictor, or at once through a secondary measurement.
    """
    gain, schedule = plant.gain, plant.gain.schedule
    own, others = _response(plant, gain), [_response(plant, shape) for shape in gain.others]
    later = max(LATER * (min(plant.lags) + plant.analyser_delay), 1.0)
    # Another shape has a gain of its own, so only the model's error is added to that.
    ends = np.abs([gain.lower, gain.upper]) / abs(gain.value)
    truths = [own * end * DELAY**delay for end, delay in product(ends, (0, later))]
    truths += [other * (1 + MODEL_ERROR) for other in others]
    true = np.array(truths)
    if correction is None:
        shown = DELAY**plant.analyser_delay * true
    else:
        shown = own + correction * (true - own)
        shown = np.vstack([shown, true]) if plant.mirrored else shown
    factors: Floats = schedule.factor(np.array([schedule.low, schedule.high])) if schedule else np.ones(1)
    return np.vstack([factor * shown for factor in factors])


def _response(plant: Plant, shape: Gain | Shape) -> Waves:
    """From the trim, and with a positive gain."""
    taps = zip(shape.weights, shape.features, strict=True)
    parts = [abs(weight) * frequency_response(plant.lag_of(tap), kept(tap), DELAY) for weight, tap in taps]
    return np.asarray(np.sum(parts, axis=0) * frequency_response(0, kept(plant.valve), DELAY))


def _sensitivity(loops: Waves) -> float:
    """By Nyquist's criterion, 1 + L of a stable loop does not wind round zero."""
    winding = np.unwrap(np.angle(1 + loops))[:, -1]
    return float(1 / np.abs(1 + loops).min()) if np.all(np.abs(winding) < np.pi / 2) else np.inf
