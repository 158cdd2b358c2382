"""The arrays that stages carry between blocks, and which sensor owns each cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from softgauge_edge.arrays import Ints


def indices(values: ArrayLike) -> Ints:
    return np.asarray(values, dtype=np.int64)


@dataclass
class _Kept:
    cells: NDArray[Any]
    initial: float
    owners: Ints
    sizes: Ints

    @cached_property
    def _by_owner(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.owners, kind="stable")
        return self.owners[order], (np.cumsum(self.sizes) - self.sizes)[order], self.sizes[order]

    def owned_by(self, sensor: int) -> Ints:
        owners, starts, sizes = self._by_owner
        mine = slice(owners.searchsorted(sensor), owners.searchsorted(sensor, "right"))
        starts, sizes = starts[mine], sizes[mine]
        return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


class Memory:
    """All sensors share each array, yet one sensor's part can be saved and put into another engine."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}

    def keep(self, name: str, owners: Ints, initial: float, sizes: Ints | None = None) -> NDArray[Any]:
        """An array to update in place, with one cell (or `sizes` cells) for each entry of `owners`."""
        sizes = np.ones_like(owners) if sizes is None else sizes
        cells = np.full(sizes.sum(), initial, dtype="<i8" if isinstance(initial, int) else "<f8")
        if len(cells):
            self._kept[name] = _Kept(cells, initial, owners, sizes)
        return cells

    def forget(self) -> None:
        for kept in self._kept.values():
            kept.cells[:] = kept.initial

    def save(self, sensor: int) -> dict[str, bytes]:
        saved = {name: kept.cells[kept.owned_by(sensor)].tobytes() for name, kept in self._kept.items()}
        return {name: data for name, data in saved.items() if data}

    def load(self, sensor: int, saved: Mapping[str, bytes]) -> None:
        if {name: len(data) for name, data in saved.items()} != {
            name: len(data) for name, data in self.save(sensor).items()
        }:
            raise ValueError("the saved buffers do not fit this sensor")
        for name, data in saved.items():
            kept = self._kept[name]
            kept.cells[kept.owned_by(sensor)] = np.frombuffer(data, kept.cells.dtype)
