"""Instruments that have stuck with their noise on, so that no reading repeats."""

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Recurrence, Since
from softgauge_edge.engine.memory import LASTING, Memory

STILL, MOVING = 0.1, 0.3
"""Shares of the mean square of the model's movement, under and over which a reading is still or moves."""
SMOOTHING = 4
"""Movement is smoothed over the span divided by this, which leaves out an analyser's noise."""

_OFFSETS = np.array([0.0, 0.5])


class Stay:
    """Ticks for which each value has kept within one band. Bands overlap by half, so no edge hides a stay.

    >>> stay = Stay(Memory(), np.array([0]), bands=np.array([1.0]))
    >>> stay(np.array([[0.9, 1.1, 0.9, 1.1, 3.0]]).T).ravel()
    array([0, 1, 2, 3, 0])
    """

    def __init__(self, memory: Memory, owners: Ints, bands: Floats) -> None:
        self._bands, twice = bands[:, None], owners.repeat(len(_OFFSETS))
        self._previous, self._since = Previous(memory, "band", twice), Since(memory, "stay", twice)

    def __call__(self, values: Floats) -> Ints:
        bands = np.floor(values[..., None] / self._bands + _OFFSETS).reshape(len(values), -1)
        stays = self._since(bands != self._previous(bands))
        return np.maximum(stays[:, ::2], stays[:, 1::2])


class Movement:
    """The running mean squares of band-passed readings and estimates. Ticks that lack either are left out."""

    def __init__(self, memory: Memory, owners: Ints, spans: Floats) -> None:
        twice, spans = owners.repeat(2), spans.repeat(2)
        self._slow, self._fast = np.exp(-1 / spans), np.exp(-SMOOTHING / spans)
        self._latch, self._previous = Latch(memory, "moved", twice), Previous(memory, "moved before", twice)
        self._high_pass, self._low_pass, self._square = (
            Recurrence(memory, f"movement {part}", twice) for part in ("high", "low", "square")
        )

    def __call__(self, readings: Floats, estimates: Floats) -> tuple[Floats, Floats]:
        both = np.isfinite(readings + estimates).repeat(2, axis=1)
        values = np.where(both, np.stack([readings, estimates], axis=2).reshape(both.shape), np.nan)
        steps = values - self._previous(self._latch(values)[0])
        slow, fast = np.where(both, self._slow, 1.0), np.where(both, self._fast, 1.0)
        moved = self._high_pass(slow, np.where(steps == steps, steps, 0.0))
        moved = self._low_pass(fast, (1 - fast) * moved)
        squares = self._square(slow, (1 - slow) * moved**2)
        return squares[:, ::2], squares[:, 1::2]


class Stuck:
    """From when an analyser sits out more of the model's movement than `floors`, until it moves again."""

    def __init__(self, memory: Memory, owners: Ints, spans: Floats, floors: Floats) -> None:
        self._movement, self._floors = Movement(memory, owners, spans), floors
        self._since_still = Since(memory, f"{LASTING}still", owners, LONG_AGO)
        self._since_moving = Since(memory, f"{LASTING}moving", owners)

    def __call__(self, readings: Floats, estimates: Floats) -> Bools:
        read, estimated = self._movement(readings, estimates)
        still = (read < STILL * estimated) & (estimated > self._floors)
        moving = read > MOVING * np.maximum(estimated, self._floors)
        return self._since_still(still) < self._since_moving(moving)
