"""Leaving an analyser and coming back to it, both without a jump."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Recurrence, Since
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import Sensor

CALM_TICKS = 30


class RideThrough:
    """Goes on from the graph's `fallback`, starting at the gap that it last had to `value`."""

    def __init__(self, memory: Memory, reasons: Reasons, specs: Sequence[Sensor]) -> None:
        self._owners = indices([owner for owner, spec in enumerate(specs) if spec.fallback])
        self._memory = np.array([spec.fallback.memory for spec in specs if spec.fallback])
        self._half_width = np.array([spec.fallback.half_width for spec in specs if spec.fallback])
        self._gap = Latch(memory, "fallback gap", self._owners)
        self._drifts = numbers([spec.fallback.drift for spec in specs if spec.fallback], np.inf)
        targets = [spec.target for spec in specs if spec.fallback]
        self._targets, facts = reasons.tags(targets), memory.about(targets)
        self._since_apart = Since(facts, "apart", self._owners, LONG_AGO)
        self._since_unlike = Since(facts, "unlike", self._owners)
        self._since_agreed = Since(facts, "agreed", self._owners)

    def cross(self, value: Floats, fallback: Floats, riding: Bools, ledger: Ledger) -> Floats | None:
        """Changes `value`, and returns the half-width that this adds. Arrays are ticks x sensors."""
        if not len(self._owners):
            return None
        own, other = value.take(self._owners, axis=1), fallback.take(self._owners, axis=1)
        riding = riding.take(self._owners, axis=1)
        gap, age = self._gap(np.where(riding, np.nan, own - other))
        if np.count_nonzero(self._drifts < np.inf):
            self._alarm(np.abs(gap), ledger)
        if not np.count_nonzero(riding):
            return None
        fade, doubt = np.where(np.isnan(gap), 0, np.exp(-age / self._memory)), np.zeros(value.shape)
        value[:, self._owners] = np.where(riding, other + np.nan_to_num(gap) * fade, own)
        doubt[:, self._owners] = riding * self._half_width * np.sqrt(1 - fade**2)
        return doubt

    def _alarm(self, gap: Floats, ledger: Ledger) -> None:
        """A sensor that reads its own target would echo a lying analyser, but its fallback does not."""
        agreed = self._since_unlike(~(gap <= self._drifts / 2)) >= CALM_TICKS
        alarmed = self._since_apart(gap > self._drifts) < self._since_agreed(agreed)
        ledger.enter("drift", alarmed, self._owners, self._targets, np.nan_to_num(gap) + self._half_width)


class BumplessTransfer:
    """Spreads the step that an analyser's return would cause over the following ticks."""

    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._owners = indices([owner for owner, spec in enumerate(specs) if spec.rejoin])
        self._keep = np.exp(-1 / np.array([spec.rejoin for spec in specs if spec.rejoin]))
        self._ridden = Previous(memory, "ridden", self._owners)
        self._offset = Recurrence(memory, "rejoin", self._owners)

    def offset(self, value: Floats, riding: Bools) -> Floats | None:
        """What to add to `value`, and in size to the half-width."""
        if not len(self._owners):
            return None
        own, riding = value.take(self._owners, axis=1), riding.take(self._owners, axis=1)
        step = self._ridden(np.where(riding, own, np.nan)) - own
        step[riding | np.isnan(step)] = 0
        offset = np.zeros(value.shape)
        offset[:, self._owners] = self._offset(self._keep[None], self._keep * step)
        return offset

    def left(self, owner: int) -> float:
        """The sensor's offset at the last tick."""
        return float(self._offset.value[self._owners == owner].sum())
