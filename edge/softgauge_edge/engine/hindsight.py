"""Estimates held against the readings that came for them, an analyser's delay later.

The bias filter judges each reading by the one before, so it finds nothing wrong with an error that changes
smoothly. An analyser that has turned late gives just such errors, and a loop on the sensor then swings. So
the published errors are judged too, by an EWMA of their squares in half-widths.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import Hysteresis, Recurrence, Since, Taps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.references.intake import Taken
from softgauge_edge.sensor.spec import NORMAL_90, Sensor

MEMORY = 20
"""In waits for a reading."""
RISES, FALLS = 0.8, 0.45
"""Mean squares. An interval that holds nine in ten has 0.37."""
MOST, GROSS = 4.0, 9.0
"""The most that a square counts for, and one that is left to the filter's own gate and alarm."""


class Hindsight:
    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        late = [
            (owner, spec.target, spec.lead + spec.reference.delay, spec.reference.delay)
            for owner, spec in enumerate(specs)
            if spec.analyser_delay and spec.reference and spec.reference.kind == "analyser"
        ]
        self._owners = owners = indices([owner for owner, *_ in late])
        self._waits, delays = indices([each[2:] for each in late]).reshape(-1, 2).T
        lags = np.r_[delays, self._waits, self._waits]
        self._past = Taps(memory, "published", np.tile(owners, 3), np.arange(len(lags)), lags)
        self._since_start = Since(memory, "published for", owners)
        facts = memory.about([target for _, target, *_ in late])
        self._level, self._latch = (
            Recurrence(facts, "missed by", owners),
            Hysteresis(facts, "missed too often", owners),
        )

    def enter(self, taken: Taken | None, values: Floats, half_widths: Floats, ledger: Ledger) -> None:
        """Arrays are ticks x sensors."""
        if not len(owners := self._owners) or not taken:
            return
        now = [table.take(owners, axis=1) for table in (taken.readings, values, half_widths)]
        past, count = self._past(np.concatenate(now, axis=1), None), len(owners)
        squares = ((past[:, :count] - past[:, count:-count]) / past[:, -count:]) ** 2
        counted = (squares < GROSS) & (self._since_start(np.zeros(squares.shape, dtype=bool)) > self._waits)
        pace = counted / (MEMORY * self._waits)
        levels = self._level(1 - pace, pace * np.fmin(squares, MOST))
        if np.count_nonzero(levels > RISES) or self._latch.any:
            doubt = np.nan_to_num(now[2] * NORMAL_90 * np.sqrt(levels), posinf=0)
            ledger.enter("reference_disagrees", self._latch(levels > RISES, levels < FALLS), owners, 0, doubt)

    def accept(self, owner: int) -> None:
        mine = self._owners == owner
        self._level.value[mine] = self._latch.value[mine] = 0
