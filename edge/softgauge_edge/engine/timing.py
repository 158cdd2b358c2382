"""What it costs that nobody knows an analyser's delay exactly.

A model learns the reading, moved back by the delay that the engineer gave. That figure is rough, and part of
it is a lag that smooths the reading. No history tells either from the plant's own dynamics, and references
never show them. So the process may be a little ahead of the estimate or behind it, which matters while the
estimate moves, and its peaks may be higher, which matters where the estimate turns.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.buffers import HighPass
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.spec import Sensor


class AnalyserTiming:
    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._owners = indices([owner for owner, spec in enumerate(specs) if spec.budget.timing])
        taus = np.array([spec.budget.timing for spec in specs if spec.budget.timing])
        self._moved = HighPass(memory, "timed move", self._owners, taus)
        self._turned = HighPass(memory, "timed turn", self._owners, taus)

    def widen(self, half_width: Floats, value: Floats) -> None:
        """Adds the model's `value`, through a high-pass filter once and twice. Arrays are ticks x sensors."""
        if not len(self._owners):
            return
        moved = self._moved(value.take(self._owners, axis=1))
        doubt = np.hypot(moved, self._turned(moved))
        half_width[:, self._owners] = np.hypot(half_width.take(self._owners, axis=1), doubt)
