"""From tags to readings: derived tags, the rules that say when a probe counts, and the probes' vote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Hold, Since
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Input

_BLANK = -1


def numbers(values: Sequence[float | None], absent: float) -> Floats:
    return np.array([absent if value is None else value for value in values], dtype=np.float64)


@dataclass(frozen=True)
class Wire:
    """An input of one sensor, and where its tags are in a block. A tag without a column is unavailable."""

    owner: int
    input: Input
    columns: Mapping[str, int]
    averaged: bool = False


class Reading(NamedTuple):
    """Ticks x inputs."""

    values: Floats
    """NaN where no probe is valid."""
    doubtful: Bools
    repeats: Ints
    """Of a reading that is frozen but still used, as it is no analyser and has no other probe. Else zero."""
    unchanged: Ints
    """Ticks since a probe last changed, gaps and all. Zero if one has no limit of repeats."""
    disagreement: Floats
    """Where the probes differ by more than their limit: how far their vote may be off. Zero elsewhere."""
    allowed: Bools
    """Some probe's `valid_when` holds, and has settled."""
    present: Bools
    """Some probe has a value, valid or not."""


class _Formula:
    def __init__(self, text: str, wire: Wire) -> None:
        self._expression = Expression(text)
        self.columns = [wire.columns.get(tag, _BLANK) for tag in self._expression.tags]

    def __call__(self, table: Floats) -> Floats:
        pairs = zip(self._expression.tags, self.columns, strict=True)
        return self._expression({tag: table[:, column] for tag, column in pairs})


class Readings:
    """With `strict`, a frozen reading is invalid on every input, as it always is on an analyser."""

    def __init__(self, memory: Memory, name: str, wires: Sequence[Wire], strict: bool = False) -> None:
        probes = [(wire, probe) for wire in wires for probe in wire.input.probes]
        owners = indices([wire.owner for wire, _ in probes])
        self._columns = indices([wire.columns.get(probe.source, _BLANK) for wire, probe in probes])
        self._averaged = np.array([wire.averaged for wire, _ in probes], dtype=bool)
        self._derived = {at: _Formula(p.source, wire) for at, (wire, p) in enumerate(probes) if p.derived}
        self._floor = numbers([probe.floor for _, probe in probes], -np.inf)
        self._ceiling = numbers([probe.ceiling for _, probe in probes], np.inf)

        self._gated = indices([at for at, (_, probe) in enumerate(probes) if probe.valid_when])
        self._gates = [_Formula(probe.valid_when, wire) for wire, probe in probes if probe.valid_when]
        self._settle = indices([probes[at][1].settle for at in self._gated])
        self._since_closed = Since(memory, f"{name} gate", owners[self._gated], LONG_AGO)
        self._last_gate = Hold(memory, f"{name} last gate", owners[self._gated], np.nan)

        self._watched = indices([at for at, (_, probe) in enumerate(probes) if probe.frozen is not None])
        self._repeats = indices([probe.frozen for _, probe in probes if probe.frozen is not None])
        facts = memory.about([probe.source for _, probe in probes if probe.frozen is not None])
        self._changes = ChangeDetector(facts, f"{name} probe", owners[self._watched])
        self._since_change = Since(facts, f"{name} change", owners[self._watched])
        self._strict = np.array(
            [strict or w.input.kind == "analyser" or len(w.input.probes) > 1 for w, _ in probes], bool
        )

        sizes = indices([len(wire.input.probes) for wire in wires])
        self._starts = np.cumsum(sizes) - sizes
        self._voted = np.flatnonzero(sizes > 1)
        seats = np.arange(sizes.max(initial=0))
        self._voters = np.where(seats < sizes[:, None], self._starts[:, None] + seats, _BLANK)[self._voted]
        self._disagreement = numbers([wires[at].input.disagreement for at in self._voted.tolist()], np.inf)

    def __call__(self, block: Block) -> Reading:
        last = _with_blank(block.values)
        values, doubtful = self._read(block, last)
        present = values == values
        repeats, allowed = np.zeros(values.shape, dtype=np.int64), np.ones(values.shape, dtype=bool)
        unchanged = repeats.copy()
        if self._gates:
            gates = np.abs([gate(last) for gate in self._gates]).T
            # A gate that is unknown may have closed, unless it has yet to be read at all.
            open_, unread = gates > 0, np.isnan(self._last_gate(gates))
            allowed[:, self._gated] = open_ & (self._since_closed(~(open_ | unread)) > self._settle)
        if len(self._watched):
            changed = self._changes(values.take(self._watched, axis=1))
            unchanged[:, self._watched] = since = self._since_change(changed)
            repeats[:, self._watched] = since * (since > self._repeats)
        valid = allowed & (values > self._floor) & (values < self._ceiling) & ~((repeats > 0) & self._strict)
        if np.count_nonzero(valid) < valid.size:
            values, doubtful, repeats = np.where(valid, values, np.nan), doubtful & valid, repeats * valid
        if not len(self._voted):
            return Reading(values, doubtful, repeats, unchanged, np.zeros(valid.shape), allowed, present)
        doubtful, repeats, allowed, present = (
            np.maximum.reduceat(flag, self._starts, axis=1) for flag in (doubtful, repeats, allowed, present)
        )
        values, disagreement = self._vote(values)
        unchanged = np.minimum.reduceat(unchanged, self._starts, axis=1)
        return Reading(values, doubtful, repeats, unchanged, disagreement, allowed, present)

    def _read(self, block: Block, last: Floats) -> tuple[Floats, Bools]:
        values, means = last.take(self._columns, axis=1), last
        if block.means is not None and self._averaged.any():
            means = _with_blank(block.means)
            values = np.where(self._averaged, means.take(self._columns, axis=1), values)
        doubts = _with_blank(block.doubtful, False)
        doubtful = doubts.take(self._columns, axis=1)
        for at, formula in self._derived.items():
            values[:, at] = formula(means if self._averaged[at] else last)
            doubtful[:, at] = doubts[:, formula.columns].any(axis=1)
        return values, doubtful

    def _vote(self, probes: Floats) -> tuple[Floats, Floats]:
        votes = np.sort(_with_blank(probes)[:, self._voters], axis=2)
        top = np.maximum((~np.isnan(votes)).sum(axis=2, keepdims=True) - 1, 0)
        below, above, highest = (
            np.take_along_axis(votes, rank, axis=2)[..., 0] for rank in (top // 2, (top + 1) // 2, top)
        )
        values = probes.take(self._starts, axis=1)
        disagreement, gap = np.zeros(values.shape), highest - votes[..., 0]
        values[:, self._voted] = (below + above) / 2
        if (apart := gap > self._disagreement).any():
            # Of two, either may be right. Of more, the vote is as good as its nearest neighbour.
            near = np.sort(np.abs(votes - values[:, self._voted, None]), axis=2)[..., 1]
            disagreement[:, self._voted] = np.where(apart, np.maximum(near, 1e-300), 0)
        return values, disagreement


class ChangeDetector:
    """Whether a value is valid and differs from the last valid one."""

    def __init__(self, memory: Memory, name: str, owners: Ints) -> None:
        self._last = Hold(memory, name, owners, np.nan)

    def __call__(self, values: Floats) -> Bools:
        return (values == values) & (values != self._last.before(values))


def _with_blank(table: NDArray[Any], blank: float | bool = np.nan) -> NDArray[Any]:
    wider = np.empty((len(table), table.shape[1] + 1), type(blank))
    wider[:, :-1], wider[:, _BLANK] = table, blank
    return wider
