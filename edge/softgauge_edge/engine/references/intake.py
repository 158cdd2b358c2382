"""References read from tags: which readings are new and can be trusted, and when an analyser is out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Since
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.readings import Readings, Wire, numbers
from softgauge_edge.engine.references.bias_filter import ABSURD
from softgauge_edge.engine.references.held import HeldResults
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.engine.stillness import Stuck


class Taken(NamedTuple):
    """Ticks x the sensors that have a reference."""

    readings: Floats
    """NaN at the ticks that bring none."""
    allowed: Bools
    online: Bools
    """It is an analyser, and has been heard."""
    out: Bools
    lost: Bools
    stuck: Bools


class Intake:
    def __init__(self, memory: Memory, sensors: Sequence[Referenced]) -> None:
        pairs = [(sensor, sensor.spec.reference) for sensor in sensors if sensor.spec.reference]
        self.owners = owners = indices([sensor.owner for sensor, _ in pairs])
        names = [reference.input.name for _, reference in pairs]
        wires = [Wire(s.owner, r.input, s.columns, s.spec.aggregate == "mean") for s, r in pairs]
        self._readings = Readings(memory, "reference", wires, strict=True)
        self._last = Latch(memory, "reference heard", owners)
        self._since_ever = Since(memory.about(names), "heard", owners, LONG_AGO)
        self._previous = Previous(memory, "reference before", owners)
        self._stepped = np.array([s.held and r.every > 1 for s, r in pairs], dtype=bool)
        self._on_change = np.array([r.on_change for _, r in pairs], dtype=bool)
        steps = [(s.owner, r.every, s.spec.half_width) for s, r in pairs if s.held and r.every > 1]
        stepped, every, half_widths = np.array(steps).reshape(-1, 3).T
        self._results = HeldResults(memory, indices(stepped), indices(every), half_widths)
        self._since_present = Since(memory, "reference present", owners)
        self._since_blind = Since(memory, "reference blind", owners)
        self._blind_before = Previous(memory, "reference blind before", owners)
        self._holds = indices([sensor.spec.hold for sensor, _ in pairs])
        self._since_out = Since(memory, "reference out", owners, LONG_AGO)
        self._patience = indices([2 * reference.every - 1 for _, reference in pairs])
        self._delays = indices([reference.delay for _, reference in pairs])
        self._limits = numbers([reference.input.ride_through for _, reference in pairs], np.nan)
        lively = {at: r.liveness for at, (s, r) in enumerate(pairs) if r.liveness and not s.model.jit}
        self._lively = indices(list(lively))
        leads = indices([pairs[at][0].spec.lead for at in lively])
        self._stuck = Stuck(
            memory, owners[self._lively], [names[at] for at in lively], [*lively.values()], leads
        )

    def __call__(self, block: Block, sound: Floats) -> Taken:
        """`sound` is every sensor's estimate, or NaN while its inputs are in doubt."""
        reading = self._readings(block)
        unsound = reading.doubtful | (reading.disagreement > 0) | (np.abs(reading.values) >= ABSURD)
        trusted = np.where(unsound, np.nan, reading.values)
        last, silent = self._last(trusted)
        before = self._previous(last)
        fresh = (trusted != before) | ~self._on_change
        if np.count_nonzero(self._stepped):
            fresh[:, self._stepped] = self._results(trusted[:, self._stepped])
            fresh &= ~self._stepped | self._witnessed(reading.present, silent, before)
        stuck = np.zeros(fresh.shape, dtype=bool)
        if len(lively := self._lively):
            sampled = np.where(fresh | ~self._stepped, trusted, np.nan)
            stuck[:, lively] = self._stuck(sampled[:, lively], sound[:, self.owners[lively]])
        online = (self._since_ever(trusted == trusted) < LONG_AGO) & (self._limits == self._limits)
        out = self._since_out(online & ((silent >= self._patience) | (last != last))) <= self._delays
        readings = np.where(fresh & ~stuck, trusted, np.nan)
        return Taken(readings, reading.allowed, online, out, online & (silent > self._limits), stuck)

    def _witnessed(self, present: Bools, silent: Ints, before: Floats) -> Bools:
        """A result that is showing at a start, or when its tag comes back, is of unknown age."""
        blind = self._since_blind(self._since_present(present) > self._holds) < silent
        return (before == before) & (self._blind_before(blind.astype(np.float64)) == 0)
