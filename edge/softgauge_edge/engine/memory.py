"""The arrays that stages carry between blocks, and which sensor owns each cell."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from softgauge_edge.arrays import Ints

_CELL = 8
"""Bytes."""
LASTING = "lasting "
"""Starts the name of an array that outlives any gap, such as an alarm's latch."""


def indices(values: ArrayLike) -> Ints:
    return np.asarray(values, dtype=np.int64)


def lasting(saved: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in saved.items() if name.startswith(LASTING)}


def _runs(starts: Ints, sizes: Ints) -> Ints:
    """
    >>> _runs(np.array([7, 0]), np.array([2, 3]))
    array([7, 8, 0, 1, 2])
    """
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


@dataclass
class _Kept:
    cells: NDArray[Any]
    initial: float
    owners: Ints
    sizes: Ints
    subjects: Sequence[str] | None

    @cached_property
    def _by_owner(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.owners, kind="stable")
        return self.owners[order], (np.cumsum(self.sizes) - self.sizes)[order], self.sizes[order]

    def owned_by(self, sensors: int | Ints) -> Ints:
        """The cells of each sensor in turn."""
        owners, starts, sizes = self._by_owner
        first, last = owners.searchsorted(sensors), owners.searchsorted(sensors, "right")
        mine = slice(first, last) if isinstance(sensors, int) else _runs(first, last - first)
        return _runs(starts[mine], sizes[mine])


class Memory:
    """All sensors share each array, yet one sensor's part can be saved and put into another engine."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        self._subjects: Sequence[str] | None = None

    def about(self, subjects: Sequence[str]) -> "Memory":
        """The same memory, for arrays of facts: a cell for each subject, which is an input or a tag.

        A fact outlives any gap, and passes to another model that has the same subject.
        """
        facts = copy.copy(self)
        facts._subjects = subjects
        return facts

    def keep(self, name: str, owners: Ints, initial: float, sizes: Ints | None = None) -> NDArray[Any]:
        """An array to update in place, with one cell (or `sizes` cells) for each entry of `owners`."""
        sizes = np.ones_like(owners) if sizes is None else sizes
        cells = np.full(sizes.sum(), initial, dtype="<i8" if isinstance(initial, int) else "<f8")
        assert self._subjects is None or len(self._subjects) == len(cells)
        if len(cells):
            self._kept[name] = _Kept(cells, initial, owners, sizes, self._subjects)
        return cells

    def forget(self) -> None:
        for name, kept in self._kept.items():
            if kept.subjects is None and not name.startswith(LASTING):
                kept.cells[:] = kept.initial

    def save(self, sensor: int) -> dict[str, bytes]:
        saved = {name: kept.cells[kept.owned_by(sensor)].tobytes() for name, kept in self._kept.items()}
        return {name: data for name, data in saved.items() if data}

    def load(self, sensor: int, saved: Mapping[str, bytes]) -> bool:
        """False if the saved buffers have another layout. The sensor's then restart, as any unsaved do."""
        places = {name: kept.owned_by(sensor) for name, kept in self._kept.items()}
        shared = places.keys() & saved.keys()
        fit = all(len(places[name]) * _CELL == len(saved[name]) for name in shared)
        for name, kept in self._kept.items():
            found = fit and name in shared
            kept.cells[places[name]] = np.frombuffer(saved[name], kept.cells.dtype) if found else kept.initial
        return fit

    def copy(self, sensors: Ints, other: "Memory", theirs: Ints) -> None:
        """Take these sensors' cells from another memory, in which they are numbered `theirs`."""
        for name in self._kept.keys() & other._kept.keys():
            kept, source = self._kept[name], other._kept[name]
            kept.cells[kept.owned_by(sensors)] = source.cells[source.owned_by(theirs)]
