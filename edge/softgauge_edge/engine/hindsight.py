"""Estimates held against the readings that came for them, an analyser's delay later.

The bias filter judges each reading by the one before, so it finds nothing wrong with an error that changes
smoothly, however far that goes in a delay. So the interval also follows the errors that were published, by
an EWMA of their squares in half-widths.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.buffers import Ewma, Taps
from softgauge_edge.engine.inputs import Prepared
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.spec import Sensor

MEMORY = 5
"""In waits for a reading."""
USUAL = 0.4
"""The mean square that widens nothing. An interval that holds nine in ten has 0.37."""
MOST = 9.0
"""The most that a square counts for."""


class Hindsight:
    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        late = [
            (owner, spec.lead + spec.reference.delay, spec.reference.delay)
            for owner, spec in enumerate(specs)
            if spec.analyser_delay and spec.reference and spec.reference.kind == "analyser"
        ]
        self._owners, waits, delays = indices(late).reshape(-1, 3).T
        lags = np.r_[delays, waits, waits]
        self._past = Taps(memory, "published", np.tile(self._owners, 3), np.arange(len(lags)), lags, np.nan)
        self._pace, self._level = 1 / (MEMORY * waits), Ewma(memory, "missed by", self._owners)

    def widened(self, own: Floats, readings: Floats, values: Floats, prepared: Prepared) -> Floats:
        """The half-widths `own`. Arrays are ticks x sensors."""
        if not len(owners := self._owners):
            return own
        allowed = np.hypot(own, np.hypot(prepared.doubts.fault, prepared.doubts.excursion))
        now = np.concatenate([table.take(owners, axis=1) for table in (readings, values, allowed)], axis=1)
        past, count = self._past(now, None), len(owners)
        squares = ((past[:, :count] - past[:, count:-count]) / past[:, -count:]) ** 2
        levels = self._level(self._pace, np.minimum(squares, MOST))
        widened = own.copy()
        widened[:, owners] *= np.sqrt(np.maximum(levels / USUAL, 1))
        return widened
