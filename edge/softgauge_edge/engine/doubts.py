"""Is each reading true, and if not, how far off may it be? `weighing` then says whether that matters.

A reading is tested against itself (`stillness`, `noise`, `jumps`, its range) and against other tags
(`witnesses`, `following`). It may be off by the witnesses' residual where there is one, or else by its
variogram or the sum of its jumps.

There are two sorts of finding. A *fault* is a reading that does not follow the process: held, frozen, wildly
off, or jumped against its witnesses. An *excursion* may well be true, but the model has not learned it.
References can settle an excursion, since its error is steady, and never a fault. Buffers that are filling
count as one, for the same reason.
"""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Hold
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.filters import Cleaned, clip_limits
from softgauge_edge.engine.following import Following
from softgauge_edge.engine.jumps import Jumps
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.noise import Noise
from softgauge_edge.engine.readings import Reading, numbers
from softgauge_edge.engine.stillness import DwellTime, Glide, Standstill
from softgauge_edge.engine.witnesses import AGREED, Witnesses


class Symptom(NamedTuple):
    """Ticks x channels."""

    code: str
    where: Bools
    size: Floats
    """How far off the input may be, in its own unit."""


class Symptoms(NamedTuple):
    faults: list[Symptom]
    excursions: list[Symptom]
    excess: Floats | None
    """How far each input is beyond its range, where nothing has taught the model."""
    strain: Floats
    """Ticks x sensors: the variance that the witnesses' residuals add to the model's own error."""
    onset: Floats | None
    """As `Witnesses.onset`."""
    lapsed: Bools | None
    """Where an offset is so old that the input could have wandered as far by now."""
    sound: Bools
    """Where a reading is fresh, and fit to testify."""


class Doubts:
    def __init__(self, memory: Memory, channels: Channels) -> None:
        self._channels, inputs, owners = channels, channels.inputs, channels.owners
        self._low = numbers([input.low for input in inputs], -np.inf)
        self._high = numbers([input.high for input in inputs], np.inf)
        self._clips = clip_limits(inputs)
        self._in_range = Hold(memory.about(channels.names), "in range", owners, np.nan)
        self._standstill = Standstill(memory, owners, inputs)
        dwells = [input.doubt.dwell if input.doubt else None for input in inputs]
        self._dwell = DwellTime(memory, owners, channels.names, dwells)
        self._glide = Glide(memory, owners, inputs)
        self._witnesses, self._following = Witnesses(memory, channels), Following(memory, channels)
        self._jumps = Jumps(memory, channels, self._witnesses)
        self._noise = Noise(memory, owners, inputs, channels.names)
        self._rests = np.array([bool(input.doubt and input.doubt.rests) for input in inputs])
        self._spans = indices([2 ** len(input.doubt.wander) if input.doubt else 0 for input in inputs])
        self._heard = channels.needed | (channels.analyser & ~channels.unknown)

    def __call__(self, reading: Reading, cleaned: Cleaned, regressors: Floats, ledger: Ledger) -> Symptoms:
        """Enters each finding as a flag."""
        channels, seen, live = self._channels, regressors[..., 0], cleaned.silent == 0
        lying = ((reading.repeats > 0) & ~self._rests) | reading.doubtful | (seen != cleaned.values)
        unfit = np.where((channels.witness & lying) | (seen != seen), LONG_AGO, cleaned.silent)
        contradicted = self._witnesses(regressors, unfit, lying)
        values = np.where(live, seen, np.nan)
        noise = self._noise(values)
        sound = live & ~lying if noise is None else live & ~lying & (noise == 0)
        stills = (
            self._standstill(cleaned.values, live, cleaned.age),
            self._dwell(cleaned.values, live, cleaned.age),
            self._glide(values),
            self._following(regressors, sound),
        )
        stood = [ticks for ticks in stills if ticks is not None]
        if np.count_nonzero(repeating := reading.unchanged > self._standstill.most_repeats):
            stood.append(reading.unchanged * (repeating & live))

        faults, excursions, lapsed = self._unread(reading, cleaned), [], None
        unsteady = None
        if stood or np.count_nonzero(reading.repeats):
            faults.append(self._frozen(np.max([reading.repeats, *stood], axis=0)))
            unsteady = faults[-1].where
        if noise is not None:
            faults.append(Symptom("noisy", noise > 0, noise))
            unsteady = noise > 0 if unsteady is None else unsteady | (noise > 0)
        jumped = self._jumps(values, unsteady)
        if jumped:
            excursions.append(Symptom("jumped", jumped.size > 0, jumped.size))
            lapsed = (jumped.size > 0) & (jumped.age > self._spans)
        if contradicted is not None:
            excursions.append(Symptom("outside_envelope", contradicted > 0, contradicted))
        if jumped and contradicted is not None:
            both = (jumped.size > 0) & (contradicted > 0)
            faults.append(Symptom("jumped", both, np.maximum(jumped.size, contradicted)))
        excess = self._outside(cleaned.values, seen, faults, excursions)
        if np.count_nonzero(refilling := cleaned.age < channels.refills):
            ledger.enter("refilling", refilling, channels.owners, channels.tags, decisive=channels.unknown)

        for code, where, _ in (*faults, *excursions):
            # A tag that is only watched is there to say when the plant is in a state that training never saw.
            decisive = channels.unknown | (channels.watched & (code == "out_of_range"))
            shown = where & ~channels.analyser if code == "held" else where
            ledger.enter(code, shown, channels.owners, channels.tags, decisive=decisive)
        if lapsed is not None:
            for _, where, _ in excursions[1:]:
                lapsed &= ~where
        if faults and excursions:
            excursions = _beyond(faults, excursions)
        if np.count_nonzero(restarted := refilling & (cleaned.age == 0) & ~channels.unknown):
            # The buffers hold the first value, in place of ones that were never seen.
            excursions.append(Symptom("refilling", restarted, channels.wander.at(channels.refills)))
        strain, onset = self._witnesses.strain(contradicted), self._witnesses.onset(contradicted)
        return Symptoms(faults, excursions, excess, strain, onset, lapsed, sound)

    def accept(self, owner: int) -> None:
        for test in (
            self._standstill,
            self._dwell,
            self._noise,
            self._jumps,
            self._witnesses,
            self._following,
        ):
            test.accept(owner)

    def _unread(self, reading: Reading, cleaned: Cleaned) -> list[Symptom]:
        """What needs no test, since the server or the probes say so."""
        channels, faults = self._channels, []
        if np.count_nonzero(cleaned.silent) and (held := (cleaned.silent > 0) & self._heard).any():
            faults.append(Symptom("held", held, channels.wander.at(cleaned.silent)))
        if np.count_nonzero(doubtful := reading.doubtful & ~channels.witness):
            faults.append(Symptom("input_uncertain", doubtful, channels.wander.last))
        if np.count_nonzero(reading.disagreement):
            faults.append(Symptom("probes_disagree", reading.disagreement > 0, reading.disagreement))
        return faults

    def _frozen(self, ticks: Ints) -> Symptom:
        said = self._witnesses.testimony()
        vouched = self._rests & (np.abs(said.residual) < said.limit)
        frozen = (ticks > 0) & ~self._channels.witness & ~vouched
        # Witnesses know where it should be, but only to within their own spread.
        implied = np.maximum(np.hypot(said.residual, AGREED * said.limit), np.abs(said.dissent))
        return Symptom(
            "frozen", frozen, np.where(implied == implied, implied, self._channels.wander.at(ticks))
        )

    def _outside(
        self, values: Floats, seen: Floats, faults: list[Symptom], excursions: list[Symptom]
    ) -> Floats | None:
        """Adds the findings of inputs that are out of range, and returns their excess."""
        outside = (values < self._low) | (values > self._high)
        last = self._in_range(np.where(outside, np.nan, values))
        if not np.count_nonzero(outside):
            return None
        # A tag that crept out is off by no more than its excess. One that leapt may be off by the leap.
        nearest, (lowest, highest) = values.clip(self._low, self._high), self._clips
        size = np.minimum(np.abs(values - np.where(last == last, last, nearest)), highest - lowest)
        if (wild := outside & (seen != values)).any():
            faults.append(Symptom("out_of_range", wild, size))
        excursions.append(Symptom("out_of_range", outside & ~wild, size))
        return np.where(outside, np.abs(values - nearest), 0)


def _beyond(faults: list[Symptom], excursions: list[Symptom]) -> list[Symptom]:
    """What is left of each excursion, in quadrature, so that a reading that two tests find counts once."""
    known = np.max([np.where(fault.where, fault.size, 0) for fault in faults], axis=0)
    return [each._replace(size=np.sqrt(np.maximum(each.size**2 - known**2, 0))) for each in excursions]
