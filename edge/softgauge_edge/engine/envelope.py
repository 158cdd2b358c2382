"""Whether the inputs still move together as they did in training, and which one does not."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.budget import Tally
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import Envelope


def distances(z: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Squared Mahalanobis distances of the rows of `z`, and how far each cell is from what the rest imply."""
    pull = z @ precision
    spread = np.sqrt(np.diagonal(precision, axis1=-2, axis2=-1))[..., None, :]
    return np.einsum("...i,...i->...", pull, z), np.abs(pull) / spread


class _Group:
    """Envelopes of one size, stacked as sensors x ticks x features."""

    def __init__(self, members: Sequence[tuple[int, int, Envelope]], reasons: Reasons) -> None:
        owners, starts, envelopes = zip(*members, strict=True)
        self._owners = indices(owners)
        self._columns = indices(starts)[:, None] + np.arange(len(envelopes[0].features))
        self._mean, self._scale, self._precision, self._limit = (
            np.array([getattr(envelope, field) for envelope in envelopes])
            for field in ("mean", "scale", "precision", "limit")
        )
        unlimited = [None] * len(envelopes[0].features)
        self._tolerances = np.array([[numbers(e.tolerances or unlimited, np.inf)] for e in envelopes])
        self._tags = np.array([reasons.tags([f.input for f in envelope.features]) for envelope in envelopes])

    def check(self, features: Floats, tally: Tally) -> None:
        z = (features.take(self._columns, axis=1) - self._mean) / self._scale
        distance, blame = distances(z.swapaxes(0, 1), self._precision)
        outside = (self._limit < distance.T) | (blame > self._tolerances).any(axis=2).T
        if outside.any():
            culprits = np.take_along_axis(self._tags, blame.argmax(axis=2), axis=1)
            tally.enter("outside_envelope", outside, self._owners, culprits.T)


class Envelopes:
    def __init__(self, members: Sequence[tuple[int, int, Envelope]], reasons: Reasons) -> None:
        """Each member is a sensor, the column at which its envelope's features start, and the envelope."""
        by_size = defaultdict(list)
        for member in members:
            by_size[len(member[2].features)].append(member)
        self._groups = [_Group(group, reasons) for group in by_size.values()]

    def check(self, features: Floats, tally: Tally) -> None:
        for group in self._groups:
            group.check(features, tally)
