"""How much of the model's movement a working analyser has ever sat out."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.stillness import STILL, Movement
from softgauge_edge.sensor.spec import Liveness
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors

FEWEST_READINGS = 300
SHORTEST_SPAN = 8
MARGIN = 2.0
LEAST_SHARE = 0.1
"""Of the model's usual movement."""


def learn_liveness(errors: Errors, measured: Floats, timing: Timing) -> Liveness | None:
    """`measured` has a reading for each of the held-out `errors`."""
    taken = timing.on_schedule(errors.ticks)
    readings, estimates = measured[taken], (measured - errors.values)[taken]
    if len(readings) < FEWEST_READINGS:
        return None
    # The engine holds each reading against the estimate of that moment, which is ahead of it by the lead.
    lead = min(timing.lead // (timing.every or 1), len(readings) // 2)
    readings, seen = readings[: len(readings) - lead, None], estimates[lead:, None]
    span = max(memory(estimates - estimates.mean()) / 4, SHORTEST_SPAN, 2 * lead)
    read, moved = Movement(Memory(), np.zeros(1, dtype=np.int64), np.array([span]))(readings, seen)
    floor = max(MARGIN * moved[read < STILL * moved].max(initial=0), LEAST_SHARE * float(np.median(moved)))
    return Liveness(span=span, floor=float(floor)) if floor else None
