"""Whether a model is on ground that it has not learned, by its graph's `spread`."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.buffers import Hysteresis
from softgauge_edge.engine.memory import Memory
from softgauge_edge.sensor.spec import NORMAL_90, Sensor

FAR, NEAR = 2.0, 1.0
"""What the spread adds to the interval, in half-widths of the model: where the latch rises, and falls."""


class Extrapolation:
    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._gains = NORMAL_90 * np.sqrt([spec.budget.disagreement for spec in specs])
        self._far = np.array([max(FAR * spec.half_width, spec.budget.negligible) for spec in specs])
        self._latch = Hysteresis(memory, "extrapolating", np.arange(len(specs)))

    def __call__(self, spread: Floats) -> Bools | None:
        """Ticks x sensors. None if no model is."""
        added = self._gains * spread
        far = added > self._far
        if not np.count_nonzero(far) and not self._latch.any:
            return None
        return self._latch(far, added <= self._far * (NEAR / FAR))
