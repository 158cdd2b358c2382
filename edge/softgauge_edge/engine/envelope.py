"""Whether the inputs still move together as they did in training, which do not, and by how much."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import Envelope

MOST_CULPRITS = 3
SUSPECT = 0.9
"""A tag that is this share as far off as the worst may as well be the culprit."""


class Enveloped(NamedTuple):
    owner: int
    start: int
    """The column at which the envelope's features start."""
    channels: Sequence[int]
    """The input behind each."""
    envelope: Envelope
    sized: bool
    """If not, only the likeliest culprit is named."""


def distances(z: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Squared Mahalanobis distances of the rows of `z`, and how far each cell is from what the rest imply."""
    pull = z @ precision
    return np.vecdot(pull, z), np.abs(pull) / np.sqrt(precision.diagonal(0, -2, -1))[..., None, :]


class _Rest:
    """Points, and their distances as features are taken out one by one: the sweep operator."""

    def __init__(self, z: Floats, precision: Floats) -> None:
        self._precision, self._rows = precision, np.arange(len(z))
        self.pull = np.einsum("rij,rj->ri", precision, z)
        self.distance = (self.pull * z).sum(axis=1)

    @property
    def diagonal(self) -> Floats:
        """Infinite for a feature that is out."""
        diagonal = np.diagonal(self._precision, axis1=1, axis2=2)
        return np.where(diagonal > 1e-9, diagonal, np.inf)

    def take_out(self, features: Ints, where: Floats) -> None:
        line, pull = self._precision[self._rows, features], self.pull[self._rows, features]
        inverse = where / self.diagonal[self._rows, features]
        self.distance -= pull**2 * inverse
        self.pull -= line * (pull * inverse)[:, None]
        self._precision -= line[:, :, None] * (line * inverse[:, None])[:, None, :]


class _Group:
    """Envelopes of one size, stacked as sensors x ticks x features."""

    def __init__(self, members: Sequence[Enveloped]) -> None:
        envelopes = [member.envelope for member in members]
        self._owners = indices([member.owner for member in members])
        self._channels = indices([member.channels for member in members])
        self._columns = indices([member.start for member in members])[:, None] + np.arange(
            len(envelopes[0].features)
        )
        self._mean, self._scale, self._precision, self._limit = (
            np.array([getattr(envelope, field) for envelope in envelopes], dtype=np.float64)
            for field in ("mean", "scale", "precision", "limit")
        )
        unlimited = [None] * len(envelopes[0].features)
        self._tolerances = np.array([numbers(e.tolerances or unlimited, np.inf) for e in envelopes])
        self._suspect = np.array([SUSPECT if member.sized else 1.0 for member in members])

    def check(self, features: Floats, lost: Floats | None, remoteness: Floats, offsets: Floats) -> None:
        z = (features.take(self._columns, axis=1) - self._mean) / self._scale
        if lost is not None:
            z += lost.take(self._channels, axis=1)
        distance, blame = distances(z.swapaxes(0, 1), self._precision)
        remoteness[:, self._owners] = share = distance.T / self._limit
        near, tolerated = share <= 1, blame <= self._tolerances[:, None]
        if np.count_nonzero(near) + np.count_nonzero(tolerated) < near.size + tolerated.size:
            usual = near & tolerated.all(axis=2).T
            rows, members = np.nonzero(~usual & (np.isfinite(z).sum(axis=2) > 1))
            share, found = self._isolate(z[rows, members], members)
            remoteness[rows, self._owners[members]] = share
            np.maximum.at(offsets, (rows[:, None], self._channels[members]), found)

    def _isolate(self, z: Floats, members: Ints) -> tuple[Floats, Floats]:
        """Takes out the lost features, then each culprit in turn, so that one does not hide the next."""
        lost, limit, found = np.isnan(z), self._limit[members], np.zeros(z.shape)
        rest = _Rest(np.where(lost, 0, z), self._precision[members])
        for feature in np.flatnonzero(lost.any(axis=0)):
            rest.take_out(np.full(len(z), feature), 1.0 * lost[:, feature])
        share = rest.distance / limit
        for _ in range(MOST_CULPRITS):
            diagonal = rest.diagonal
            blame = np.abs(rest.pull) / np.sqrt(diagonal)
            excess = np.maximum((blame / self._tolerances[members]) ** 2, (rest.distance / limit)[:, None])
            if not (outside := (excess > 1).any(axis=1)).any():
                break
            suspects = blame >= (self._suspect[members] * blame.max(axis=1))[:, None]
            # The offset that would explain it, rising from nothing at the limit.
            offset = np.abs(rest.pull) / diagonal * np.sqrt(1 - 1 / np.maximum(excess, 1))
            # Only one of the suspects is the culprit, so each counts by its chance of being that one.
            found = np.maximum(found, offset * suspects / np.sqrt(suspects.sum(axis=1, keepdims=True)))
            rest.take_out(blame.argmax(axis=1), 1.0 * outside)
        return share, found * self._scale[members]


class Envelopes:
    def __init__(self, members: Sequence[Enveloped], sensors: int, inputs: int) -> None:
        by_size = defaultdict(list)
        for member in members:
            by_size[len(member.channels)].append(member)
        self._groups = [_Group(group) for group in by_size.values()]
        self._sensors, self._inputs = sensors, inputs

    def check(self, features: Floats, lost: Floats | None) -> tuple[Floats, Floats]:
        """Each sensor's squared distance as a share of its limit, and how far off each input may be.

        `lost` is NaN for an input that is not to be judged, and zero for the others.
        """
        remoteness, offsets = (np.zeros((len(features), width)) for width in (self._sensors, self._inputs))
        for group in self._groups:
            group.check(features, lost, remoteness, offsets)
        return np.fmax(remoteness, 0), offsets
