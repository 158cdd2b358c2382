"""Is a reading true, by itself? Moves beyond any in training: a spike, a substitute, a knocked transmitter.

A reading is *settled* while it moves as usual. One that leaps, repeats, is stuck, noisy or missing is not,
and is judged from the last settled one. When it settles again, it is either where the process could have
gone meanwhile, or it has jumped. Jumps add up to an offset, which ends only on evidence: the tag steps back,
its witnesses rule the offset out and none confirms it, or the true value would be outside the tag's range.
Witnesses that made the same jump may share its fault, as tags on one input card do, and rule nothing out.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Before, Hold, Since
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.curves import Curves
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.readings import ChangeDetector, numbers
from softgauge_edge.engine.witnesses import FILLED_AFTER_TAUS, Leaps, Testimony, Witnesses, rules_out

LARGE = 0.5
"""A step of this share of the limit unsettles a reading, so that both edges of a spike are seen."""
CALM = 3
"""Ticks until it has settled again."""
QUICKENING = 2
"""How many times as fast as before a tag may have moved while it repeated for no more than those."""
BACK = 1 / 3
"""A step that leaves less than this share of the offset has taken it back."""
NEVER_LEAPS = (1e300,)


class Jumped(NamedTuple):
    """Ticks x channels."""

    size: Floats
    age: Ints
    """Ticks since the last jump."""


class _Moves(NamedTuple):
    size: Floats
    jumped: Bools
    unseen: Floats


class Jumps:
    def __init__(self, memory: Memory, channels: Channels, witnesses: Witnesses) -> None:
        inputs, owners, facts = channels.inputs, channels.owners, memory.about(channels.names)
        self._owners, self._wander, self._witnesses = owners, channels.wander, witnesses
        self._limits = Curves([(input.doubt and input.doubt.leaps) or NEVER_LEAPS for input in inputs])
        self._large = LARGE * self._limits.first
        self._low = numbers([input.low for input in inputs], -np.inf)
        self._high = numbers([input.high for input in inputs], np.inf)
        self._heard_after = FILLED_AFTER_TAUS * channels.recent
        self._changes = ChangeDetector(facts, "value", owners)
        self._last, self._settled = Before(facts, "last change", owners), Before(facts, "settled", owners)
        self._since_large = Since(facts, "large step age", owners, LONG_AGO)
        self._since_leap = Since(facts, "leap age", owners, LONG_AGO)
        self._sole, self._landing = Hold(facts, "sole leap", owners), Hold(facts, "landing", owners)
        self._since_jump = Since(facts, "offset age", owners)
        self._since_confirmed = Since(facts, "jump age", owners)
        self._last_step = Before(memory, "last changing step", owners)
        self._since_missing = Since(memory, "missing", owners)
        self._step, self._jump = Hold(facts, "large step", owners), Hold(facts, "jump", owners)
        self._read, self._unseen = Before(facts, "last read", owners), Hold(facts, "unseen move", owners)
        self._offset = facts.keep("offset", owners, 0.0)

    def __call__(self, values: Floats, unsteady: Bools | None) -> Jumped | None:
        """`values` are NaN where there is no live reading. None if nothing is in doubt."""
        changed = self._changes(values)
        last, stood = self._last(np.where(changed, values, np.nan))
        steps = values - last
        last_steps, _ = self._last_step(np.where(changed, steps, np.nan))
        large, leaps = np.abs(steps) > self._large, np.zeros(values.shape, dtype=bool)
        if stepped := np.count_nonzero(large):
            shares = np.abs(steps[large]) / self._step_limits(
                stood[large], last_steps[large], large.nonzero()[1]
            )
            leaps[large], large[large] = shares > 1, shares > LARGE
        leap_age = self._since_leap.ticks.copy()
        since_large, since_leap = self._since_large(large), self._since_leap(leaps)
        settled = changed & (since_large >= CALM)
        if unsteady is not None:
            settled &= ~unsteady
        anchor, ago = self._settled(np.where(settled, values, np.nan))
        if not stepped and not np.count_nonzero((since_large < ago) | (self._offset != 0)):
            return None

        step, net, leapt = self._step(np.where(large, steps, np.nan)), values - anchor, since_leap < ago
        # How far the process may have moved in a gap that the step crossed. It matters only to an offset.
        _, unread = self._read(values)
        unseen = self._unseen(np.where(large, self._wander.at(unread) * (unread > 1), np.nan))
        ended = settled & (since_large < ago)
        # A lone step that has lasted is known better than the whole move since the last settled reading.
        # One that a gap in the readings has followed is judged when they return.
        fresh = (since_large <= 2 * CALM) | (self._since_missing(values != values) <= CALM)
        first = leaps & (np.vstack([leap_age, since_leap[:-1]]) + 1 >= ago)
        sole, stands = self._sole_leap(values, steps, first, net, ago)
        stands &= leapt
        step = np.where(stands, sole, step)
        lone = ended & fresh & (stands | (np.abs(net - step) < np.abs(step) / 2))
        jumped = lone & leapt
        jumped[ended] |= np.abs(net[ended]) > self._limits.at(ago[ended], ended.nonzero()[1])
        unsettled = leapt & ~settled & (net == net)
        if not np.count_nonzero(jumped | unsettled | (self._offset != 0)):
            return None
        moves = np.where(lone, step, np.where(jumped, net, 0))
        heard = since_large > self._heard_after
        last_jump, within = (
            self._jump(np.where(jumped, moves, np.nan)),
            self._since_confirmed(jumped) + 2 * CALM,
        )
        said = self._witnesses.testimony(Leaps(last_jump, since_leap, within))
        offsets = self._offsets(values, _Moves(moves, jumped, unseen), settled, heard, said)
        size = np.where(unsettled, np.hypot(offsets + net, self._wander.at(ago)), np.abs(offsets))
        return Jumped(size, self._since_jump(jumped | unsettled))

    def accept(self, owner: int) -> None:
        mine = self._owners == owner
        self._offset[mine], self._settled.value[mine] = 0, np.nan

    def _sole_leap(
        self, values: Floats, steps: Floats, first: Bools, net: Floats, ago: Ints
    ) -> tuple[Floats, Bools]:
        """The one leap since the reading was settled, or zero. And whether it stands amid brisk moves.

        It does if the process could have made the rest of the `net` move, unless the move before it or the
        one after it is the other edge of a spike.
        """
        limits = self._limits.first
        over = np.abs(steps) > limits
        sole = self._sole(np.where(over, steps * first, np.nan))
        after = values - self._landing(np.where(over, values, np.nan))
        before = net - sole - after
        has_edge = 1 + np.minimum(before / sole, after / sole) < BACK
        # Where no one step could be that edge, the moves may be a ramp, and only a return shows a spike.
        in_a_ramp = ((1 - BACK) * np.abs(sole) > limits) & (np.abs(net) > BACK * np.abs(sole))
        stands = (sole != 0) & (in_a_ramp | ~has_edge)
        stands[stands] = np.abs(net - sole)[stands] <= self._limits.at(ago[stands], stands.nonzero()[1])
        return sole, stands

    def _step_limits(self, stood: Ints, last_steps: Floats, channels: Ints) -> Floats:
        """After a stale repeat a step catches up. But a tag at rest repeats by chance."""
        limits = self._limits.at(stood, channels)
        caught_up = self._limits.first[channels] + QUICKENING * (stood - 1) * np.abs(last_steps)
        return np.where(stood <= 1 + CALM, np.fmin(limits, caught_up), limits)

    def _offsets(
        self, values: Floats, moves: _Moves, settled: Bools, heard: Bools, said: Testimony
    ) -> Floats:
        """The sum of the jumps at each tick. Between two moves it can only shrink."""
        offsets, open_ = (
            np.zeros(values.shape),
            np.flatnonzero(moves.jumped.any(axis=0) | (self._offset != 0)),
        )
        offset, limits = self._offset[open_], self._limits.first[open_]
        starts = np.flatnonzero(moves.size[:, open_].any(axis=1)).tolist()
        for start, stop in pairwise(sorted({0, *starts, len(values)})):
            offset = _moved(offset, _Moves(*(each[start, open_] for each in moves)), limits)
            cells = slice(start, stop), open_
            # The true value is the reading less the offset, and lies within the range.
            room = np.where(offset > 0, values[cells] - self._low[open_], self._high[open_] - values[cells])
            size = np.minimum.accumulate(np.fmin(np.where(settled[cells], room, np.nan), np.abs(offset)))
            shrunk = np.copysign(size, offset)
            confirmed = np.abs(said.dissent[cells] - shrunk) < np.abs(said.dissent[cells])
            refuted = heard[cells] & ~confirmed & rules_out(said.residual[cells], said.limit[cells], shrunk)
            offsets[cells] = np.where(np.logical_or.accumulate(refuted | (size < LARGE * limits)), 0, shrunk)
            offset = offsets[stop - 1, open_]
        self._offset[open_] = offset
        return offsets


def _moved(offset: Floats, move: _Moves, limits: Floats) -> Floats:
    """A move across a gap may be the process's own. It lessens an offset only by plainly taking it back."""
    total, size = offset + move.size, np.abs(offset)
    left = np.abs(total) + move.unseen * ~move.jumped
    back = (left < BACK * size) | (move.jumped & (offset != 0) & (left < limits))
    counts = move.jumped & ((move.unseen == 0) | (np.abs(total) > size))
    return np.where(back, 0, np.where(counts, total, offset))
