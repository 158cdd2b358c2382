"""Taking over from another model without a jump."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.memory import Memory
from softgauge_edge.sensor.spec import Sensor

RAMP_SECONDS, RAMP_TICKS = 20, 10


class Ramp:
    """Goes in a straight line from another model's last value to the sensor's own."""

    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._owners = np.arange(len(specs))
        self._ticks = np.array([max(RAMP_TICKS, RAMP_SECONDS // spec.period) for spec in specs])
        self._from, self._step, self._left, self._patience, self._unsure = (
            memory.keep(f"ramp {name}", self._owners, 0.0)
            for name in ("from", "step", "left", "patience", "unsure")
        )

    def start(self, owner: int, value: float, own: float) -> None:
        """`own` is the sensor's value at the same tick, or NaN if there is none or `value` was not good.

        The step is then taken at its first estimate. It may hold anything, so that ramp is uncertain.
        """
        self._from[owner], self._step[owner], self._unsure[owner] = value, value - own, np.isnan(own)
        self._left[owner] = self._patience[owner] = self._ticks[owner]

    def offset(self, value: Floats, ledger: Ledger) -> Floats | None:
        """What to add to `value`, and in size to the half-width."""
        if not np.count_nonzero(self._left):
            return None
        offsets = np.array([self._next(row) for row in value])
        ledger.enter("refilling", (offsets != 0) & (self._unsure > 0), self._owners)
        return offsets

    def _next(self, value: Floats) -> Floats:
        # A new model may have to wait for a new tag, and in time the other's value is too old to start from.
        waiting = (self._left == self._ticks) & np.isnan(value)
        self._patience -= waiting
        self._left[self._patience < 0] = 0
        np.copyto(self._step, self._from - value, where=np.isnan(self._step))
        offset = np.nan_to_num(self._step) * self._left / self._ticks
        self._left[:] = np.maximum(self._left - ~waiting, 0)
        return offset
