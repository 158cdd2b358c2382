"""The bias filters of the sensors that have one shape, as arrays with a cell for each."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.curves import Curves
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.references.bias_filter import (
    NEVER,
    Records,
    sample_type,
    settings_of,
    state_type,
    ticks_between,
)
from softgauge_edge.engine.references.outcomes import Outcome
from softgauge_edge.engine.references.past import SampleRing
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.sensor.schedule import past_depth, schedule_of
from softgauge_edge.sensor.spec import MEMORIES

NOT_DUE = -NEVER


class Filters:
    """A `Bank` advances them together, and each sensor's `Corrector` works on its own cells."""

    def __init__(self, sensors: Sequence[Referenced], first: int, outcomes: deque[Outcome]) -> None:
        self.tick, self.outcomes = first, outcomes
        self.skew = 0
        """As `Block.skew`."""
        self.schedules = schedules = [schedule_of(sensor.spec) for sensor in sensors]
        self.owners = indices([sensor.owner for sensor in sensors])
        self.settings = np.stack(
            [
                settings_of(
                    s.ageing.correction, s.kind, s.every + s.delay + spec.lead, MEMORIES * spec.recent
                )
                for s, spec in zip(schedules, (sensor.spec for sensor in sensors), strict=True)
            ]
        )
        self._outages = Curves([schedule.ageing.correction.outage or (0.0,) for schedule in schedules])
        waits = [s.every + s.delay + sensor.spec.lead for s, sensor in zip(schedules, sensors, strict=True)]
        self._waits, self._rehearsed = indices(waits), any(s.ageing.correction.outage for s in schedules)
        self.size = self.settings["variances"].shape[1]
        self.states = np.zeros(len(sensors), state_type(self.size))
        self.corrections = np.zeros(len(sensors))
        self.due, self.frozen_at = np.full((2, len(sensors)), NOT_DUE)
        self.disputes = np.zeros(len(sensors))
        """How far the latest result is from the estimate, if it contradicts it and may not correct it."""
        self.lost_at = np.full(len(sensors), NEVER)
        """When the sensor was found to have lost its state."""
        self.interim = np.zeros(len(sensors), dtype=bool)
        """Results stand in for the analyser, and will be dropped when it returns."""
        self.learner = sensors[0] if sensors[0].model.jit else None
        """A just-in-time sensor, which has a bank to itself."""
        self.kind = sample_type(self.size, len(self.learner.spec.features) if self.learner else 0)
        depths = [past_depth(s.spec, s.recorded) + (s.reach if s.matching else 0) for s in sensors]
        self.past = SampleRing(indices(depths), self.kind)
        self.untold: list[tuple[int, Outcome]] | None = None
        """While a block runs: each member's outcomes, which wait for what is published."""

    def quantiles(self, states: Records, ticks: Ints) -> Floats:
        """The half-widths in standard deviations. A calm before an outage narrows none within it."""
        usual = self.settings["quantile"] * states["scale"]
        if not self._rehearsed or not np.count_nonzero(ticks - states["tick"] > self._waits):
            return usual
        overdue = ticks_between(self.settings, states["tick"], ticks) - self._waits + 1
        return np.maximum(usual, self._outages.at(overdue) * np.maximum(states["scale"], 1))

    def tell(self, member: int, outcome: Outcome) -> None:
        if self.untold is None:
            self.outcomes.append(outcome)
        else:
            self.untold.append((member, outcome))
