"""How wide the interval must be while the analyser is out.

The bias filter is tuned for the wait between two readings. An error that moves smoothly grows slowly over
that, and far faster than the filter expects over a long silence. So outages are rehearsed all over the
history, and the interval is calibrated for each length.
"""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.references.bias_filter import forecast, prior, settings_of, update
from softgauge_edge.sensor.spec import Correction
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors, cautious_quantile, samples_of

OUTAGES, READINGS_BEFORE = 400, 100
FEWEST = 16
"""The history must have room for so many outages of a length, one after the other."""
ONSET = 8
"""It takes over from the usual interval in no fewer ticks, so a repeated reading changes nothing."""


def outage_quantiles(
    errors: Errors, basis: Floats, timing: Timing, correction: Correction
) -> tuple[float, ...]:
    """See `Correction.outage`."""
    samples, schedule = samples_of(errors, basis), np.flatnonzero(timing.on_schedule(errors.ticks))
    if len(schedule) < 2 * READINGS_BEFORE:
        return ()
    lasts = np.arange(READINGS_BEFORE, len(schedule))
    lasts = lasts[evenly(len(lasts), OUTAGES)]
    wait, covered = timing.lead + timing.delay + (timing.every or 1) - 1, len(schedule) * (timing.every or 1)
    settings = settings_of(correction, "analyser", wait + 1).repeat(len(lasts))
    state = prior(settings)
    for back in range(READINGS_BEFORE, -1, -1):
        update(settings, state, samples[schedule[lasts - back]])

    quantiles, overdue = [0.0], 2
    while FEWEST * overdue <= covered:
        due = state["tick"] + wait + overdue
        later = samples[np.minimum(errors.ticks.searchsorted(due), len(samples) - 1)]
        corrections, variances, _, _ = forecast(settings, state, later)
        scores = (later["reading"] - corrections) / (np.sqrt(variances) * np.maximum(state["scale"], 1))
        scores = scores[np.abs(later["tick"] - due) <= overdue]
        if len(scores) < FEWEST:
            break
        quantile = cautious_quantile(scores, min(len(scores), covered // overdue))
        quantiles.append(quantile * min(overdue / max(wait / 2, ONSET), 1))
        overdue *= 2
    # By then the filter's own variance is that of a model without references.
    return (*quantiles, 0.0)
