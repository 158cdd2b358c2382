"""Is a reading true, by itself? Instruments that have stuck with their noise on, so that none repeats."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Hysteresis, Latch, Previous, Recurrence, Since, Taps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.readings import numbers
from softgauge_edge.sensor.spec import Dwell, Input, Liveness

STILL, MOVING = 0.1, 0.3
"""Shares of the mean square of the model's movement, under and over which a reading is still or moves."""
SMOOTHING = 4
"""Movement is smoothed over the span divided by this, which leaves out an analyser's noise."""

BRISK, STANDING = 4.0, 0.3
"""In units of a scale's floor: the most that a step counts for, and the level under which a tag stands."""
SPAN = 4
"""The time constant of a scale's level, in its lags."""


class Standstill:
    """From when an input moves far less than it ever did, over any of its scales, until it moves as it did.

    A scale's level is an EWMA of the squared steps over its lag. Each step counts for no more than `BRISK`,
    so the level falls as soon after a ramp as after a calm, and a spike hardly lifts it.
    """

    def __init__(self, memory: Memory, owners: Ints, inputs: Sequence[Input]) -> None:
        found = [
            (at, rank, scale)
            for at, input in enumerate(inputs)
            for rank, scale in enumerate(input.doubt.scales if input.doubt else ())
        ]
        self._channels, self._lags = indices([at for at, _, _ in found]), indices([s.lag for *_, s in found])
        self._floors = np.array([scale.floor for _, _, scale in found])
        self._pace, self._reach = 1 - np.exp(-1 / (SPAN * self._lags)), self._lags.max(initial=0)
        self._tested, self._starts = np.unique(self._channels, return_index=True)
        self._owners, self._taps = owners, Taps(memory, "step", owners, self._channels, self._lags)
        scales = memory.about([f"{inputs[at].name} {rank}" for at, rank, _ in found])
        # How far the level is under `BRISK`, so that a start is no standstill.
        self._lull = Recurrence(scales, "lull", owners[self._channels])
        facts = memory.about([inputs[at].name for at in self._tested])
        self._latch = Hysteresis(facts, "standing", owners[self._tested])
        self._since_moving = Since(facts, "standing for", owners[self._tested])
        self.most_repeats = np.full(len(inputs), np.inf)
        """Of each input: so many are a standstill from any level, though a gap may have hidden them."""
        np.minimum.at(self.most_repeats, self._channels, self._lags * (1 + SPAN * np.log(BRISK / STANDING)))
        self.most_repeats += [input.median for input in inputs]
        stale = numbers([input.doubt.repeats if input.doubt else None for input in inputs], np.inf)
        self.most_repeats = np.minimum(self.most_repeats, stale)

    def __call__(self, values: Floats, live: Bools, age: Ints) -> Ints | None:
        """Ticks x inputs: for how long each has been found to stand, or None if none does."""
        if not len(self._channels):
            return None
        judged, young = live.take(self._channels, axis=1), np.count_nonzero(age <= self._reach)
        if young:
            judged = judged & (age.take(self._channels, axis=1) >= self._lags)
        steps = values.take(self._channels, axis=1) - self._taps(values, age if young else None)
        pace = self._pace * judged
        levels = BRISK - self._lull(1 - pace, pace * np.fmax(BRISK - steps * steps / self._floors, 0))
        if not np.count_nonzero(levels < STANDING) and not self._latch.any:
            self._since_moving.ticks[:] = 0
            return None
        lowest = np.minimum.reduceat(levels, self._starts, axis=1)
        moves = (lowest > 1) & np.logical_and.reduceat(judged, self._starts, axis=1)
        standing = self._latch(lowest < STANDING, moves)
        ticks = np.zeros(values.shape, dtype=np.int64)
        # It has stood for at least as long as its slowest scale that says so took to fall.
        delays = np.maximum.reduceat((levels < 1) * self._lags * 3 * SPAN, self._starts, axis=1)
        ticks[:, self._tested] = (self._since_moving(~standing) + delays) * standing
        return ticks

    def accept(self, owner: int) -> None:
        self._lull.value[self._owners[self._channels] == owner] = 0
        mine = self._owners[self._tested] == owner
        self._latch.value[mine] = self._since_moving.ticks[mine] = 0


class DwellTime:
    """Inputs that are moved now and then, as a damper is, and have rested far longer than they ever did."""

    def __init__(
        self, memory: Memory, owners: Ints, names: Sequence[str], dwells: Sequence[Dwell | None]
    ) -> None:
        found = {at: dwell for at, dwell in enumerate(dwells) if dwell}
        self._tested, self._lags = indices(list(found)), indices([each.lag for each in found.values()])
        self._bands = np.array([each.band for each in found.values()])
        self._limits = indices([each.ticks for each in found.values()])
        self._owners, facts = owners[self._tested], memory.about([names[at] for at in found])
        self._taps = Taps(memory, "dwell step", owners, self._tested, self._lags)
        self._since_within = Since(memory, "within band", self._owners)
        self._dwelt = Recurrence(facts, "dwelt for", self._owners)

    def __call__(self, values: Floats, live: Bools, age: Ints) -> Ints | None:
        """Ticks x inputs: for how long each has rested, where that is too long. None if it is so of none."""
        if not len(self._tested):
            return None
        dwelt = self.rests(values, live, age)
        if not np.count_nonzero(overdue := dwelt > self._limits):
            return None
        ticks = np.zeros(values.shape, dtype=np.int64)
        ticks[:, self._tested] = dwelt * overdue
        return ticks

    def rests(self, values: Floats, live: Bools, age: Ints) -> Ints:
        """Live ticks since each tested input was moved. A move shows for a whole lag, a spike does not."""
        steps = values.take(self._tested, axis=1) - self._taps(values, age)
        beyond_for = self._since_within(~(np.abs(steps) > self._bands))
        resting = np.where(2 * beyond_for > self._lags, 0.0, 1.0)
        return indices(self._dwelt(resting, resting * live.take(self._tested, axis=1)))

    def accept(self, owner: int) -> None:
        self._dwelt.value[self._owners == owner] = 0


def dwell_times(dwell: Dwell, values: Floats) -> Ints:
    """For how long one unbroken series has rested, at each tick."""
    test = DwellTime(Memory(), indices([0]), [""], [dwell])
    column = values[:, None]
    return test.rests(column, np.isfinite(column), np.arange(len(values))[:, None])[:, 0]


class Glide:
    """Inputs that move with none of their noise, as a blocked line leaks down or a historian fills a gap."""

    def __init__(self, memory: Memory, owners: Ints, inputs: Sequence[Input]) -> None:
        found = {
            at: input.doubt.glide for at, input in enumerate(inputs) if input.doubt and input.doubt.glide
        }
        self._tested, self._bands = indices(list(found)), np.array([each.band for each in found.values()])
        self._limits, owners = indices([each.ticks for each in found.values()]), owners[self._tested]
        self._value, self._step = (Previous(memory, f"gliding {part}", owners) for part in ("value", "step"))
        self._since_rough = Since(memory, "gliding for", owners)

    def __call__(self, values: Floats) -> Ints | None:
        """Ticks x inputs: for how long each has done so, where that is too long. None if it is so of none."""
        if not len(self._tested):
            return None
        own = values.take(self._tested, axis=1)
        steps = own - self._value(own)
        glided = self._since_rough(~is_smooth(steps, self._step(steps), self._bands))
        if not np.count_nonzero(overdue := glided > self._limits):
            return None
        ticks = np.zeros(values.shape, dtype=np.int64)
        ticks[:, self._tested] = glided * overdue
        return ticks


def is_smooth(steps: Floats, before: Floats, band: Floats | float) -> Bools:
    """Whether each step is one, and within `band` of the step before."""
    return (np.abs(steps - before) < band) & (steps != 0)


class Movement:
    """The running mean squares of band-passed readings and estimates. Ticks that lack either are left out."""

    def __init__(self, memory: Memory, owners: Ints, spans: Floats) -> None:
        twice, spans = owners.repeat(2), spans.repeat(2)
        self._slow, self._fast = np.exp(-1 / spans), np.exp(-SMOOTHING / spans)
        self._latch, self._previous = Latch(memory, "moved", twice), Previous(memory, "moved before", twice)
        self._high_pass, self._low_pass, self._square = (
            Recurrence(memory, f"movement {part}", twice) for part in ("high", "low", "square")
        )

    def __call__(self, readings: Floats, estimates: Floats) -> tuple[Floats, Floats]:
        both = np.isfinite(readings + estimates).repeat(2, axis=1)
        values = np.empty(both.shape)
        values[:, ::2], values[:, 1::2] = readings, estimates
        values[~both] = np.nan
        steps = values - self._previous(self._latch(values)[0])
        slow, fast = np.where(both, self._slow, 1.0), np.where(both, self._fast, 1.0)
        moved = self._high_pass(slow, np.where(steps == steps, steps, 0.0))
        moved = self._low_pass(fast, (1 - fast) * moved)
        squares = self._square(slow, (1 - slow) * moved**2)
        return squares[:, ::2], squares[:, 1::2]


def lull(sums: Recurrence, read: Floats, quiet: Floats | float, known: Bools | bool = True) -> Floats:
    """Since `read` was last over `quiet`: the sum of the shares by which it has been under."""
    under = np.fmax(1 - read / np.maximum(quiet, 1e-300), 0) * (quiet > 0)
    return sums(np.where(under > 0, 1.0, 0.0), under * known)


class Stuck:
    """From when an analyser is stiller than a working one is, alone or beside the model, until it moves."""

    def __init__(
        self, memory: Memory, owners: Ints, names: Sequence[str], tests: Sequence[Liveness], leads: Ints
    ) -> None:
        """A reading is held against the estimate that it measures, of `leads` ticks before."""
        table = np.array(
            [(each.span, each.floor, each.cancelled, each.quiet, each.patience) for each in tests]
        )
        spans, self._floors, self._cancelled, self._quiet, self._patience = table.reshape(-1, 5).T
        self._measured = Taps(memory, "measured", owners, np.arange(len(owners)), leads, np.nan)
        self._movement = Movement(memory, owners, spans)
        self._lull = Recurrence(memory, "reading lull", owners)
        self._since_still = Since(memory.about(names), "still", owners, LONG_AGO)
        self._since_moving = Since(memory.about(names), "moving", owners)

    def __call__(self, readings: Floats, estimates: Floats) -> Bools:
        measured = self._measured(estimates, None)
        read, estimated = self._movement(readings, measured)
        steered = estimated < self._cancelled
        sits_out = (read < STILL * estimated) & (estimated > self._floors) & ~steered
        follows = read > MOVING * np.maximum(estimated, self._floors)
        alone = lull(self._lull, read, self._quiet, np.isfinite(readings + measured)) > self._patience
        moving = (follows | steered) & (read > 2 * self._quiet)
        return self._since_still(sits_out | alone) < self._since_moving(moving)
