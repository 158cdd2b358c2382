"""How well each response foretells an analyser's readings from the model's values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.buffers import Ewma, HighPass, Hold, Recurrence, Taps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.readings import ChangeDetector
from softgauge_edge.sensor.spec import Punctuality, Response

WHITENING = (1 / 8, 1 / 2, 2)
"""In spans: the time constants with which a residual's earlier steps are summed."""
NOISES = 4
"""Misses of under so many times the usual square count for less."""
PARTIAL = 1 / 3
"""Of what a true rival would gain. So much may come of the model's own timing, which is never exact."""
MEMORY = 8
"""The spans over which a rival's gap to the usual response is averaged."""


class Followed(NamedTuple):
    """Ticks x responses. NaN marks a gap."""

    expected: Floats
    steps: Floats
    """Of the reading less what was expected, since the reading before."""
    earlier: Floats
    """With a middle axis for `WHITENING`: the sums of the steps before that one."""


class NewReadings:
    """Without those that repeat the last. An analyser that samples and holds would seem sluggish by them."""

    def __init__(self, memory: Memory, owners: Ints) -> None:
        self._changes = ChangeDetector(memory, "timed reading", owners)

    def __call__(self, readings: Floats) -> Floats:
        return np.where(self._changes(readings), readings, np.nan)


class Responses:
    """`responses` has a list for each of the `owners`."""

    def __init__(
        self, memory: Memory, owners: Ints, responses: Sequence[Sequence[Response]], spans: Floats
    ) -> None:
        listed = [(at, response) for at, own in enumerate(responses) for response in own]
        self.parts = indices([at for at, _ in listed])
        """Each response's place in `owners`."""
        lags = {lag: place for place, lag in enumerate(dict.fromkeys((at, r.tau) for at, r in listed))}
        self._lagged = indices([at for at, _ in lags])
        taus = np.array([max(tau, 1e-9) for _, tau in lags])
        self._unfollowed = HighPass(memory, "response lag", owners[self._lagged], taus)
        channels, delays = indices([(lags[at, r.tau], r.delay) for at, r in listed]).reshape(-1, 2).T
        self._delayed = Taps(memory, "response delay", owners[self._lagged], channels, delays, np.nan)
        self._last = Hold(memory, "response residual", owners[self.parts], np.nan)
        self._keep = np.exp(-1 / np.outer(WHITENING, spans[self.parts])).reshape(1, -1)
        self._sums = Recurrence(memory, "response steps", np.tile(owners[self.parts], len(WHITENING)))

    def __call__(self, readings: Floats, values: Floats) -> Followed:
        """Arrays are ticks x owners."""
        values = values.take(self._lagged, axis=1)
        expected = self._delayed(values - self._unfollowed(values), None)
        residuals = readings.take(self.parts, axis=1) - expected
        steps = residuals - self._last.before(residuals)
        added = np.concatenate([np.where(np.isfinite(steps), steps, 0)] * len(WHITENING), axis=1)
        earlier = self._sums(self._keep, added) - added
        return Followed(expected, steps, earlier.reshape(len(steps), len(WHITENING), -1))


class Contest:
    """Each rival against its sensor's usual response.

    The model's error wanders, so the residuals are whitened first. The evidence is then a bounded form of
    the log-likelihood ratio, so that no spike counts for more than one reading.
    """

    def __init__(self, memory: Memory, owners: Ints, tests: Sequence[Punctuality]) -> None:
        self._new = NewReadings(memory, owners)
        responses = [(test.usual, *test.rivals) for test in tests]
        self._responses = Responses(memory, owners, responses, np.array([test.span for test in tests]))
        parts = self._responses.parts
        firsts = np.unique(parts, return_index=True)[1]
        self._rivals = np.delete(np.arange(len(parts)), firsts)
        self.parts = parts[self._rivals]
        """Each rival's place in `owners`."""
        self._usual = firsts[self.parts]
        self._weights = np.array([test.whitening for test in tests]).reshape(-1, len(WHITENING))[parts].T
        noises, spans = np.array([(test.noise, test.span) for test in tests]).reshape(-1, 2)[self.parts].T
        self._floors, self._pace = NOISES * noises, 1 / (MEMORY * spans)
        self._distinct = np.array([rival.distinct for test in tests for rival in test.rivals])
        self._gaps = Ewma(memory, "response gap", owners[self.parts])

    def __call__(self, readings: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Ticks x rivals: the evidence for each, or NaN, and its mean square gap to the usual response."""
        expected, steps, earlier = self._responses(self._new(readings), values)
        misses = steps - np.einsum("twr,wr->tr", earlier, self._weights)
        usual, rival = misses.take(self._usual, axis=1), misses.take(self._rivals, axis=1)
        gained = (usual - rival) * (usual + rival - PARTIAL * (usual - rival))
        gaps = expected.take(self._rivals, axis=1) - expected.take(self._usual, axis=1)
        apart = self._gaps(self._pace, gaps * gaps)
        evidence = gained / (usual * usual + rival * rival + self._floors)
        return np.where(apart >= self._distinct, evidence, np.nan), apart
