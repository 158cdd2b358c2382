"""A simulated dosing loop whose gain is known, with a row each minute."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

import softgauge_trainer
from tests.training.process import START

GAIN, DEAD_TIME, LATE, ROWS = -2.0, 3, 6, 4000
KP, TI = 0.1, 12
LINEAR = [{"kind": "dynamic", "weight": 1}]


class Dosing:
    """A PI trim on a feed-forward moves `dose` against `load` and an unmeasured disturbance.

    `moves` are those of the `setpoint`, steps by `hand`, a `shake` of the supply, or `none`. But for a shake,
    the dose's meter is noisy. `slip` follows the dose, and the analyser is `late` by so many rows.
    """

    def __init__(self, seed=0, moves="setpoint", gain=GAIN, late=0):
        random, rows = np.random.default_rng(seed), np.arange(ROWS)

        def wander(memory):
            return lfilter([(2 / memory) ** 0.5], [1, 1 / memory - 1], random.normal(size=ROWS))

        self.gain, self.late, shaken = gain, late, moves == "shake"
        self.load, self.hidden, self.noise = 6 * wander(30), wander(80), random.normal(0, 0.2, ROWS)
        self.wanted = np.repeat(random.normal(0, 3, ROWS // 100).round(), 100) * (moves == "setpoint")
        self.closed = (moves != "hand") | (rows < 1000) | (rows >= 1800)
        self.added = 1.5 * wander(5) * shaken + np.where(self.closed, 0, 2 - 4 * (rows // 25 % 2))
        self.added = self.added - (0 if shaken else (0.4 * self.load - self.wanted) / gain)
        self.least, self.most = -np.inf, np.inf
        self.valve = lambda position, demand: demand
        self.further = {}
        """More tags, each a function of the row, and of the true target and dose up to there."""
        self.tripped = np.zeros(ROWS, dtype=bool)
        self.meter, self.stray = random.normal(0, 0.15 * (not shaken), ROWS), 0.3 * wander(3)

    def run(self, kp=KP, ti=TI, stream=None, rows=ROWS):
        """The table, and the process's true distance from its set point. A `stream` closes the loop."""
        dose, true, y = np.zeros((3, ROWS))
        state = integral = trim = 0.0
        for now in range(max(DEAD_TIME, self.late), rows):
            dose[now] = -50 if self.tripped[now] else self.added[now] + trim
            if not self.tripped[now]:
                within = min(max(dose[now], self.least), self.most)
                integral, dose[now] = integral + within - dose[now], self.valve(dose[now - 1], within)
            state += (self.gain * dose[now - DEAD_TIME] + self.load[now] - state) / 5
            true[now] = state + self.hidden[now]
            measured = y[now] = true[now - self.late] + self.noise[now]
            if stream:
                tags = {
                    "dose": 50 + dose[now] + self.meter[now],
                    "load": 70 + self.load[now],
                    "y": 100 + y[now],
                }
                tags |= {name: read(now, true, dose) for name, read in self.further.items()}
                measured = stream.step(START + timedelta(minutes=now), tags).value - 100
            if self.closed[now]:
                integral += kp * (measured - self.wanted[now]) / ti
                trim = kp * (measured - self.wanted[now]) + integral
        columns = {
            "time": [START + timedelta(minutes=row) for row in range(ROWS)],
            "dose": 50 + dose + self.meter,
            "load": 70 + self.load,
            "slip": 5 + lfilter([0.04], [1, -0.8], dose + self.stray),
            "wanted": 100 + self.wanted,
            "dose auto": self.closed.astype(float),
            "y": 100 + y,
        }
        columns |= {
            name: [read(now, true, dose) for now in range(ROWS)] for name, read in self.further.items()
        }
        return pl.DataFrame(columns), true - self.wanted


@cache
def loop(seed=0, moves="setpoint", gain=GAIN, late=0):
    return Dosing(seed, moves, gain, late).run()[0]


@cache
def dosing_sensor(late=0):
    tags = {"dose": {"sign": "-"}, "load": {"filters": [{"time_constant": "4.5min"}]}}
    settings = {"blend": LINEAR, "reference": {"every": "1min"}, "analyser_delay": f"{late}min"}
    return softgauge_trainer.train(loop(late=late), "y", tags=tags, **settings)
