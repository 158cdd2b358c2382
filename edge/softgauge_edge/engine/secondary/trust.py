"""How far references bear out a secondary measurement's sum.

The model's error is regressed on the sum that foretold it, which gives a Wiener gain. Each is first cleared
of what the references had told by then, since a controller that acts on those makes both depend on them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Ewma, Since, Taps
from softgauge_edge.engine.memory import Memory
from softgauge_edge.sensor.spec import Secondary

TRUSTED = 0.6
"""The sum counts in full while references bear out this share of it."""
WARY = 8
"""It is judged over its memory and over this many, so that trust is soon lost and not regained by chance."""
REFUTED = 0.5


class Standing(NamedTuple):
    gain: Floats
    worth: Floats
    """The share of its usual worth that the sum has at that gain."""
    refuted: Bools
    """Its gain has long been low."""


class Trust:
    """Arrays are ticks x owners. `waits` has a row of each reference's lead, and one of its delay."""

    def __init__(self, memory: Memory, owners: Ints, parts: Sequence[Secondary], waits: Ints) -> None:
        (leads, delays), self._count = waits, len(parts)
        self._waits, twice, thrice = leads + delays, np.tile(owners, 2), np.tile(owners, 3)
        lags = np.r_[delays, self._waits, self._waits]
        self._past = Taps(memory, "secondary past", thrice, np.arange(len(thrice)), lags)
        self._since_gap = Since(memory, "secondary gap", owners)
        self._levels = Ewma(memory, "secondary level", twice)
        self._told = Taps(memory, "secondary told", twice, np.arange(len(twice)), np.tile(self._waits, 2))
        self._told_pace = np.tile([part.pace for part in parts], 2)
        self._squares = np.array([part.news for part in parts])
        memories = np.array([part.memory for part in parts])
        self._pace = np.tile(1 - np.exp(-1 / np.r_[memories, WARY * memories]), 2)
        self._owners = np.tile(owners, 4)
        facts = memory.about([f"{part.input} {moment}" for moment in range(4) for part in parts])
        self._moments = Ewma(facts, "secondary moments", self._owners)

    def __call__(self, references: Floats, values: Floats, sums: Floats) -> Standing:
        """NaN marks a gap in any of the three."""
        count, (error, foretold) = self._count, self._news(references, values, sums)
        product, square = error * foretold / self._squares, foretold * foretold / self._squares
        # Less one, so that a start is as in training.
        terms = np.concatenate([product, product, square, square], axis=1) - 1
        moments = 1 + self._moments(self._pace, terms)
        product, square = moments[:, : 2 * count], moments[:, 2 * count :]
        gain = np.fmin(np.fmax(product / (TRUSTED * square), 0), 1)
        worth = gain * (2 * product - gain * square)
        least_gain, least_worth = (np.minimum(each[:, :count], each[:, count:]) for each in (gain, worth))
        return Standing(least_gain, least_worth, gain[:, count:] < REFUTED)

    def accept(self, owner: int) -> None:
        self._moments.value[self._owners == owner] = 0

    def _news(self, references: Floats, values: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """The error that each reference shows and the sum of that time, less their levels as known then."""
        count, past = self._count, self._past(np.concatenate([references, values, sums], axis=1), None)
        errors, foretold = past[:, :count] - past[:, count:-count], past[:, -count:]
        known = (self._since_gap(values != values) > self._waits) & np.isfinite(errors + foretold)
        both = np.where(
            np.concatenate([known, known], axis=1), np.concatenate([errors, foretold], axis=1), np.nan
        )
        news = both - self._told(self._levels(self._told_pace, both), None)
        return news[:, :count], news[:, count:]
