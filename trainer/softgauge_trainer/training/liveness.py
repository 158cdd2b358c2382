"""How much of the model's movement a working analyser has ever sat out."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.buffers import Recurrence
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.stillness import STILL, Movement, lull
from softgauge_edge.sensor.spec import Liveness
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors

FEWEST_READINGS, FEWEST_SPANS = 300, 40
SHORTEST_SPAN = 8
MARGIN = 2.0
USUALLY = 0.95
LEAST_SHARE = 0.1
"""Of the model's usual movement."""


def learn_liveness(errors: Errors, measured: Floats, timing: Timing, reaction: int | None) -> Liveness | None:
    """`measured` has a reading for each of the model's own held-out `errors`.

    A loop on the sensor moves the model's value to cancel those errors. Its `reaction` takes so many ticks,
    and the reading goes on moving by what they do in that time. None is for a sensor without a loop.
    """
    taken, every = timing.on_schedule(errors.ticks), timing.every or 1
    readings, estimates = measured[taken, None], (measured - errors.values)[taken, None]
    if len(readings) < FEWEST_READINGS:
        return None
    span = float(max(SHORTEST_SPAN, 2 * min(timing.lead // every, len(readings) // 2)))
    span = max(
        span, memory(estimates[:, 0] - estimates.mean()) / 4 if reaction is None else 2 * reaction / every
    )

    def movement(first: Floats, second: Floats) -> tuple[Floats, Floats]:
        return Movement(Memory(), np.zeros(1, dtype=np.int64), np.array([span]))(first, second)

    (read, moved), cancelled, quiet, patience = movement(readings, estimates), 0.0, 0.0, 0.0
    if reaction is not None and len(readings) > FEWEST_SPANS * span:
        own = readings - estimates
        earlier = own[np.maximum(np.arange(len(own)) - max(reaction // every, 1), 0)]
        unseen, unanswered = movement(own, own - earlier)
        cancelled = MARGIN * float(np.quantile(unseen, USUALLY))
        quiet = float(np.quantile([read, unanswered], 1 - USUALLY, axis=1).min())
        sums = Recurrence(Memory(), "lull", np.zeros(2, dtype=np.int64))
        patience = MARGIN * max(span, float(lull(sums, np.hstack([read, unanswered]), quiet).max()))
    sat_out = moved[(read < STILL * moved) & (moved >= cancelled)]
    floor = max(MARGIN * float(sat_out.max(initial=0)), LEAST_SHARE * float(np.median(moved)))
    return (
        Liveness(span=span, floor=floor, cancelled=cancelled, quiet=quiet, patience=patience)
        if floor
        else None
    )
