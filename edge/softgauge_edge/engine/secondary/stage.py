"""Every sensor's secondary measurement, and what it adds to the estimate and the error budget."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.inputs import Prepared
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.punctuality.stage import Mistimed
from softgauge_edge.engine.references.intake import Taken
from softgauge_edge.engine.secondary.sums import Secondaries


class SecondaryStage:
    """Arrays are ticks x sensors."""

    def __init__(self, memory: Memory, channels: Channels) -> None:
        self._owners, self._tags = channels.owners[channels.secondaries], channels.tags[channels.secondaries]
        parts, waits = [], []
        for spec in channels.specs:
            if spec.secondary and spec.reference:
                parts.append(spec.secondary)
                waits.append((spec.lead, spec.reference.delay))
        self._each = Secondaries(memory, self._owners, parts, indices(waits).reshape(-1, 2).T)
        self._last = memory.keep("secondary shift", self._owners, 0.0)
        self._own = np.empty((1, 0))

    def shift(
        self,
        values: Floats,
        prepared: Prepared,
        taken: Taken | None,
        mistimed: Mistimed | None,
        ledger: Ledger,
    ) -> tuple[Floats, Prepared]:
        """Changes `values`. Returns the half-width that working ones add. Failed ones join the faults."""
        owners, added = self._owners, np.zeros(values.shape)
        if not len(owners) or not taken:
            return added, prepared
        self._own, references = values.take(owners, axis=1), taken.readings.take(owners, axis=1)
        timely = np.ones(values.shape, dtype=bool)
        if mistimed:
            timely[:, mistimed.owners] = ~mistimed.found
        shifts, sizes, failed = self._each(prepared.secondaries, self._own, references, timely[:, owners])
        values[:, owners], added[:, owners], self._last[:] = self._own + shifts, sizes * ~failed, shifts[-1]
        if np.count_nonzero(failed):
            ledger.enter("unverified", failed, owners, self._tags, sizes, decisive=False, lapsed=True)
            faults = np.zeros(values.shape)
            faults[:, owners] = sizes * failed
            prepared = prepared.with_fault(faults)
        return added, prepared

    def unshifted(self, values: Floats) -> Floats:
        """The models' own, of the same block."""
        own = values.copy()
        if len(self._owners):
            own[:, self._owners] = self._own
        return own

    def accept(self, owner: int) -> None:
        self._each.trust.accept(owner)

    def last_shift(self, owner: int) -> float:
        return float(self._last[self._owners == owner].sum())
