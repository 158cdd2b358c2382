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


_LAST_REPORT = [(name, float) for name in ("stamp", "arrived", "wait", "late", "until")]
"""With the wait for its last change, how late it counts as, and until when."""
_UNHEARD = (0.0, -np.inf, np.inf, 0.0, 0.0)


class Backlog:
    """Arrays have a cell for each column of the tag table."""

    def __init__(self) -> None:
        self._last = np.zeros(0, _LAST_REPORT)
        self._ages, self._lags = np.zeros((2, RECENT, 0))
        """Of reported changes, the latest first."""
        self._caught_up = -np.inf
        """When a late tag last came on time."""

    def judge(self, rows: NDArray[Any], own: Bools, now: float, offset: float) -> Floats | None:
        """How many seconds late each `own` row is, or None if none is. `offset` puts `now` on UTC."""
        self._widen(len(rows))
        last, stamps, arrivals = self._last, rows["stamp"], rows["arrived"]
        stamped = own & (stamps != last["stamp"]) & (stamps > 0)
        changed = stamped & ~rows["initial"]
        ages = (1 - FORGIVEN) * arrivals - stamps
        lags = self._lags_at(ages, stamped)
        if np.count_nonzero(set_back := stamped & (stamps < last["stamp"])):
            lags[set_back & (np.abs(arrivals + offset - stamps) < 2 * COARSE)] = 0
        for recent, latest in (self._ages, ages), (self._lags, lags):
            np.copyto(recent, np.vstack([latest, recent[:-1]]), where=changed)

        # A value that is late by less than the time between the tag's reports is still its newest. A single
        # late one after a pause may be of a tag that came to rest, so it counts until the next was due.
        waits, excess, was_late = arrivals - last["arrived"], np.maximum(lags - COARSE, 0), last["late"] > 0
        confirmed = (changed & (excess > waits)) | was_late
        suspected = last["wait"] < np.minimum(excess, BRISK)
        if np.count_nonzero(stamped & was_late & (excess == 0)):
            self._caught_up = now
        report = {
            "stamp": stamps,
            "arrived": arrivals,
            "wait": np.where(changed, waits, last["wait"]),
            "late": excess * (confirmed | suspected),
            "until": np.where(confirmed, np.inf, arrivals + last["wait"] + COARSE),
        }
        for name, values in report.items():
            np.copyto(last[name], values, where=stamped)
        return self._standing(own, now) if np.count_nonzero(last["late"]) else None

    def least_age(self, column: int, offset: float) -> float | None:
        """How old its recent values seemed on arrival, by UTC. None until it has reported a change."""
        if column >= len(self._last) or np.isinf(self._ages[0, column]):
            return None
        return float(self._ages[:, column].min() + FORGIVEN * self._last["arrived"][column] + offset)

    def best_ages(self, offset: float) -> dict[int, float]:
        """Of each column that is known to be late: how old its values seemed by UTC when they were not."""
        late = np.flatnonzero((self._last["late"] > 0) & (self._last["until"] == np.inf))
        best = self._ages[0, late] - self._lags[0, late] + FORGIVEN * self._last["arrived"][late] + offset
        return dict(zip(late.tolist(), best.tolist(), strict=True))

    def resume(self, best_ages: dict[int, float], now: float, offset: float) -> None:
        """Takes up those of an earlier run, for columns that have not been heard of since."""
        self._widen(max(best_ages, default=-1) + 1)
        for column, best in best_ages.items():
            if not self._last["stamp"][column]:
                stamp = now + offset - best
                self._last[column] = stamp, now, np.inf, COARSE, np.inf
                self._ages[:, column] = (1 - FORGIVEN) * now - stamp

    def _standing(self, own: Bools, now: float) -> Floats | None:
        """A late tag that has gone quiet stays late, unless another has caught up meanwhile."""
        late, arrivals = self._last["late"], self._last["arrived"]
        quiet = now - arrivals
        recovered = (quiet > late + COARSE) & (arrivals < self._caught_up)
        late[recovered | (now > self._last["until"]) | (FORGIVEN * quiet > late)] = 0
        return np.where(own, late, 0) if np.count_nonzero(late[own]) else None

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
        """A new column's ages are far from any, so its first report has no lag."""
        if (new := width - len(self._last)) > 0:
            self._last = np.concatenate([self._last, np.array([_UNHEARD] * new, _LAST_REPORT)])
            self._ages = np.pad(self._ages, ((0, 0), (0, new)), constant_values=np.inf)
            self._lags = np.pad(self._lags, ((0, 0), (0, new)))
