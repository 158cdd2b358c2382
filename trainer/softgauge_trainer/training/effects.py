"""What each input does to the estimate: its step response, and from that its gain, delays and importance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.filters import Dynamics
from softgauge_edge.engine.memory import Memory
from softgauge_trainer.auto.importance import input_swings
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.rows import Rows

OPERATING_POINTS = 100
CURVE_POINTS = 40
NEGLIGIBLE = 0.01
"""An effect below this share of the target's spread has no direction worth judging."""


@dataclass(frozen=True)
class Effect:
    input: str
    gain: float
    """The settled change of the estimate for each unit of the input, averaged over operating points."""
    importance: float
    """Its share of all the inputs' effects."""
    ticks: Floats
    response: Floats
    """The step response at `ticks`, in the unit of `gain`."""
    sign: str
    """`+`, `-`, or empty if the settled effect is negligible."""

    @property
    def dead_time(self) -> float:
        """Ticks until the response reaches a tenth of its peak."""
        return self._reaches(0.1)

    @property
    def time_constant(self) -> float:
        """Ticks from there to 63 % of the peak."""
        return self._reaches(0.63) - self.dead_time

    def _reaches(self, share: float) -> float:
        size = np.abs(self.response)
        return float(self.ticks[np.argmax(size >= share * size.max())])


def gains(model: Any, rows: Rows) -> Floats:
    """Each input's settled effect for a change of one standard deviation, as a share of the target's."""
    points, spreads = _operating_points(rows)
    moves = (rows.groups == np.arange(len(spreads))[:, None]) * spreads[:, None]
    return _changes(model, points, moves).mean(axis=1) / rows.y.std()


def wrong_signs(model: Any, rows: Rows, signs: Mapping[str, float]) -> list[str]:
    """The inputs whose settled effect is opposite to their sign, +1 or -1."""
    found = zip(rows.inputs, gains(model, rows), strict=True) if signs else ()
    return [name for name, gain in found if signs.get(name, 0) * gain < -NEGLIGIBLE]


def effects(model: Any, rows: Rows) -> list[Effect]:
    (points, spreads), groups = _operating_points(rows), rows.groups
    settled = gains(model, rows)
    swings = input_swings(model, rows, OPERATING_POINTS)
    found = []
    for group, name in enumerate(rows.inputs):
        mine = np.flatnonzero(groups == group)
        taps = [(0, rows.features[column].lag, rows.features[column].tau) for column in mine]
        end = int(max(lag + 4 * tau for _, lag, tau in taps)) + 1
        edges = [
            tick for _, lag, _ in taps[:: len(taps) // CURVE_POINTS + 1] for tick in (max(lag - 1, 0), lag)
        ]
        ticks = np.unique([*edges, *(np.linspace(0, end**0.5, CURVE_POINTS // 2) ** 2).astype(int)])
        step = np.r_[0.0, np.ones(end + 1)][:, None]
        shape = Dynamics(Memory(), np.zeros(1, dtype=np.int64), taps)(step, np.arange(len(step))[:, None])
        moves = np.zeros((len(ticks), len(groups)))
        moves[:, mine] = shape[ticks + 1] * spreads[group]
        response = _changes(model, points[:: OPERATING_POINTS // 25], moves).mean(axis=1) / spreads[group]
        sign = "" if abs(settled[group]) < NEGLIGIBLE else "+" if settled[group] > 0 else "-"
        gain, share = settled[group] * rows.y.std() / spreads[group], swings[group] / (swings.sum() or 1.0)
        found.append(Effect(name, float(gain), float(share), ticks.astype(float), response, sign))
    return found


def _operating_points(rows: Rows) -> tuple[Floats, Floats]:
    spreads = np.zeros(len(rows.inputs))
    np.maximum.at(spreads, rows.groups, rows.X.std(axis=0))
    return rows.X[evenly(len(rows), OPERATING_POINTS)], np.where(spreads > 0, spreads, 1.0)


def _changes(model: Any, points: Floats, moves: Floats) -> Floats:
    """Moves x points: the estimate's change for each whole move, from a small step to either side."""
    up, down = (
        model.predict((points + side * moves[:, None]).reshape(-1, points.shape[1])) for side in (0.25, -0.25)
    )
    return (up - down).reshape(len(moves), -1) * 2
