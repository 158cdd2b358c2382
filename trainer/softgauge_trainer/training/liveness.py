"""How much of the model's movement a working analyser has ever sat out."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.stillness import Movement, sits_out
from softgauge_edge.sensor.spec import Liveness
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors

FEWEST_READINGS = 300
SHORTEST_SPAN = 8
MARGIN = 2.0
SELDOM = 0.05
LEAST_SHARE = 0.1
"""Of the model's usual movement."""


def learn_liveness(errors: Errors, measured: Floats, timing: Timing, left: Floats | None) -> Liveness | None:
    """`measured` has a reading for each of the model's own held-out `errors`.

    If a loop can be closed on the sensor, give what references have `left` of those. The loop will move the
    model's value to cancel its errors, and the reading then moves by no more than what is left.
    """
    taken = timing.on_schedule(errors.ticks)
    readings, estimates = measured[taken, None], (measured - errors.values)[taken, None]
    if len(readings) < FEWEST_READINGS:
        return None
    lead = min(timing.lead // (timing.every or 1), len(readings) // 2)
    span = max(memory(estimates[:, 0] - estimates.mean()) / 4, SHORTEST_SPAN, 2 * lead)

    def movement(first: Floats, second: Floats) -> tuple[Floats, Floats]:
        return Movement(Memory(), np.zeros(1, dtype=np.int64), np.array([span]))(first, second)

    (read, moved), cancelled, quiet = movement(readings, estimates), 0.0, 0.0
    if left is not None:
        unseen, rest = movement(readings - estimates, left[taken, None])
        cancelled, quiet = (
            MARGIN * float(np.quantile(unseen, 1 - SELDOM)),
            float(np.quantile(rest, SELDOM)) / MARGIN,
        )
    sat_out = moved[sits_out(read, moved, cancelled, quiet)]
    floor = max(MARGIN * float(sat_out.max(initial=0)), LEAST_SHARE * float(np.median(moved)))
    return Liveness(span=span, floor=floor, cancelled=cancelled, quiet=quiet) if floor else None
