"""What becomes of an omitted stretch when its file is read otherwise, so that the rows get other times."""

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_trainer.history import History, Omission


class _Rows:
    """A row is known by what the file's fullest tag reads in it."""

    def __init__(self, history: History) -> None:
        track = max(history.tracks.values(), key=lambda track: track.count)
        self.history, self.times, self.values = history, track.rows, track.cells

    def under(self, omission: Omission) -> slice:
        ends = [self.history.instant(omission.start), self.history.instant(omission.end)]
        return slice(*self.times.searchsorted(ends).tolist())


class Retiming:
    """One file, as it was read and as it will be."""

    def __init__(self, old: History, new: History) -> None:
        self._old, self._new = _Rows(old), _Rows(new)
        # Another zone keeps the rows in their order. Another order of dates does not.
        self._in_step = _alike(self._old.values, self._new.values)

    def keeps(self, omission: Omission) -> bool:
        """Whether it covers the same rows as it is."""
        before, after = self._old.under(omission), self._new.under(omission)
        if self._in_step:
            return range(before.start, before.stop) == range(after.start, after.stop)
        return _alike(self._old.values[before], self._new.values[after])

    def moved(self, omission: Omission) -> Omission | None:
        """On the rows that it covered, or None if there is no telling which those are."""
        rows = self._old.under(omission)
        if not self._in_step or rows.start == rows.stop:
            return None
        shifts = (self._new.times[rows] - self._old.times[rows]).tolist()
        start = self._old.history.instant(omission.start) + shifts[0]
        end = self._old.history.instant(omission.end) + shifts[-1]
        return replace(omission, start=self._new.history.stamp(start), end=self._new.history.stamp(end))


def _alike(one: Floats, other: Floats) -> bool:
    """But for values that only one of them takes for missing."""
    return len(one) == len(other) and not np.any(np.abs(one - other) > 0)
