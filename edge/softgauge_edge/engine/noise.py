"""Is a reading true, by itself? Instruments that have become noisy, as with a loose wire.

Noise takes each step back with the next, and a process does not, however briskly it moves. So minus the
product of two steps in a row has the noise's variance for its mean.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.buffers import Hysteresis, Previous, Recurrence
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import NORMAL_90, Input

PACE = 0.04
SMOOTHEST, LOUDEST, NOISY = -2.0, 12.0, 2.0
"""In units of an input's `noise`: the least and most that a tick counts for, and the level that is noisy."""


class Noise:
    """From when the EWMA of those products is `NOISY`, until it is back at what training saw."""

    def __init__(self, memory: Memory, owners: Ints, inputs: Sequence[Input], names: Sequence[str]) -> None:
        self._owners, self._usual = (
            owners,
            numbers([i.doubt.noise if i.doubt else None for i in inputs], np.inf),
        )
        self._value, self._step = (
            Previous(memory, "last value", owners),
            Previous(memory, "last step", owners),
        )
        facts = memory.about(names)
        self._level, self._latch = Recurrence(facts, "noise", owners), Hysteresis(facts, "noisy", owners)

    def __call__(self, values: Floats) -> Floats | None:
        """How far off each reading may be, or None if none is noisy. `values` are NaN unless live."""
        steps = values - self._value(values)
        reversals = np.minimum(np.maximum(steps * self._step(steps) / -self._usual, SMOOTHEST), LOUDEST)
        judged = reversals == reversals
        levels = self._level(1 - PACE * judged, np.where(judged, PACE * reversals, 0))
        if not np.count_nonzero(levels > NOISY) and not self._latch.any:
            return None
        noisy = self._latch(levels > NOISY, levels < 1)
        # The cap makes the level too low for loud noise, by about half.
        return np.where(noisy & (self._usual < np.inf), NORMAL_90 * np.sqrt(2 * levels * self._usual), 0)

    def accept(self, owner: int) -> None:
        mine = self._owners == owner
        self._level.value[mine] = self._latch.value[mine] = 0
