"""Leaving an analyser, coming back to it, and taking over from another model, all without a jump."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Recurrence, Since
from softgauge_edge.engine.memory import LASTING, Memory, indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import Sensor

RAMP_SECONDS, RAMP_TICKS = 20, 10
CALM_TICKS = 30


class Fallback:
    """Goes on from the graph's `fallback`, starting at the gap that it last had to `value`."""

    def __init__(self, memory: Memory, reasons: Reasons, specs: Sequence[Sensor]) -> None:
        self._owners = indices([owner for owner, spec in enumerate(specs) if spec.fallback])
        self._memory = np.array([spec.fallback.memory for spec in specs if spec.fallback])
        self._half_width = np.array([spec.fallback.half_width for spec in specs if spec.fallback])
        self._gap = Latch(memory, "fallback gap", self._owners)
        self._drifts = numbers([spec.fallback.drift for spec in specs if spec.fallback], np.inf)
        self._targets = reasons.tags([spec.target for spec in specs if spec.fallback])
        self._since_apart = Since(memory, f"{LASTING}apart", self._owners, LONG_AGO)
        self._since_unlike = Since(memory, f"{LASTING}unlike", self._owners)
        self._since_agreed = Since(memory, f"{LASTING}agreed", self._owners)

    def cross(self, value: Floats, fallback: Floats, riding: Bools, ledger: Ledger) -> Floats | None:
        """Changes `value`, and returns the half-width that this adds. Arrays are ticks x sensors."""
        if not len(self._owners):
            return None
        own, other, riding = value[:, self._owners], fallback[:, self._owners], riding[:, self._owners]
        gap, age = self._gap(np.where(riding, np.nan, own - other))
        if np.isfinite(self._drifts).any():
            self._alarm(np.abs(gap), ledger)
        if not riding.any():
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

    def smooth(self, value: Floats, riding: Bools, half_width: Floats) -> None:
        """Changes `value`, and widens `half_width` by as much."""
        if not len(self._owners):
            return
        own, riding = value[:, self._owners], riding[:, self._owners]
        step = self._ridden(np.where(riding, own, np.nan)) - own
        step[riding | np.isnan(step)] = 0
        offset = self._offset(self._keep[None], self._keep * step)
        value[:, self._owners] = own + offset
        half_width[:, self._owners] += np.abs(offset)


class Ramp:
    """Goes in a straight line from another model's last value to the sensor's own."""

    def __init__(self, memory: Memory, specs: Sequence[Sensor]) -> None:
        self._ticks = np.array([max(RAMP_TICKS, RAMP_SECONDS // spec.period) for spec in specs])
        self._from, self._step, self._left, self._waited = (
            memory.keep(f"ramp {name}", np.arange(len(specs)), 0.0)
            for name in ("from", "step", "left", "waited")
        )

    def start(self, owner: int, value: float, own: float) -> None:
        # Without the sensor's own value at the same tick, the step is known only at its first estimate.
        self._from[owner], self._step[owner] = (value, 0.0) if np.isnan(own) else (np.nan, value - own)
        self._left[owner], self._waited[owner] = self._ticks[owner], 0

    def offset(self, value: Floats, ledger: Ledger) -> Floats | None:
        """What to add to `value`, and in size to the half-width."""
        if not np.count_nonzero(self._left):
            return None
        # It starts at the first estimate, for which a new model may have to wait for a new tag.
        fresh, known = self._left == self._ticks, value == value
        # After a wait as long as the ramp, the other model's value is too old to start from.
        self._waited += fresh * np.where(known.any(axis=0), known.argmax(axis=0), len(value))
        self._left[self._waited > self._ticks] = 0
        first = value[known.argmax(axis=0), np.arange(len(fresh))]
        np.copyto(self._step, np.nan_to_num(self._from - first), where=fresh & ~np.isnan(self._from))
        passed = (known | ~fresh).cumsum(axis=0).astype(bool).cumsum(axis=0)
        offset = self._step * np.maximum(self._left - passed + 1, 0) / self._ticks
        self._left[:] = np.maximum(self._left - passed[-1], 0)
        # A step between two different ticks may be the process's own move, which the ramp then holds back.
        ledger.enter("refilling", (offset != 0) & ~np.isnan(self._from), np.arange(len(fresh)))
        return offset
