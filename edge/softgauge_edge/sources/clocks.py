"""What a source's timestamps have shown of its devices' clocks, by node."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.scheduling.clock import steady, utc_offset
from softgauge_edge.sources.backlog import BRISK, Backlog

log = logging.getLogger(__name__)


class DeviceClocks:
    def __init__(self) -> None:
        self._backlog = Backlog()
        self._columns: dict[str, int] = {}
        """The first of each node. Any other has the same timestamps."""
        self._nodes: dict[int, str] = {}
        self.furthest_behind, self._first_live = 0.0, np.inf

    @property
    def known(self) -> bool:
        """The source has been live for so long that each tag which reports briskly has shown its clock."""
        return steady() - self._first_live > BRISK

    def add(self, node: str, column: int) -> None:
        self._columns.setdefault(node, column)
        self._nodes[column] = node

    def went_live(self) -> None:
        self._first_live = min(self._first_live, steady())

    def behind(self, server: str, rows: NDArray[Any], reported: Bools, now: float) -> Floats | None:
        """For each `reported` row of the tag table, how far the server is behind. None if it is not."""
        late = self._backlog.judge(rows, reported, now, utc_offset() / 1e9)
        if late is not None and not self.furthest_behind:
            node = self._nodes[int(late.argmax())]
            log.warning("%s has fallen behind the device of %s, by its source timestamps.", server, node)
        elif late is None and self.furthest_behind:
            log.info("%s is no longer behind its devices.", server)
        self.furthest_behind = 0.0 if late is None else float(late.max())
        return late

    def best_ages(self) -> dict[str, float]:
        """As `Backlog.best_ages`."""
        ages = self._backlog.best_ages(utc_offset() / 1e9)
        return {self._nodes[column]: age for column, age in ages.items()}

    def least_age(self, node: str) -> float | None:
        """As `Backlog.least_age`."""
        column = self._columns.get(node)
        return None if column is None else self._backlog.least_age(column, utc_offset() / 1e9)

    def resume(self, best_ages: Mapping[str, float]) -> None:
        ages = {column: best_ages[node] for column, node in self._nodes.items() if node in best_ages}
        self._backlog.resume(ages, steady(), utc_offset() / 1e9)
