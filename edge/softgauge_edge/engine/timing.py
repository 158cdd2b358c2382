"""What it costs that nobody knows an analyser's delay exactly.

A model learns the reading, moved back by the delay that the engineer gave. That figure is rough, and part of
it is a lag that smooths the reading. No history tells either from the plant's own dynamics, and references
never show them. So the process may be a little ahead of the estimate or behind it, which matters just while
the estimate moves.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.buffers import Previous, Recurrence
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.spec import Sensor


class AnalyserTiming:
    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._owners = indices([owner for owner, spec in enumerate(specs) if spec.budget.timing])
        self._keep = np.exp(-1 / np.array([[spec.budget.timing for spec in specs if spec.budget.timing]]))
        self._previous = Previous(memory, "timed value", self._owners)
        self._moved = Recurrence(memory, "timed move", self._owners)

    def widen(self, half_width: Floats, value: Floats) -> None:
        """Adds the model's `value`, through a high-pass filter. Arrays are ticks x sensors."""
        if not len(self._owners):
            return
        own = value.take(self._owners, axis=1)
        steps = own - self._previous(own)
        steps[~np.isfinite(steps)] = 0
        moved = self._moved(self._keep, self._keep * steps)
        half_width[:, self._owners] = np.hypot(half_width.take(self._owners, axis=1), moved)
