"""The history's own disturbances, played against a loop on the sensor.

Whatever the history shows, less the effect of today's trim, is a disturbance. So under another trim, the
process, its analyser and the sensor all differ from the history by the plant's response to the difference of
the two trims. The sensor is held to that response, and so keeps the errors and the quality that it had.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.gains.steps import kept
from softgauge_trainer.loop.controller import PI, trim_terms
from softgauge_trainer.loop.recorded import Recorded


@dataclass(frozen=True)
class Plant:
    valve: Feature
    gain: Gain
    analyser_delay: int
    mirrored: bool = False
    """The sensor has a secondary measurement, which shows it a part of the true response at once."""

    @property
    def lags(self) -> list[int]:
        return [self.lag_of(tap) for tap in self.gain.features]

    def lag_of(self, tap: Feature) -> int:
        """From the trim to this part of a response. No controller acts on its own tick."""
        return max(self.valve.lag + tap.lag, 1)

    @property
    def sign(self) -> float:
        return math.copysign(1, self.gain.value)


class Deviations(NamedTuple):
    """From the history, as ticks x tunings."""

    process: Floats
    moved: Floats


def play(recorded: Recorded, plant: Plant, today: PI, tunings: PI, shift: float = 0.0) -> Deviations:
    """Where the watchdog falls back, the loop is today's, and goes on from the same integral.

    At a limit of the valve the integral is set back, as by anti-windup. `shift` moves the set point. Out of
    automatic the input is where the history has it, whatever the loop did before, and goes on from there.
    """
    kp, ki = -plant.sign * np.atleast_1d(tunings.kp), -plant.sign * np.atleast_1d(tunings.kp / tunings.ti)
    old_kp, old_ki = -plant.sign * today.kp, -plant.sign * today.kp / today.ti
    old_trim = trim_terms(recorded, plant.sign) @ np.array([today.kp, today.kp / today.ti])
    on_sensor, on_analyser = (
        np.where(recorded.acting, measured - recorded.setpoint - shift, np.nan).tolist()
        for measured in (recorded.estimate, recorded.reading)
    )
    past = max(*plant.lags, plant.analyser_delay)
    moved, process = np.zeros((2, past + len(old_trim), len(kp)))
    keeps = np.array([[kept(tap)] for tap in plant.gain.features])
    shares = (1 - keeps) * np.array(plant.gain.weights)[:, None]
    parts, lags, valve = np.zeros((len(keeps), len(kp))), np.array(plant.lags), 1 - kept(plant.valve)
    integral, trim = np.zeros((2, len(kp)))
    columns = old_trim.tolist(), recorded.factor.tolist(), recorded.room.tolist(), recorded.closed.tolist()
    ticks = zip(on_sensor, on_analyser, *columns, strict=True)
    for now, (estimated, read, old, factor, (down, up), closed) in enumerate(ticks, past):
        parts = keeps * parts + shares * moved[now - lags]
        process[now] = factor * parts.sum(axis=0)
        if not math.isnan(estimated):
            error = estimated + process[now]
            integral = integral + ki * error
            trim = kp * error + integral
        elif not math.isnan(read):
            error = read + process[now - plant.analyser_delay]
            integral = integral + old_ki * error
            trim = old_kp * error + integral
        elif not closed:
            integral, trim = integral + (old - trim), np.full(len(kp), old)
        change = trim - old
        if up < math.inf or down > -math.inf:
            change = np.minimum(np.maximum(change, down), up)
            integral, trim = integral + (old + change - trim), old + change
        moved[now] = moved[now - 1] + valve * (change - moved[now - 1])
    return Deviations(process[past:], moved[past:])
