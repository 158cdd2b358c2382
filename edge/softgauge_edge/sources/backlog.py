"""How far a server has fallen behind its devices, tag by tag, by the source timestamps of what it reports.

A device's clock may be wrong by hours, so a value's *lag* is how much older it seems than that tag's values
have been at best. Each report is measured from the recent one that is nearest in age, so stamps that go wild
and come back keep their lag. A lag cannot grow faster than time passes: such a leap is of the clock.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats

RECENT = 8
"""Reports that are kept of each tag."""
COARSE = 1.0
"""Seconds that are excused, since many devices stamp whole ones."""
FORGIVEN = 0.002
"""The share of the passing time that is taken off a standing lag, since a clock may drift."""
CLOCK_SET = 600.0
"""Seconds. A leap of this size is of the clock, however long the tag had been quiet."""


class Backlog:
    """Arrays have a cell for each column of the tag table."""

    def __init__(self) -> None:
        self._stamps, self._arrivals, self._counted = np.zeros((3, 0))
        """Of the last report with a new stamp. The last is the part of its lag that counts."""
        self._ages, self._lags = np.zeros((2, RECENT, 0))
        """The latest first."""

    def judge(self, rows: NDArray[Any], own: Bools, now: float) -> Floats | None:
        """How many seconds late each of the server's `own` rows is, or None if none is."""
        self._widen(len(rows))
        stamps, arrivals = rows["stamp"], rows["arrived"]
        stamped = own & (stamps != self._stamps) & (stamps > 0)
        waited, ages = arrivals - self._arrivals, (1 - FORGIVEN) * arrivals - stamps
        lags = self._lags_at(ages, waited, stamped)
        # A value that is late by less than the time between the tag's reports is still its newest.
        counts = (lags - COARSE > waited) | (self._counted > 0)
        counted = np.maximum(lags - COARSE, 0) * counts
        for recent, latest in (self._ages, ages), (self._lags, lags):
            np.copyto(recent, np.vstack([latest, recent[:-1]]), where=stamped)
        for kept, latest in (self._stamps, stamps), (self._arrivals, arrivals), (self._counted, counted):
            np.copyto(kept, latest, where=stamped)
        # A tag that has been quiet for as long as it was behind has caught up.
        late = self._counted * (now - self._arrivals <= self._counted + COARSE)
        return late if np.count_nonzero(late) else None

    def _lags_at(self, ages: Floats, waited: Floats, stamped: Bools) -> Floats:
        slips = ages - self._ages[0]
        lags = self._lags[0] + slips
        if len(leapt := np.flatnonzero(stamped & (np.abs(slips) > COARSE))):
            nearest = np.abs(ages[leapt] - self._ages[:, leapt]).argmin(axis=0)
            slip = ages[leapt] - self._ages[nearest, leapt]
            measured = self._lags[nearest, leapt] + slip
            clock_set = (slip > np.minimum(waited[leapt] + COARSE, CLOCK_SET)) | (measured < -CLOCK_SET)
            lags[leapt] = np.where(clock_set, self._lags[0, leapt], measured)
        return np.maximum(lags, 0)

    def _widen(self, width: int) -> None:
        """A new column's ages are far from any, so its first report has no lag."""
        if new := width - len(self._stamps):
            lasts = np.pad([self._stamps, self._arrivals, self._counted], ((0, 0), (0, new)))
            self._stamps, self._arrivals, self._counted = lasts
            self._ages = np.pad(self._ages, ((0, 0), (0, new)), constant_values=np.inf)
            self._lags = np.pad(self._lags, ((0, 0), (0, new)))
