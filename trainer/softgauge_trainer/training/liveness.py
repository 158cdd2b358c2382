"""How much of the model's movement a working analyser has ever sat out."""

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.stillness import STILL, Movement
from softgauge_edge.sensor.spec import Liveness
from softgauge_trainer.preparation.ranges import memory

SHORTEST_SPAN = 8
MARGIN = 2.0
LEAST_SHARE = 0.1
"""Of the model's usual movement."""


def learn_liveness(ticks: Ints, measured: Floats, estimates: Floats, lead: int) -> Liveness | None:
    """`estimates` are held-out ones, made at `ticks`. Each is measured `lead` ticks later."""
    readings, seen = np.full((2, ticks[-1] - ticks[0] + lead + 1, 1), np.nan)
    readings[ticks - ticks[0] + lead, 0], seen[ticks - ticks[0], 0] = measured, estimates
    span = max(memory(estimates - estimates.mean()) / 4, SHORTEST_SPAN, 2 * lead)
    read, moved = Movement(Memory(), np.zeros(1, dtype=np.int64), np.array([span]))(readings, seen)
    floor = max(MARGIN * moved[read < STILL * moved].max(initial=0), LEAST_SHARE * float(np.median(moved)))
    return Liveness(span=span, floor=float(floor)) if floor else None
