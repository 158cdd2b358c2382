"""References read from tags, every sensor's correction, and the flags that follow from them."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Since
from softgauge_edge.engine.correction import Corrector, Outcome
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.inference import Model
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import Flags, Reasons
from softgauge_edge.engine.readings import Changes, Readings, Wire, numbers
from softgauge_edge.sensor.spec import Reference, Sensor

KEPT_OUTCOMES = 10_000


class Referenced(NamedTuple):
    owner: int
    name: str
    spec: Sensor
    reference: Reference
    columns: Mapping[str, int]
    held: bool
    model: Model
    span: slice


class References:
    def __init__(self, memory: Memory, reasons: Reasons, sensors: Sequence[Referenced], first: int) -> None:
        self.outcomes: deque[Outcome] = deque(maxlen=KEPT_OUTCOMES)
        self.correctors = {
            s.name: Corrector(s.name, s.spec, s.reference, first, self.outcomes, s.model) for s in sensors
        }
        self._sensors = sensors
        self._owners = owners = indices([s.owner for s in sensors])
        self._tags = reasons.tags([s.reference.input.name for s in sensors])
        wires = [Wire(s.owner, s.reference.input, s.columns, s.spec.aggregate == "mean") for s in sensors]
        self._readings = Readings(memory, "reference", wires, strict=True)
        self._changes = Changes(memory, "reference", owners)
        # A live tag shows a slow analyser's last result until the next one replaces it.
        self._stepped = np.array([s.held and s.reference.every > 1 for s in sensors], dtype=bool)
        self._on_change = self._stepped | np.array([s.reference.on_change for s in sensors], dtype=bool)
        self._previous = Previous(memory, "estimate", owners)
        self._last = Latch(memory, "reference heard", owners)
        self._since_out = Since(memory, "reference out", owners, LONG_AGO)
        self._patience = indices([2 * s.reference.every - 1 for s in sensors])
        self._delays = indices([s.reference.delay for s in sensors])
        self._limits = numbers([s.reference.input.ride_through for s in sensors], np.nan)

    def take_over(self, names: Sequence[str], other: "References") -> None:
        taken = self.correctors.keys() & names
        for name in taken:
            self.correctors[name] = other.correctors[name]
            self.correctors[name].outcomes = self.outcomes
        self.outcomes += (outcome for outcome in other.outcomes if outcome.sensor in taken)

    def correct(
        self,
        block: Block,
        features: Floats,
        bases: Mapping[int, Floats],
        value: Floats,
        half_width: Floats,
        flags: Flags,
    ) -> Bools:
        """Changes `value` and `half_width`. Returns where a sensor rides through the loss of its analyser."""
        riding = np.zeros(value.shape, dtype=bool)
        if not self._sensors:
            return riding
        reading = self._readings(block)
        trusted = np.where(reading.doubtful | reading.disagreeing, np.nan, reading.values)
        fresh = np.where(self._changes(trusted) | ~self._on_change, trusted, np.nan)
        # A result that is already showing when the sensor starts is of unknown age.
        fresh[self._stepped & np.isnan(self._previous(value[:, self._owners]))] = np.nan
        drifting, suspicious, overdue = np.empty((3, *fresh.shape), dtype=bool)
        for at, (sensor, corrector) in enumerate(zip(self._sensors, self.correctors.values(), strict=True)):
            owner = sensor.owner
            correction, half_width[:, owner], drifting[:, at], suspicious[:, at], overdue[:, at] = (
                corrector.run(
                    block.first,
                    value[:, owner],
                    bases.get(owner),
                    features[:, sensor.span],
                    fresh[:, at],
                    reading.allowed[:, at],
                )
            )
            value[:, owner] += correction

        last, silent = self._last(trusted)
        following = np.array([not corrector.frozen for corrector in self.correctors.values()])
        online = ~np.isnan(last) & ~np.isnan(self._limits) & following
        out = (self._since_out(online & (silent >= self._patience)) <= self._delays) | (online & suspicious)
        flags.mark("drift", drifting, self._owners)
        flags.mark("reference_overdue", overdue, self._owners)
        flags.mark("riding_through", out, self._owners, self._tags)
        flags.mark("analyser_lost", online & (silent > self._limits), self._owners, self._tags)
        riding[:, self._owners] = out
        return riding
