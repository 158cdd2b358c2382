"""Frequent references, set against what was published for their sampling times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.record.summaries import score
from softgauge_edge.record.tables import FIELDS, Table

DEEPEST = 8192
"""Ticks. A reference that measures an earlier one is not scored."""
_COMPARED = [FIELDS.index(name) for name in ("uncorrected", "value", "lower", "upper")]


class Timing(NamedTuple):
    """For each member: a reference at tick `t` measures the mean of `window` estimates up to `t - lead`."""

    lead: Ints
    window: Ints
    depth: int
    """How many ticks back a reference may reach when it comes."""


class Trail(NamedTuple):
    """A group's latest estimates, as compared fields x members x ticks, with NaN in the gaps."""

    last: int
    estimates: Floats

    def then(self, table: Table, start: int, period: int, depth: int) -> "Trail":
        """With the table's rows, whose members' columns begin at `start`, and `depth` ticks before them."""
        ticks = table.times // period
        first, last = max(int(ticks[0]) - depth, int(ticks[-1]) - len(ticks) - DEEPEST), int(ticks[-1])
        members = table.values[start:].reshape(-1, len(FIELDS), len(table))
        estimates = np.full((len(_COMPARED), len(members), last + 1 - first), np.nan)
        estimates[..., ticks[ticks >= first] - first] = members[:, _COMPARED].transpose(1, 0, 2)[
            ..., ticks >= first
        ]
        if first <= self.last < ticks[0]:
            kept = self.estimates[..., -(self.last + 1 - first) :]
            estimates[..., self.last + 1 - first - kept.shape[2] : self.last + 1 - first] = kept
        return Trail(last, estimates)

    def scores(self, readings: Sequence[tuple[int, int, float]], timing: Timing) -> Floats:
        """Summed, as scores x members. A reading is a member, a tick and a value."""
        members, ticks, values = np.array(readings).T
        members, length = members.astype(np.int64), self.estimates.shape[2]
        stop = ticks.astype(np.int64) - timing.lead[members] - self.last + length
        start = stop - timing.window[members]
        known = np.isfinite(self.estimates)
        sums, counts = (
            np.pad(part.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
            for part in (np.where(known, self.estimates, 0), known)
        )
        start, stop = np.where((start >= 0) & (stop <= length), [start, stop], 0)
        with np.errstate(invalid="ignore"):
            means = (sums[:, members, stop] - sums[:, members, start]) / (
                counts[:, members, stop] - counts[:, members, start]
            )
        return np.array([np.bincount(members, row, len(timing.lead)) for row in score(values, *means)])
