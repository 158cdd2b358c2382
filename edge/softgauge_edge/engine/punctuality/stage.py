"""Which analysers are mistimed, and what that adds to the error budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import Cusum, Hysteresis, Since
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.punctuality.responses import Contest
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.sensor.spec import NORMAL_90, Sensor

LINGERS = 16
"""Spans. A delay between two rivals gives them erratic evidence, which can empty a sum for a moment."""


class Mistimed(NamedTuple):
    owners: Ints
    found: Bools
    """Ticks x the `owners`, which are the sensors that have the test. The rest are ticks x rivals."""
    upheld: Bools
    gaps: Floats
    """The mean square by which readings would miss the estimates that they are taken to measure."""


class PunctualityStage:
    """A rival is upheld from when the CUSUM of its evidence is full, until it is empty again.

    So a plant that is too calm to give evidence does not end the doubt.
    """

    def __init__(self, memory: Memory, reasons: Reasons, specs: Sequence[Sensor]) -> None:
        found = [
            (owner, spec.target, spec.reference.punctuality)
            for owner, spec in enumerate(specs)
            if spec.reference and spec.reference.punctuality
        ]
        self._owners = owners = indices([owner for owner, _, _ in found])
        targets, tests = [target for _, target, _ in found], [test for _, _, test in found]
        self._tags, self._contest = reasons.tags(targets), Contest(memory, owners, tests)
        self._starts = np.unique(self._contest.parts, return_index=True)[1]
        self._theirs = theirs = owners[self._contest.parts]
        rivals = [(target, test, rival) for _, target, test in found for rival in test.rivals]
        self._allowances = np.array([test.allowance for _, test, _ in rivals])
        self._lateness = np.array([max(r.late - test.usual.late, 0) / test.span for _, test, r in rivals])
        self._limits = np.array([rival.limit for _, _, rival in rivals])
        # Another model takes a finding over only if it is about the same two responses.
        subjects = [f"{target} {test.usual.late:g} {r.delay} {r.tau:g}" for target, test, r in rivals]
        facts = memory.about(subjects)
        self._since_full = Since(facts, "rival full", theirs)
        self._lingers = np.array([LINGERS * test.span for _, test, _ in rivals])
        self._sums = Cusum(facts, "rival evidence", theirs, self._limits)
        self._upheld, self._mattered = (
            Hysteresis(facts, f"rival {n}", theirs) for n in ("upheld", "mattered")
        )

    def find(self, readings: Floats, values: Floats) -> Mistimed | None:
        """Arrays are ticks x sensors, and NaN in gaps. None if all is well."""
        if not len(owners := self._owners):
            return None
        evidence, gaps = self._contest(readings.take(owners, axis=1), values.take(owners, axis=1))
        sums = self._sums(evidence - self._allowances)
        if not np.count_nonzero(full := sums >= self._limits) and not self._upheld.any:
            return None
        upheld = self._upheld(full, (sums <= 0) & (self._since_full(full) > self._lingers))
        return Mistimed(owners, self._any(upheld), upheld, gaps)

    def enter(self, mistimed: Mistimed, stuck: Bools, own: Floats, material: Floats, ledger: Ledger) -> None:
        """A doubt that was once material stays so. An analyser that is `stuck` has its own reason."""
        owners, found, upheld, gaps = mistimed
        # What references tell of the model's error is older, too, than its interval allows for.
        aged = np.nan_to_num(self._lateness * own.take(self._theirs, axis=1) ** 2)
        doubts = np.where(upheld, np.sqrt(NORMAL_90**2 * gaps + aged), 0)
        counts = np.add.reduceat(upheld, self._starts, axis=1)
        doubt = np.sqrt(np.add.reduceat(doubts**2, self._starts, axis=1) / np.maximum(counts, 1))
        least = np.minimum(doubts, doubt.take(self._contest.parts, axis=1))
        mattered = self._mattered(least > material.take(self._theirs, axis=1), ~upheld)
        doubt[stuck.take(owners, axis=1)] = 0
        ledger.enter("mistimed", found, owners, self._tags, doubt, self._any(mattered))

    def accept(self, owner: int) -> None:
        for kept in (self._sums, self._upheld, self._mattered):
            kept.value[self._theirs == owner] = 0

    def _any(self, rivals: Bools) -> Bools:
        return np.logical_or.reduceat(rivals, self._starts, axis=1)
