"""What each input does to the estimate: its step response, and from that its gain, delays and importance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.auto.importance import input_swings
from softgauge_trainer.gains.steps import step_shapes
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.rows import Rows

OPERATING_POINTS = 100
MOST_STAGES = 16
NEGLIGIBLE = 0.01
"""An effect below this share of the target's spread has no direction worth judging."""
REVERSED = 0.15
"""The direction reverses if this share of the operating points, and of the effect, goes the other way."""
CLEAN_TURN = 0.8


@dataclass(frozen=True)
class Reversal:
    raising: float
    lowering: float
    """The shares of the operating points at which more of the input raises the estimate, and lowers it."""
    at: float | None
    """The input's value at which the direction turns. None if other inputs decide it."""
    raises_below: bool


@dataclass(frozen=True)
class Effect:
    input: str
    gain: float
    """The settled change of the estimate for each unit of the input, averaged over operating points."""
    importance: float
    """Its share of all the inputs' effects."""
    ticks: Floats
    response: Floats
    """The step response at `ticks`, which ends at `gain`."""
    sign: str
    """`+`, `-`, or empty if the settled effect is negligible."""
    reversal: Reversal | None = None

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


def wrong_signs(model: Any, rows: Rows, signs: Mapping[str, float]) -> list[str]:
    """The inputs whose settled effect is opposite to their sign, +1 or -1."""
    (points, spreads), groups = _operating_points(rows), rows.groups
    return [
        name
        for group, name in enumerate(rows.inputs)
        if name in signs
        and signs[name] * _changes(model, points, (groups == group)[None] * spreads[group]).mean()
        < -NEGLIGIBLE * rows.y.std()
    ]


def effects(model: Any, rows: Rows) -> list[Effect]:
    """A step reaches an input's features in stages, in the order of their delays.

    A stage's part is what it adds to those before it, so the parts add up to the gain in any model.
    """
    (points, spreads), groups = _operating_points(rows), rows.groups
    swings = input_swings(model, rows, OPERATING_POINTS)
    least, found = NEGLIGIBLE * rows.y.std(), []
    for group, name in enumerate(rows.inputs):
        mine = np.flatnonzero(groups == group)
        mine = mine[np.argsort(rows.delays[mine], kind="stable")]
        stages = np.array_split(np.arange(len(mine)), min(len(mine), MOST_STAGES))
        moves = np.zeros((len(stages), len(groups)))
        for number, stage in enumerate(stages):
            moves[number:, mine[stage]] = spreads[group]
        changes = _changes(model, points, moves)
        parts = np.diff(changes.mean(axis=1), prepend=0) / spreads[group]
        ticks, shapes = step_shapes([rows.features[column] for column in mine])
        response = np.column_stack([shapes[:, stage].mean(axis=1) for stage in stages]) @ parts
        settled = changes[-1].mean()
        sign = "" if abs(settled) < least else "+" if settled > 0 else "-"
        share = float(swings[group] / (swings.sum() or 1.0))
        reversal = _reversal(changes[-1], points[:, mine[0]], least)
        found.append(Effect(name, float(response[-1]), share, ticks, response, sign, reversal))
    return found


def _reversal(changes: Floats, levels: Floats, least: float) -> Reversal | None:
    """From the settled change at each operating point, and the input's own value there."""
    raising, lowering, whole = np.mean(changes > least), np.mean(changes < -least), np.abs(changes).sum()
    against = (whole - abs(changes.sum())) / 2
    if min(raising, lowering) < REVERSED or against < REVERSED * whole:
        return None
    order = np.argsort(levels)
    below = changes[order].cumsum()
    parted = np.abs(2 * below - below[-1])
    turn = int(parted.argmax())
    at = float(levels[order][turn : turn + 2].mean())
    clean = parted[turn] - abs(below[-1]) >= CLEAN_TURN * 2 * against
    return Reversal(float(raising), float(lowering), at if clean else None, bool(below[turn] > 0))


def _operating_points(rows: Rows) -> tuple[Floats, Floats]:
    return rows.X[evenly(len(rows), OPERATING_POINTS)], np.where(rows.spreads > 0, rows.spreads, 1.0)


def _changes(model: Any, points: Floats, moves: Floats) -> Floats:
    """Moves x points: the estimate's change for each whole move, from a small step to either side."""
    up, down = (
        model.predict((points + side * moves[:, None]).reshape(-1, points.shape[1])) for side in (0.25, -0.25)
    )
    return (up - down).reshape(len(moves), -1) * 2
