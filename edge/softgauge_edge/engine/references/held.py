"""A live tag shows a laboratory's or a slow analyser's last result until the next one replaces it."""

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.memory import LASTING, Memory

SPAN = 30
"""Ticks over which a tag's changes are counted, if its results are at least as far apart."""
RESTLESS = 3.0
"""With more changes than this in a span, the tag has noise of its own, as through an analogue input."""
DEADBAND = 10.0
"""Times the geometric mean of such changes, which is five standard deviations of a change by noise alone."""


class HeldResults:
    """Finds the ticks at which a tag shows a new result: it has left the last by more than its own noise.

    A step beyond `surely` is one in any case. The first value that a tag shows is of unknown age.

    >>> held = HeldResults(Memory(), np.array([0]), every=np.array([100]), surely=np.array([1.0]))
    >>> shown = np.where(np.arange(40) < 30, 5.0, 5.5) + 0.02 * np.sin(np.arange(40) ** 2)
    >>> np.flatnonzero(held(shown[:, None]))
    array([30])
    """

    def __init__(self, memory: Memory, owners: Ints, every: Ints, surely: Floats) -> None:
        self._keep, self._surely = np.exp(-1 / np.minimum(every, SPAN)), surely
        self._shown, self._result = (memory.keep(name, owners, np.nan) for name in ("shown", "last result"))
        self._rested = memory.keep("shown twice", owners, 0.0)
        self._changes, self._log_sizes = (
            memory.keep(f"{LASTING}{name}", owners, 0.0) for name in ("changes", "sizes of changes")
        )

    def __call__(self, values: Floats) -> Bools:
        return np.array([self._next(row) for row in values])

    def _next(self, values: Floats) -> Bools:
        steps = np.abs(values - self._shown)
        changed, still = steps > 0, steps == 0
        fresh = settling = changed | (still & (self._rested == 0))
        self._changes *= self._keep
        self._log_sizes *= self._keep
        if np.count_nonzero(settling):
            noise = np.exp(self._log_sizes / np.maximum(self._changes, 1e-300))
            # Until the noise is known, a small step counts only if the tag stands still before it or after.
            unknown = np.where(still | (self._rested > 0), 0, np.inf)
            deadband = np.where(self._changes > RESTLESS, DEADBAND * noise, unknown)
            fresh = settling & (np.abs(values - self._result) > np.minimum(deadband, self._surely))
            self._changes += changed
            self._log_sizes += np.log(np.where(changed, steps, 1))
        known = values == values
        np.copyto(self._result, values, where=fresh | np.isnan(self._result))
        np.copyto(self._rested, still, where=known)
        np.copyto(self._shown, values, where=known)
        return fresh
