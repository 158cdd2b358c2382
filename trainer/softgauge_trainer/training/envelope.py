"""Learning how the inputs move together, so that one which sticks, shifts or is swapped stands out."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.envelope import distances
from softgauge_edge.sensor.spec import Envelope, Feature
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.signals import Signals

MOST_ROWS = 20_000
MOST_INPUTS = 60
STRETCHES = 5
SLACK = 2e-3
"""Of a tag's variance. Even tags that agreed exactly in training may differ by this much."""
INSIDE = 0.99
MARGIN = 1.5


def _sample(signals: Signals, names: Sequence[str], last: int) -> Floats:
    running = np.flatnonzero(signals.running[: last + 1])
    ticks: Ints = running[evenly(len(running), MOST_ROWS)]
    return signals.features([Feature(input=name) for name in names], ticks)


def learn_envelope(signals: Signals, names: Sequence[str], last: int) -> Envelope | None:
    """From the ticks up to `last`. The limit comes from stretches of time that the fit has not seen."""
    values = _sample(signals, names, last)
    moving = np.flatnonzero(np.nanmax(values, axis=0) > np.nanmin(values, axis=0))[:MOST_INPUTS]
    values = values[:, moving][np.isfinite(values[:, moving]).all(axis=1)]
    if len(moving) < 2 or len(values) < 2 * STRETCHES:
        return None
    mean, scale = values.mean(axis=0), values.std(axis=0)
    scale = np.where(scale > 0, scale, 1.0)
    z = (values - mean) / scale

    def precision_of(rows: Floats) -> Floats:
        slack = SLACK + len(moving) / len(rows) / 10
        return np.linalg.inv(np.cov(rows.T) + slack * np.eye(len(moving)))

    unseen = []
    for stretch in np.array_split(np.arange(len(z)), STRETCHES):
        others = np.delete(z, stretch, axis=0)
        unseen.append(
            np.quantile(distances(z[stretch] - others.mean(axis=0), precision_of(others))[0], INSIDE)
        )
    precision = precision_of(z)
    # The median, since one stretch may hold the only run of some operating mode.
    limit = max(
        np.median(unseen), np.quantile(distances(z, precision)[0], INSIDE), chi2.ppf(0.999, len(moving))
    )
    return Envelope(
        features=tuple(Feature(input=names[column]) for column in moving),
        mean=tuple(mean.tolist()),
        scale=tuple(scale.tolist()),
        precision=tuple(map(tuple, precision.tolist())),
        limit=float(MARGIN * limit),
    )
