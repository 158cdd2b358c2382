"""Which analysers are mistimed, and what that adds to the error budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import Cusum, Hysteresis
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.punctuality.responses import Contest
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.sensor.spec import NORMAL_90, Sensor

LEAST_LIMIT = 5.0
"""The evidence that a rival needs at the least, and that refutes it again."""


class Mistimed(NamedTuple):
    """Ticks x the `owners`, which are the sensors that have the test."""

    owners: Ints
    found: Bools
    gap: Floats
    """The mean square by which readings miss the estimates that they are taken to measure."""
    lateness: Floats
    """In spans."""


class PunctualityStage:
    """A rival is upheld from when one CUSUM of its evidence is full, until one of the evidence against it is.

    So a loop that has fallen back, and moves too little to give evidence, does not end the doubt.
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
        self._limits = np.array([rival.limit for _, _, rival in rivals] + [LEAST_LIMIT] * len(rivals))
        self._sums = Cusum(memory, "response evidence", np.tile(theirs, 2), self._limits)
        # Another model takes a finding over only if it is about the same two responses.
        subjects = [f"{target} {test.usual.late:g} {r.delay} {r.tau:g}" for target, test, r in rivals]
        self._upheld = Hysteresis(memory.about(subjects), "rival upheld", theirs)
        self._mattered = Hysteresis(memory.about(targets), "mistiming mattered", owners)

    def find(self, readings: Floats, values: Floats) -> Mistimed | None:
        """Arrays are ticks x sensors, and NaN in gaps. None if all is well."""
        if not len(owners := self._owners):
            return None
        evidence, gaps = self._contest(readings.take(owners, axis=1), values.take(owners, axis=1))
        net = np.concatenate([evidence - self._allowances, -evidence - self._allowances], axis=1)
        full, count = self._sums(net) >= self._limits, len(self._theirs)
        if not np.count_nonzero(full[:, :count]) and not self._upheld.any:
            self._mattered.value[:] = 0
            return None
        upheld = self._upheld(full[:, :count], full[:, count:])
        found = np.logical_or.reduceat(upheld, self._starts, axis=1)
        return Mistimed(owners, found, self._mean(gaps, upheld), self._mean(self._lateness, upheld))

    def enter(self, mistimed: Mistimed, own: Floats, material: Floats, ledger: Ledger) -> None:
        """`own` and `material` are as `Ledger.settle` takes them. A doubt that was once material stays so."""
        owners, found, gap, lateness = mistimed
        # What references tell of the model's error is older, too, than its interval allows for.
        doubt = np.sqrt(NORMAL_90**2 * gap + np.nan_to_num(lateness * own.take(owners, axis=1) ** 2))
        mattered = self._mattered(found & (doubt > material.take(owners, axis=1)), ~found)
        ledger.enter("mistimed", found, owners, self._tags, doubt, mattered)

    def accept(self, owner: int) -> None:
        self._sums.value[np.tile(self._theirs, 2) == owner] = self._upheld.value[self._theirs == owner] = 0
        self._mattered.value[self._owners == owner] = 0

    def _mean(self, values: Floats, among: Bools) -> Floats:
        """Over these of each sensor's rivals. NaN if there are none."""
        totals = np.add.reduceat(np.where(among, values, 0), self._starts, axis=1)
        return totals / np.add.reduceat(among, self._starts, axis=1)
