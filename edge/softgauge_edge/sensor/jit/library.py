"""A just-in-time model's library: bounded, clustered, and learning. All its values are standardised."""

import hashlib
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError

MAX_CAPACITY = 100_000
MAX_CELLS = 3_000_000
MAX_CLUSTERS = 256
MAX_NEIGHBOURS = 500
LARGEST = 1e9
"""No standardised value is larger."""
FUZZINESS = 1.5
"""Of the c-means. At the usual 2, centres fall together once there are more than a few inputs."""
PADDING = -1
"""Fills a short cluster's row in `Library.members`."""
OPPOSED = 4.0
"""Taken from the similarity of a sample with cos θ < 0, and twice from that of padding."""

_STORED, _STORED_KEY = np.dtype("<f8"), np.dtype("<i8")
_NO_KEY = np.iinfo(np.int64).min

Bounded = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]


class Cluster(Struct, frozen=True, kw_only=True):
    centre: tuple[Bounded, ...]
    mass: Positive
    """The sum of the samples' weights in the centre."""
    C: Positive
    width: Positive
    epsilon: Annotated[float, Meta(ge=0, le=1e12)]


class LibrarySettings(Struct, frozen=True, kw_only=True):
    """A sensor file's `library`."""

    neighbours: Annotated[int, Meta(ge=1, le=MAX_NEIGHBOURS)]
    capacity: Annotated[int, Meta(ge=1, le=MAX_CAPACITY)]
    target_mean: Annotated[float, Meta(ge=-1e300, le=1e300)]
    target_spread: Annotated[float, Meta(gt=0, le=1e300)]
    weights: Annotated[tuple[Annotated[float, Meta(ge=0, le=LARGEST)], ...], Meta(min_length=1)]
    """Each input's weight in the distance to a centre."""
    clusters: Annotated[tuple[Cluster, ...], Meta(min_length=1, max_length=MAX_CLUSTERS)]
    table: bytes
    """The training samples, oldest first: rows of inputs and then the target, as little-endian float64."""

    def __post_init__(self) -> None:
        columns = len(self.weights) + 1
        if self.capacity > most_samples(columns - 1, len(self.clusters)):
            raise ValueError(f"a capacity of {self.capacity} is too large for its inputs and clusters")
        if any(len(cluster.centre) != len(self.weights) for cluster in self.clusters):
            raise ValueError("its centres and weights differ in length")
        if not self.neighbours <= len(unpack(self.table, columns)) <= self.capacity:
            raise ValueError("its number of samples is not between `neighbours` and `capacity`")


class _Learned(Struct, frozen=True):
    """What a library holds beyond its file. That is little, where references are lab results."""

    origin: bytes
    rows: bytes
    """Slot, stamp, inputs and target."""
    clusters: bytes
    """The centre in use, the centre to come, and the mass."""
    keys: bytes = b""
    """One for each row. Snapshots of format 1 have none."""


class Library:
    """`samples` [M, inputs] with their `lengths` and `targets`, and the `centres` that divide them."""

    samples: Floats
    lengths: Floats
    targets: Floats
    _stamps: Floats
    _keys: Ints
    _labels: Ints

    def __init__(self, settings: LibrarySettings) -> None:
        self.settings = settings
        self.weights = np.array(settings.weights)
        self._first = unpack(settings.table, len(self.weights) + 1)
        self._hold(self._first, np.arange(len(self._first), dtype=float), np.full(len(self._first), _NO_KEY))
        self._masses = np.array([cluster.mass for cluster in settings.clusters])
        self._moving = np.array([cluster.centre for cluster in settings.clusters])
        self._divide(self._moving)

    def add(self, sample: Floats, target: float, key: int | None = None) -> None:
        """A sample joins, and the centres move towards it by its memberships.

        In a full library it replaces the oldest of its neighbours. That renews the region where the unit
        runs now, and keeps what is known of the others, however long the unit stays away from them.
        A sample that was learned before, under this key or without one, is amended.
        """
        if not (np.abs(np.append(sample, target)) <= LARGEST).all():
            return
        count, length = self.settings.neighbours, np.linalg.norm(sample[None], axis=1)[0]
        for slot in np.flatnonzero(self.lengths == length).tolist():
            learned = self._stamps[slot] >= len(self._first) and self._keys[slot] in (key, _NO_KEY)
            if learned and (self.samples[slot] == sample).all():
                self.targets[slot], self._keys[slot] = target, _NO_KEY if key is None else key
                return
        if key is not None:
            self.remove(key)
        stamp, slot = self._stamps.max() + 1, len(self.targets)
        if slot < self.settings.capacity:
            self._take(np.arange(slot + 1) % slot)
        else:
            near = np.argpartition(self.lengths**2 - self.samples @ (2 * sample), count - 1)[:count]
            slot = near[self._stamps[near].argmin()]
        self.samples[slot], self.lengths[slot] = sample, length
        self.targets[slot], self._stamps[slot] = target, stamp
        self._keys[slot] = _NO_KEY if key is None else key

        distances = centre_distances(sample[None], self.centres, self.weights)
        self._labels[slot], pulls = distances.argmin(), centre_pulls(distances)[0]
        # The cap on the mass is the centres' memory: they follow the library, and not all of history.
        self._masses = np.minimum(self._masses + pulls, self.settings.capacity)
        self._moving += (pulls / self._masses)[:, None] * (sample - self._moving)
        # Sorting every sample anew is the costly part, so it waits until a hundredth of them are new.
        if stamp % (len(self.targets) // 100 + 1) == 0:
            self._divide(self._moving)
        else:
            self._list_members()

    def remove(self, key: int) -> None:
        """Takes out the sample of this key, if there is one. A training sample gets its place back."""
        if not (found := self._keys == key).any():
            return
        slot = int(found.argmax())
        sample = self.samples[slot]
        pulls = centre_pulls(centre_distances(sample[None], self.centres, self.weights))[0]
        self._masses = np.maximum(self._masses - pulls, self._masses / 2)
        self._moving -= (pulls / self._masses)[:, None] * (sample - self._moving)
        if slot < len(self._first):
            table = np.column_stack([self.samples, self.targets])
            table[slot], self._stamps[slot], self._keys[slot] = self._first[slot], slot, _NO_KEY
            self._hold(table, self._stamps, self._keys)
        else:
            self._take(np.flatnonzero(~found))
        self._divide(self._moving)

    def current(self) -> LibrarySettings:
        """Settings from which a library would start as this one stands now."""
        clusters = zip(self.settings.clusters, self.centres.tolist(), self._masses.tolist(), strict=True)
        return replace(
            self.settings,
            clusters=tuple(replace(own, centre=tuple(centre), mass=mass) for own, centre, mass in clusters),
            table=pack(np.column_stack([self.samples, self.targets])),
        )

    def snapshot(self) -> bytes:
        slots = np.flatnonzero(self._stamps >= len(self._first))
        rows = np.column_stack([slots, self._stamps[slots], self.samples[slots], self.targets[slots]])
        clusters = np.column_stack([self.centres, self._moving, self._masses])
        keys = self._keys[slots].astype(_STORED_KEY).tobytes()
        return msgspec.msgpack.encode(_Learned(self._origin, pack(rows), pack(clusters), keys))

    def restore(self, data: bytes) -> None:
        """Nothing changes unless `data` is a whole snapshot of a library from the same file."""
        inputs = len(self.weights)
        try:
            learned = msgspec.msgpack.decode(data, type=_Learned)
            if learned.origin != self._origin:
                raise ValueError("it is another sensor file's")
            rows, clusters = unpack(learned.rows, inputs + 3), unpack(learned.clusters, 2 * inputs + 1)
            slots = rows[:, 0].astype(np.int64)
            size = len(self._first) + int((slots >= len(self._first)).sum())
            in_order = (np.diff(slots, prepend=-1, append=size) > 0).all()
            if not in_order or size > self.settings.capacity or (rows[:, 1] < len(self._first)).any():
                raise ValueError("its samples are out of place")
            if len(clusters) != len(self.centres) or (clusters[:, -1] <= 0).any():
                raise ValueError("its clusters are damaged")
            keys = np.full(size, _NO_KEY)
            if learned.keys:
                keys[slots] = np.frombuffer(learned.keys, _STORED_KEY).reshape(len(slots))
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"The saved just-in-time library cannot be used: {error}.") from error
        table, stamps = np.resize(self._first, (size, inputs + 1)), np.arange(size, dtype=float)
        table[slots], stamps[slots] = rows[:, 2:], rows[:, 1]
        self._hold(table, stamps, keys)
        self._moving, self._masses = clusters[:, inputs:-1].copy(), clusters[:, -1].copy()
        self._divide(clusters[:, :inputs])

    @cached_property
    def _origin(self) -> bytes:
        return hashlib.sha256(self.settings.table).digest()

    def _hold(self, table: Floats, stamps: Floats, keys: Ints) -> None:
        self.samples, self.targets = table[:, :-1].copy(), table[:, -1].copy()
        self.lengths, self._stamps, self._keys = np.linalg.norm(self.samples, axis=1), stamps, keys

    def _take(self, slots: Ints) -> None:
        for name in ("samples", "targets", "lengths", "_stamps", "_keys", "_labels"):
            setattr(self, name, getattr(self, name).take(slots, axis=0))

    def _divide(self, centres: Floats) -> None:
        self.centres = centres.copy()
        self._labels = centre_distances(self.samples, self.centres, self.weights).argmin(axis=1)
        self._list_members()

    def _list_members(self) -> None:
        """Each cluster's samples [clusters, widest]. A small one borrows those nearest its centre."""
        fewest = self.settings.neighbours
        self.sizes: Ints = np.maximum(np.bincount(self._labels, minlength=len(self.centres)), fewest)
        members = np.full((len(self.centres), self.sizes.max()), PADDING)
        for cluster, row in enumerate(members):
            own = np.flatnonzero(self._labels == cluster)
            if len(own) < fewest:
                distances = centre_distances(self.samples, self.centres[[cluster]], self.weights)[:, 0]
                distances[own] = -1
                own = np.argpartition(distances, fewest - 1)[:fewest]
            row[: len(own)] = own
        self.members: Ints = members
        self.member_lengths: Floats = self.lengths[members]


def most_samples(inputs: int, clusters: int) -> int:
    return min(MAX_CELLS // max(inputs + 1, clusters), MAX_CAPACITY)


def centre_distances(samples: Floats, centres: Floats, weights: Floats) -> Floats:
    """Weighted squared distances [samples, centres]."""
    across = samples @ (-2 * centres * weights).T
    return np.maximum(across + (samples**2 @ weights)[:, None] + centres**2 @ weights, 0)


def centre_pulls(distances: Floats) -> Floats:
    """Each sample's weight in each centre: its fuzzy membership, to the power of the fuzziness."""
    closeness = (distances + 1e-12) ** (-1 / (FUZZINESS - 1))
    return (closeness / closeness.sum(axis=1, keepdims=True)) ** FUZZINESS


def usable(similarity: Floats) -> int:
    """How many of the neighbours, best first, to fit: those with cos θ ≥ 0, unless that leaves none."""
    return int(np.count_nonzero(similarity > -OPPOSED / 2)) or len(similarity)


def pack(table: Floats) -> bytes:
    return table.astype(_STORED).tobytes()


def unpack(data: bytes, columns: int) -> Floats:
    if len(data) % (columns * _STORED.itemsize):
        raise ValueError("a table is cut short")
    table = np.frombuffer(data, _STORED).reshape(-1, columns)
    if not (np.abs(table) <= LARGEST).all():
        raise ValueError("a table holds a value that is not finite, or far too large")
    return table
