"""The arrays that stages carry between blocks, and which sensor owns each cell."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from softgauge_edge.arrays import Ints

_CELL = 8
"""Bytes."""
LASTING = "lasting "
"""Starts the name of an array that outlives any gap, such as an alarm's latch."""


def indices(values: ArrayLike) -> Ints:
    return np.asarray(values, dtype=np.int64)


class SavedCells(Struct, array_like=True):
    """One sensor's part of each array, and for the arrays of facts, what each cell is about."""

    cells: dict[str, bytes]
    subjects: dict[str, list[str]]


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """
    >>> ranges(np.array([7, 0]), np.array([2, 3]))
    array([7, 8, 0, 1, 2])
    """
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


class _Places:
    """Whose each cell is. Most arrays share this with others, and it is asked the same for each in turn."""

    def __init__(self, owners: Ints, sizes: Ints | None = None) -> None:
        self.owners, self._single = owners, sizes is None
        self.sizes = np.ones_like(owners) if sizes is None else sizes
        self.count = int(self.sizes.sum())
        self._last: tuple[object, Ints] = None, owners

    @cached_property
    def _by_owner(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.owners, kind="stable")
        return self.owners[order], (np.cumsum(self.sizes) - self.sizes)[order], self.sizes[order]

    def owned_by(self, sensors: int | Ints) -> Ints:
        """The cells of each sensor in turn."""
        asked, cells = self._last
        if sensors is asked:
            return cells
        owners, starts, sizes = self._by_owner
        first, last = owners.searchsorted(sensors), owners.searchsorted(sensors, "right")
        mine = slice(first, last) if isinstance(sensors, int) else ranges(first, last - first)
        if not self._single:
            return ranges(starts[mine], sizes[mine])
        self._last = sensors, (cells := starts[mine])
        return cells


@dataclass
class _Kept:
    cells: NDArray[Any]
    initial: float
    places: _Places
    subjects: Sequence[str] | None
    delay_line: bool
    ages: bool = False

    def decode(self, data: bytes) -> NDArray[Any]:
        return np.frombuffer(data, self.cells.dtype)

    def owned_by(self, sensors: int | Ints) -> Ints:
        return self.places.owned_by(sensors)


class Memory:
    """All sensors share each array, yet one sensor's part can be saved and put into another engine."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        self._single_cells: dict[bytes, _Places] = {}
        self._subjects: Sequence[str] | None = None
        self._delay_lines = False

    def about(self, subjects: Sequence[str]) -> "Memory":
        """The same memory, for arrays of facts: a cell for each subject, which is an input or a tag.

        A fact outlives any gap, and passes to another model that has the same subject.
        """
        facts = copy.copy(self)
        facts._subjects = subjects
        return facts

    def for_delay_lines(self) -> "Memory":
        """The same memory, for the lags of features and doubts. No test of an input depends on these.

        They are nearly all of a sensor's state, and running its last ticks again fills them.
        """
        lines = copy.copy(self)
        lines._delay_lines = True
        return lines

    def keep(self, name: str, owners: Ints, initial: float, sizes: Ints | None = None) -> NDArray[Any]:
        """An array to update in place, with one cell (or `sizes` cells) for each entry of `owners`."""
        places = self._one_cell_each(owners) if sizes is None else _Places(owners, sizes)
        cells = np.full(places.count, initial, dtype="<i8" if isinstance(initial, int) else "<f8")
        assert name not in self._kept
        assert self._subjects is None or len(self._subjects) == len(cells)
        if len(cells):
            self._kept[name] = _Kept(cells, initial, places, self._subjects, self._delay_lines)
        return cells

    def keep_ages(self, name: str, owners: Ints, initial: int) -> Ints:
        """As `keep`, for counts of ticks."""
        cells = self.keep(name, owners, initial)
        if len(cells):
            self._kept[name].ages = True
        return cells

    def skip(self, ticks: int) -> None:
        """Over a gap that is not run, buffers restart and facts grow older."""
        self.forget()
        for name, kept in self._kept.items():
            if kept.ages and self._lasts(name):
                kept.cells += ticks

    def forget(self, sensor: int | None = None) -> None:
        for name, kept in self._kept.items():
            if not self._lasts(name):
                kept.cells[slice(None) if sensor is None else kept.owned_by(sensor)] = kept.initial

    def save(self, sensor: int, delay_lines: bool = True) -> SavedCells:
        saved = SavedCells({}, {})
        for name, kept in self._kept.items():
            if (delay_lines or not kept.delay_line) and len(cells := kept.owned_by(sensor)):
                saved.cells[name] = kept.cells[cells].tobytes()
                if kept.subjects is not None:
                    saved.subjects[name] = [kept.subjects[cell] for cell in cells.tolist()]
        return saved

    def load(self, sensor: int, saved: SavedCells, delay_lines: bool = True) -> None:
        """Of the same model. Buffers of another layout restart, as any unsaved do, and the facts stay."""
        loaded = {name: kept for name, kept in self._kept.items() if delay_lines or not kept.delay_line}
        places = {name: kept.owned_by(sensor) for name, kept in loaded.items()}
        shared = places.keys() & saved.cells.keys()
        fit = all(len(places[name]) * _CELL == len(saved.cells[name]) for name in shared)
        for name, kept in loaded.items():
            found = fit and name in shared
            kept.cells[places[name]] = kept.decode(saved.cells[name]) if found else kept.initial
        if not fit:
            self.inherit(sensor, saved)

    def inherit(self, sensor: int, saved: SavedCells, void: Collection[str] = (), ago: int = 0) -> None:
        """Takes another model's facts of so many ticks `ago`, but for those about a subject in `void`."""
        for name in self._kept.keys() & saved.subjects.keys():
            kept = self._kept[name]
            facts = dict(zip(saved.subjects[name], kept.decode(saved.cells[name]), strict=True))
            for cell in kept.owned_by(sensor).tolist():
                if kept.subjects and (subject := kept.subjects[cell]) in facts and subject not in void:
                    kept.cells[cell] = facts[subject] + (ago if kept.ages else 0)

    def refill(self, sensor: int, saved: SavedCells) -> None:
        """Takes the buffers alone, and leaves all that outlives a gap."""
        cells = self.save(sensor).cells
        for name in cells.keys() & saved.cells.keys():
            if not self._lasts(name):
                cells[name] = saved.cells[name]
        self.load(sensor, SavedCells(cells, {}))

    def copy(self, sensors: Ints, other: "Memory", theirs: Ints) -> None:
        """Take these sensors' cells from another memory, in which they are numbered `theirs`."""
        for name in self._kept.keys() & other._kept.keys():
            kept, source = self._kept[name], other._kept[name]
            kept.cells[kept.owned_by(sensors)] = source.cells[source.owned_by(theirs)]

    def _one_cell_each(self, owners: Ints) -> _Places:
        if (key := owners.tobytes()) not in self._single_cells:
            self._single_cells[key] = _Places(owners)
        return self._single_cells[key]

    def _lasts(self, name: str) -> bool:
        return self._kept[name].subjects is not None or name.startswith(LASTING)
