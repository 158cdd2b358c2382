"""How far a server has fallen behind its devices, tag by tag, by the source timestamps of what it reports.

A device's clock may be wrong by hours, so a value is late only by how much older it seems than that tag's
values have been. One that is late by less than the time between the tag's reports is still its newest.
"""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sources.tags import Feed

COARSE = 1.0
"""Seconds that are excused, since many devices stamp whole ones."""
FORGIVEN = 0.002
"""The share of the passing time that is taken off a standing lag, since a clock may drift."""
CLOCK_SET = 600.0
"""Seconds. A value that is so much later than the one before it shows that its clock was set."""


class Backlog:
    """Arrays have a cell for each column of the table."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._stamps, self._arrivals, self._lags, self._excess = np.zeros((4, 0))
        """Of the last report with a new stamp: its lag on the tag's best, and what of that counts."""
        self.longest = 0.0

    def judge(self, now: float) -> Floats | None:
        """How many seconds late each column is, or None if none is."""
        self._feed.apply_changes()
        rows = self._feed.table.rows
        if new := len(rows) - len(self._stamps):
            known = [self._stamps, self._arrivals, self._lags, self._excess]
            self._stamps, self._arrivals, self._lags, self._excess = np.pad(known, ((0, 0), (0, new)))
        stamps, arrivals = rows["stamp"], rows["arrived"]
        stamped = (stamps != self._stamps) & (stamps > 0) & (rows["feed"] == self._feed.number)
        waited, advanced = arrivals - self._arrivals, stamps - self._stamps
        slipped = (1 - FORGIVEN) * waited - advanced
        same_clock = (advanced > 0) & (slipped < CLOCK_SET) & (self._stamps > 0)
        lags = np.maximum(self._lags + slipped, 0) * same_clock
        excess = (lags - COARSE) * (lags - COARSE > waited)
        for kept, latest in zip(
            (self._stamps, self._arrivals, self._lags, self._excess),
            (stamps, arrivals, lags, excess),
            strict=True,
        ):
            np.copyto(kept, latest, where=stamped)
        # A tag that has been quiet for as long as it was behind has caught up.
        late = self._excess * (now - self._arrivals <= self._excess + COARSE)
        self.longest = float(late.max(initial=0))
        return late if self.longest else None
