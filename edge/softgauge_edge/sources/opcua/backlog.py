"""How far a server has fallen behind its devices, by the source timestamps of what it reports.

A device's clock may be wrong by hours, so a value is late only by how much older it seems than that tag's
values have lately been. A server is as far behind as the least late value of its last reports.
"""

from collections import deque

import numpy as np

from softgauge_edge.arrays import Floats, Ints

LAST_REPORTS = 8
COARSE = 1.0
"""Seconds that are excused, since many devices stamp whole ones."""
FORGIVEN = 0.01
"""The share of the passing time that is taken off a standing lag, since a clock may drift or be set."""


class Backlog:
    def __init__(self) -> None:
        self._reports = deque[tuple[Ints, Floats, Floats]](maxlen=LAST_REPORTS)
        self._stamps, self._least_ages = np.empty((2, 0))
        """Of each column."""
        self._seconds = self._judged = 0.0

    def hear(self, columns: Ints, stamps: Floats, now: float) -> None:
        """`stamps` are in seconds, by any clock, and zero where there is none."""
        self._reports.append((columns, stamps, now - stamps))

    def seconds(self, now: float) -> float:
        """For any thread. A server that has long reported nothing is no longer behind."""
        return self._seconds if now - self._judged <= self._seconds + COARSE else 0.0

    def judge(self, now: float, width: int) -> None:
        """What has been heard since the last call. `width` is the number of columns."""
        if not self._reports:
            return
        if (new := width - len(self._stamps)) > 0:
            self._stamps = np.r_[self._stamps, np.zeros(new)]
            self._least_ages = np.r_[self._least_ages, np.full(new, np.inf)]
        self._least_ages += FORGIVEN * (now - self._judged)
        columns, stamps, ages = map(np.concatenate, zip(*self._reports, strict=True))
        self._reports.clear()
        ours = columns < width
        columns, stamps, ages, self._judged = columns[ours], stamps[ours], ages[ours], now
        # A stamp that stands still or goes back tells of its clock, and nothing of its age.
        advanced = stamps > self._stamps[columns]
        least = np.where(advanced, np.minimum(self._least_ages[columns], ages), ages)
        self._stamps[columns], self._least_ages[columns] = stamps, least
        self._seconds = max(float((ages - least).min()) - COARSE, 0.0) if len(columns) else 0.0
