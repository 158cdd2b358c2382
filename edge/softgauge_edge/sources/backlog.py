"""How far a server has fallen behind its devices, tag by tag, by the source timestamps of what it reports.

A device's clock may be wrong by hours, so a value's *lag* is how much older it seems than that tag's values
have been at best. Each report is measured from the recent one that is nearest in age, so stamps that go wild
and come back keep their lag. Stamps that step back may be of a buffer that is replayed, so that is a lag too,
unless the step is huge or brings them to the gateway's own time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats

RECENT = 8
"""Reports that are kept of each tag."""
BRISK = 3.0
"""Seconds. A tag that reports at least so often is expected to go on doing so."""
COARSE = 1.0
"""Seconds that are excused, since many devices stamp whole ones."""
FORGIVEN = 0.002
"""The share of the passing time that is taken off a standing lag, since a clock may drift."""
CLOCK_SET = 600.0
"""Seconds. A leap of this size is of the clock."""


class Backlog:
    """Arrays have a cell for each column of the tag table."""

    def __init__(self) -> None:
        self._last = np.zeros((5, 0))
        """Of the last report with a new stamp: that, its arrival, the wait for it, how late it counts as,
        and until when."""
        self._ages, self._lags = np.zeros((2, RECENT, 0))
        """The latest first."""
        self._caught_up = -np.inf
        """When a late tag last came on time."""

    def judge(self, rows: NDArray[Any], own: Bools, now: float, offset: float) -> Floats | None:
        """How many seconds late each `own` row is, or None if none is. `offset` puts `now` on UTC."""
        self._widen(len(rows))
        last_stamps, last_arrivals, last_waits, late, _ = self._last
        stamps, arrivals = rows["stamp"], rows["arrived"]
        stamped = own & (stamps != last_stamps) & (stamps > 0)
        waits, ages = arrivals - last_arrivals, (1 - FORGIVEN) * arrivals - stamps
        lags = self._lags_at(ages, stamped)
        if np.count_nonzero(set_back := stamped & (stamps < last_stamps)):
            lags[set_back & (np.abs(arrivals + offset - stamps) < 2 * COARSE)] = 0
        changed = stamped & ~rows["initial"]
        for recent, latest in (self._ages, ages), (self._lags, lags):
            np.copyto(recent, np.vstack([latest, recent[:-1]]), where=changed)

        # A value that is late by less than the time between the tag's reports is still its newest. A single
        # late one after a pause may be of a tag that came to rest, so it counts until the next was due.
        excess = np.maximum(lags - COARSE, 0)
        confirmed = (changed & (excess > waits)) | (late > 0)
        counted = excess * (confirmed | (last_waits < np.minimum(excess, BRISK)))
        ends = np.where(confirmed, np.inf, arrivals + last_waits + COARSE)
        waits = np.where(changed, waits, last_waits)
        if np.count_nonzero(stamped & (late > 0) & (excess == 0)):
            self._caught_up = now
        np.copyto(self._last, [stamps, arrivals, waits, counted, ends], where=stamped)
        return self._standing(own, now) if np.count_nonzero(late) else None

    def best_ages(self, offset: float) -> dict[int, float]:
        """Of each column that is known to be late: how old its values seemed by UTC when they were not."""
        _, arrivals, _, late, until = self._last
        best = FORGIVEN * arrivals + offset + self._ages[0] - self._lags[0]
        return {at: float(best[at]) for at in np.flatnonzero((late > 0) & (until == np.inf)).tolist()}

    def least_age(self, column: int, offset: float) -> float | None:
        """How old its recent values seemed on arrival, by UTC. None until it has reported a change."""
        if column >= self._ages.shape[1] or np.isinf(self._ages[0, column]):
            return None
        return float(self._ages[:, column].min() + FORGIVEN * self._last[1, column] + offset)

    def resume(self, best_ages: dict[int, float], now: float, offset: float) -> None:
        """Takes up those of an earlier run, for columns that have not been heard of since."""
        self._widen(max(best_ages, default=-1) + 1)
        for at, best in best_ages.items():
            if not self._last[0, at]:
                stamp = now + offset - best
                self._last[:, at] = stamp, now, np.inf, COARSE, np.inf
                self._ages[:, at] = (1 - FORGIVEN) * now - stamp

    def _standing(self, own: Bools, now: float) -> Floats | None:
        """A late tag that has gone quiet stays late, unless another has caught up meanwhile."""
        _, arrivals, _, late, until = self._last
        quiet = now - arrivals
        recovered = (quiet > late + COARSE) & (arrivals < self._caught_up)
        late[recovered | (now > until) | (FORGIVEN * quiet > late)] = 0
        return late * own if np.count_nonzero(late[own]) else None

    def _lags_at(self, ages: Floats, stamped: Bools) -> Floats:
        slips = ages - self._ages[0]
        lags = self._lags[0] + slips
        if len(leapt := np.flatnonzero(stamped & (np.abs(slips) > COARSE))):
            nearest = np.abs(ages[leapt] - self._ages[:, leapt]).argmin(axis=0)
            slip = ages[leapt] - self._ages[nearest, leapt]
            measured = self._lags[nearest, leapt] + slip
            clock_set = (slip > CLOCK_SET) | (measured < -CLOCK_SET)
            lags[leapt] = np.where(clock_set, self._lags[0, leapt], measured)
        return np.maximum(lags, 0)

    def _widen(self, width: int) -> None:
        """A new column was last heard of long ago, so its first report has no lag."""
        if (new := width - self._last.shape[1]) > 0:
            padding = (0, 0), (0, new)
            self._last, self._lags = np.pad(self._last, padding), np.pad(self._lags, padding)
            self._ages = np.pad(self._ages, padding, constant_values=np.inf)
            self._last[1, -new:], self._last[2, -new:] = -np.inf, np.inf
