"""Learning how the inputs move together, so that one which sticks, shifts or is swapped stands out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import chi2

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.envelope import distances
from softgauge_edge.sensor.spec import Envelope, Feature
from softgauge_trainer.auto.importance import input_swings
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.training.effects import OPERATING_POINTS

MOST_ROWS = 20_000
MOST_INPUTS = 60
STRETCHES = 5
SLACK = 2e-3
"""Of a tag's variance. Even tags that agreed exactly in training may differ by this much."""
INSIDE = 0.99
MARGIN = 1.5
SMALLEST_SHIFT = 0.75
"""Of a tag's spread. Closely tied tags drift apart by less than this in a healthy plant."""
IMPORTANT = 0.3
"""Of the effect of the input that matters most."""


def _sample(signals: Signals, names: Sequence[str], last: int) -> Floats:
    running = np.flatnonzero(signals.running[: last + 1])
    ticks: Ints = running[evenly(len(running), MOST_ROWS)]
    return signals.features([Feature(input=name) for name in names], ticks)


def learn_envelope(signals: Signals, names: Sequence[str], rows: Rows, model: Any) -> Envelope | None:
    """From the ticks up to the last row. The limits come from stretches of time that the fit has not seen.

    Among many tags, one that shifts hardly adds to the whole distance, so each important input also gets a
    tolerance of its own. The others get none, since their slow drifts would only raise false alarms.
    """
    values = _sample(signals, names, rows.ticks[-1])
    moving = np.flatnonzero(np.nanmax(values, axis=0) > np.nanmin(values, axis=0))[:MOST_INPUTS]
    values = values[:, moving][np.isfinite(values[:, moving]).all(axis=1)]
    if len(moving) < 2 or len(values) < 2 * STRETCHES:
        return None
    mean, scale = values.mean(axis=0), values.std(axis=0)
    scale = np.where(scale > 0, scale, 1.0)
    z = (values - mean) / scale

    def precision_of(part: Floats) -> Floats:
        slack = SLACK + len(moving) / len(part) / 10
        return np.linalg.inv(np.cov(part.T) + slack * np.eye(len(moving))).astype(np.float64)

    def usual(part: Floats, learned: Floats) -> Floats:
        """The whole distance that nearly all of `part` keeps within, then each tag's own."""
        found = distances(part - learned.mean(axis=0), precision_of(learned))
        return np.quantile(np.column_stack(found), INSIDE, axis=0)

    stretches = np.array_split(np.arange(len(z)), STRETCHES)
    unseen = [usual(z[stretch], np.delete(z, stretch, axis=0)) for stretch in stretches]
    precision = precision_of(z)
    least = np.r_[
        chi2.ppf(0.999, len(moving)),
        np.maximum(3, SMALLEST_SHIFT * np.sqrt(precision.diagonal()) / MARGIN),
    ]
    # The median, since one stretch may hold the only run of some operating mode.
    limit, *tolerances = (MARGIN * np.max([np.median(unseen, axis=0), usual(z, z), least], axis=0)).tolist()
    swings = input_swings(model, rows, OPERATING_POINTS)
    important = {
        name for name, swing in zip(rows.inputs, swings, strict=True) if swing > IMPORTANT * swings.max()
    }
    return Envelope(
        features=tuple(Feature(input=names[column]) for column in moving),
        mean=tuple(mean.tolist()),
        scale=tuple(scale.tolist()),
        precision=tuple(map(tuple, precision.tolist())),
        limit=limit,
        tolerances=tuple(
            t if names[c] in important else None for c, t in zip(moving, tolerances, strict=True)
        ),
    )
