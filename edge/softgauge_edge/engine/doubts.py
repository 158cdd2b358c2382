"""What doubtful inputs add to the error budget.

An input's doubt is how far off it may be, times the model's sensitivity to it, times how much of that is
still in the lags and filters. The last is found by passing the doubt itself through those lags and filters.

There are two sorts. A *fault* is a reading that does not follow the process: held, frozen, wildly off. An
*excursion* may well be true, but the model has not learned it. References can settle an excursion, since its
error is steady, and never a fault. Buffers that are filling count as one, for the same reason.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Since, carry_forward
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.filters import Cleaned, Dynamics, clip_limits
from softgauge_edge.engine.leaps import Leaps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import CODES
from softgauge_edge.engine.readings import Reading, numbers
from softgauge_edge.engine.stillness import Stay
from softgauge_edge.sensor.spec import WANDER_STEP

GONE_AFTER_TAUS = 30
NOTICEABLE = 0.03
"""Of the model's half-width, or of a doubt that has no size. What lingers below this is dropped."""


class InputFault(NamedTuple):
    """Ticks x channels."""

    code: str
    where: Bools
    size: Floats
    """How far off the input may be, in its own unit."""


class Lingering(NamedTuple):
    """Ticks x channels: the half-width that each adds, and the code of its latest cause."""

    doubt: Floats
    codes: Ints


class _Line:
    """Doubts on their way through the lags and filters. It does no work while they are empty."""

    def __init__(self, memory: Memory, name: str, channels: Channels) -> None:
        taps: list[tuple[int, int, float, float, float]] = []
        for spec, span in zip(channels.specs, channels.spans, strict=True):
            own = spec.budget.weights if spec.budget else [0.0] * len(spec.features)
            riding = (spec.fallback and spec.fallback.weights) or own
            for (at, lag, tau), one, other in zip(channels.features[span], own, riding, strict=True):
                taps.append((at, lag, tau, one, other) if channels.sized[at] else (at, lag, tau, 1.0, 1.0))
        taps = sorted(tap for tap in taps if tap[3] or tap[4]) or [(0, 0, 0.0, 0.0, 0.0)]
        tapped = indices([tap[0] for tap in taps])
        self._tapped, self._starts = np.unique(tapped, return_index=True)
        self._weights, self._riding_weights = np.array([tap[3:] for tap in taps]).T
        self._owners, self._medians = channels.owners[tapped], channels.medians
        self._dynamics = Dynamics(memory, channels.owners, [tap[:3] for tap in taps], f"{name} ")
        squares = self._weights * np.array([lag + tau for _, lag, tau, *_ in taps]) ** 2
        total, weight = (np.bincount(tapped, part, len(channels.owners)) for part in (squares, self._weights))
        self.delays = np.sqrt(total / np.maximum(weight, 1e-300)).astype(np.int64)
        """The root mean square of each input's, by their weights."""
        self._reach = channels.medians.copy()
        reaches = indices([lag + GONE_AFTER_TAUS * tau for _, lag, tau, *_ in taps]) + self._medians[tapped]
        np.maximum.at(self._reach, tapped, reaches)
        self._since = Since(memory, f"last {name}", channels.owners, LONG_AGO)
        self._size = memory.keep(f"{name} size", channels.owners, 0.0)
        self._code = memory.keep(f"{name} code", channels.owners, 0)
        self._sized = channels.sized
        widths = np.array([spec.half_width for spec in channels.specs])[channels.owners]
        self._floor = NOTICEABLE * np.where(channels.sized, widths, 1)

    def __call__(self, findings: Sequence[InputFault], age: Ints, riding: Bools) -> Lingering | None:
        if not findings and not np.count_nonzero(self._since.ticks <= self._reach):
            return None
        size, codes = np.zeros(age.shape), np.zeros(age.shape, dtype=np.int64)
        for finding in findings:
            own = np.where(finding.where, np.where(self._sized, finding.size, 1), 0)
            codes[own > size] = CODES[finding.code]
            size = np.fmax(size, own)
        since = self._since(size > 0)
        size, codes = carry_forward(size, since, self._size), carry_forward(codes, since, self._code)
        self._size[:], self._code[:] = size[-1], codes[-1]
        # A median filter may give out a doubtful reading until its window has passed.
        passed = self._dynamics(np.where(since < np.minimum(self._medians, age + 1), size, 0), age)
        ridden = riding.any()
        passed *= (
            np.where(riding[:, self._owners], self._riding_weights, self._weights)
            if ridden
            else self._weights
        )
        doubt = np.zeros(age.shape)
        doubt[:, self._tapped] = np.add.reduceat(passed, self._starts, axis=1)
        doubt[doubt <= self._floor] = 0
        return Lingering(doubt, codes) if doubt.any() else None


class InputDoubts(NamedTuple):
    """Ticks x sensors, but for the last two."""

    fault: Floats
    """The half-width that faults add. Infinite where one has no size."""
    excursion: Floats
    lasted: Ints
    """Ticks since nothing doubtful was in the buffers."""
    excursions: Lingering | None
    channels: Channels

    def worst(self) -> Ints:
        """The number of the tag whose excursion adds most, or zero."""
        tags = np.zeros(self.fault.shape, dtype=np.int64)
        if self.excursions:
            doubt, channels = self.excursions.doubt, self.channels
            most = np.maximum.reduceat(doubt, channels.starts, axis=1)[:, channels.owners]
            tags = np.maximum.reduceat(channels.tags * (doubt == most) * (doubt > 0), channels.starts, axis=1)
        return tags


class Doubts:
    def __init__(self, memory: Memory, channels: Channels) -> None:
        self._channels, inputs = channels, channels.inputs
        self._low = numbers([input.low for input in inputs], -np.inf)
        self._high = numbers([input.high for input in inputs], np.inf)
        self._clips = clip_limits(inputs)
        self._in_range = Latch(memory, "in range", channels.owners)
        curves = [input.doubt.wander if input.doubt else (0.0,) for input in inputs]
        longest = max(map(len, curves))
        self._wander = np.array([(*curve, *curve[-1:] * (longest - len(curve))) for curve in curves])
        self._banded = np.flatnonzero(channels.sized)
        doubts = [doubt for at in self._banded if (doubt := inputs[at].doubt)]
        self._stay = Stay(memory, channels.owners[self._banded], np.array([doubt.band for doubt in doubts]))
        self._stays = numbers([doubt.stay if (doubt := i.doubt) else None for i in inputs], np.inf)
        self._leap_limits = numbers([doubt.leap if (doubt := i.doubt) else None for i in inputs], np.inf)
        # By the end of its variogram, an input could be anywhere without a leap.
        spans = indices([WANDER_STEP ** (len(curve) - 1) for curve in curves])
        self._leaps = Leaps(memory, channels.owners, self._leap_limits, spans)
        self._faults, self._excursions = (_Line(memory, name, channels) for name in ("fault", "excursion"))
        self._since_calm = Since(memory, "calm", np.arange(len(channels.specs)))
        self._heard = channels.needed | (channels.analyser & channels.sized)
        # After a restart the buffers hold the first value, in place of ones that were never seen.
        self._unseen = self._moved(self._faults.delays)

    def __call__(
        self, reading: Reading, cleaned: Cleaned, offsets: Floats, riding: Bools, ledger: Ledger
    ) -> InputDoubts:
        """Enters all but the excursions' doubts, which wait for what references make of them."""
        channels, age = self._channels, cleaned.age
        faults, excursions = self._find(reading, cleaned, offsets)
        for code, where, _ in (*faults, *excursions):
            # A tag that is only watched is there to say when the plant is in a state that training never saw.
            decisive = ~channels.sized | (channels.watched & (code == "out_of_range"))
            shown = where & ~channels.analyser if code == "held" else where
            ledger.enter(code, shown, channels.owners, channels.tags, decisive=decisive)
        if np.count_nonzero(refilling := age < channels.refills):
            ledger.enter("refilling", refilling, channels.owners, channels.tags, decisive=~channels.sized)
            excursions.append(InputFault("refilling", refilling & (age == 0) & channels.sized, self._unseen))

        fault, excursion = np.zeros(riding.shape), np.zeros(riding.shape)
        if lingering := self._faults(faults, age, riding):
            self.enter(lingering, 1.0, ledger)
            fault = self._total(np.where(channels.sized | (lingering.doubt == 0), lingering.doubt, np.inf))
        if lingering := self._excursions(excursions, age, riding):
            excursion = self._total(lingering.doubt * channels.sized)
        return InputDoubts(
            fault, excursion, self._since_calm(fault + excursion + riding == 0), lingering, channels
        )

    def enter(self, lingering: Lingering, share: Floats | float, ledger: Ledger) -> None:
        """`share` is how much of each sensor's doubts counts."""
        channels, (doubt, codes) = self._channels, lingering
        counted = doubt * channels.sized * (share if isinstance(share, float) else share[:, channels.owners])
        ledger.enter(codes, doubt > 0, channels.owners, channels.tags, counted, ~channels.sized)

    def _find(
        self, reading: Reading, cleaned: Cleaned, offsets: Floats
    ) -> tuple[list[InputFault], list[InputFault]]:
        values = cleaned.values
        faults: list[InputFault] = []
        excursions = []
        if np.count_nonzero(cleaned.silent) and (held := (cleaned.silent > 0) & self._heard).any():
            faults.append(InputFault("held", held, self._moved(cleaned.silent)))
        if np.count_nonzero(reading.doubtful):
            faults.append(InputFault("input_uncertain", reading.doubtful, self._wander[:, -1]))
        if len(self._banded):
            seen = values.clip(*self._clips)
            step, offset = self._leaps(seen)
            faults += self._standing_still(reading, cleaned, seen, step)
            if offset is not None and np.count_nonzero(offset):
                excursions.append(InputFault("jumped", offset > 0, offset))
        elif np.count_nonzero(reading.frozen):
            faults.append(InputFault("frozen", reading.frozen, self._wander[:, -1]))
        if np.count_nonzero(reading.disagreement):
            faults.append(InputFault("probes_disagree", reading.disagreement > 0, reading.disagreement))

        outside = (values < self._low) | (values > self._high)
        last, _ = self._in_range(np.where(outside, np.nan, values))
        if np.count_nonzero(outside):
            # A tag that crept out is off by no more than its excess. One that leapt may be off by the leap.
            seen, (lowest, highest) = values.clip(*self._clips), self._clips
            last = np.where(last == last, last, values.clip(self._low, self._high))
            size, wild = np.minimum(np.abs(values - last), highest - lowest), outside & (seen != values)
            if wild.any():
                faults.append(InputFault("out_of_range", wild, size))
            excursions.append(InputFault("out_of_range", outside & ~wild, size))
            offsets = np.where(wild, 0, offsets)
        if np.count_nonzero(offsets):
            excursions.append(InputFault("outside_envelope", offsets > 0, offsets))
        return faults, excursions

    def _standing_still(
        self, reading: Reading, cleaned: Cleaned, values: Floats, step: Floats
    ) -> Iterator[InputFault]:
        """An input that froze may have leapt first, to a substitute value or the end of its scale."""
        channels = self._channels
        if np.count_nonzero(jumped := step > self._leap_limits):
            yield InputFault("jumped", jumped, step)
        stays = np.zeros(values.shape, dtype=np.int64)
        stays[:, self._banded] = self._stay(values.take(self._banded, axis=1))
        frozen = reading.frozen
        if np.count_nonzero(stuck := stays > self._stays):
            # Two inputs that are both stiller than ever are a plant at steady load.
            still = (stays > self._stays / 2) & (cleaned.silent == 0)
            alone = np.add.reduceat(still, channels.starts, axis=1, dtype=np.int64)[:, channels.owners] == 1
            frozen = frozen | (stuck & still & alone)
        if np.count_nonzero(frozen):
            yield InputFault("frozen", frozen, np.hypot(self._moved(stays), step * reading.frozen))

    def _moved(self, ticks: Ints) -> Floats:
        """How far each input may have moved in so many ticks."""
        steps = np.minimum(np.log(np.maximum(ticks, 1)) / np.log(WANDER_STEP), self._wander.shape[1] - 1)
        below, every = steps.astype(np.int64), np.arange(len(self._wander))
        low, high = self._wander[every, below], self._wander[every, np.ceil(steps).astype(np.int64)]
        return low + (steps - below) * (high - low)

    def _total(self, doubt: Floats) -> Floats:
        return np.sqrt(np.add.reduceat(doubt**2, self._channels.starts, axis=1))
