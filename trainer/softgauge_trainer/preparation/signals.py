"""Inputs over a whole history, cleaned and made into features by the engine's own stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as with_fields

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.channels import hold_ticks, refill_ticks
from softgauge_edge.engine.filters import Cleaner, Dynamics, clip_limits
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.readings import Readings, Wire
from softgauge_edge.engine.references import WINDOW_COVERAGE
from softgauge_edge.sensor.spec import Feature, Input
from softgauge_trainer.replaying.feed import BLOCK_TICKS


def read(
    blocks: Iterable[Block],
    inputs: Sequence[Input],
    columns: Mapping[str, int],
    averaged: bool = False,
    strict: bool = False,
) -> Floats:
    """Ticks x inputs, NaN where the rules reject a reading. `strict` is for the target."""
    readings = Readings(Memory(), "input", [Wire(0, input, columns, averaged) for input in inputs], strict)
    parts = map(readings, blocks)
    return np.concatenate([np.where((part.disagreement > 0) & strict, np.nan, part.values) for part in parts])


def window_means(values: Floats, ticks: Ints, window: int) -> Floats:
    """The mean of the rows of `values` over the `window` ticks up to each of `ticks`, if enough are there."""
    if window == 1:
        return values[ticks]
    valid = np.isfinite(values)
    sums, counts = (
        np.insert(np.cumsum(part, axis=0), 0, 0, axis=0) for part in (np.where(valid, values, 0), valid)
    )
    start = np.maximum(ticks + 1 - window, 0)
    count = counts[ticks + 1] - counts[start]
    return np.where(
        count >= WINDOW_COVERAGE * window, (sums[ticks + 1] - sums[start]) / np.maximum(count, 1), np.nan
    )


@dataclass(frozen=True)
class Signals:
    """Arrays are ticks x inputs, and here ticks count from the history's first."""

    inputs: tuple[Input, ...]
    values: Floats
    age: Ints
    live: Bools
    """The reading was valid, and not held."""
    running: Bools

    @staticmethod
    def clean(inputs: Sequence[Input], readings: Floats, hold: int, running: Bools) -> "Signals":
        holds = indices([hold_ticks(input, hold) for input in inputs])
        cleaner = Cleaner(Memory(), np.zeros_like(holds), holds, indices([input.median for input in inputs]))
        values, age = np.empty_like(readings), np.empty(readings.shape, dtype=np.int64)
        for start in range(0, len(readings), BLOCK_TICKS):
            rows = slice(start, start + BLOCK_TICKS)
            cleaned = cleaner(readings[rows])
            values[rows], age[rows] = cleaned.values, cleaned.age
        return Signals(tuple(inputs), values, age, np.isfinite(readings), running)

    def column(self, name: str) -> int:
        return next(column for column, input in enumerate(self.inputs) if input.name == name)

    def input(self, name: str) -> Input:
        return self.inputs[self.column(name)]

    def missing(self, ticks: Ints) -> dict[str, float]:
        """The share of these ticks at which each input has no value."""
        shares = np.isnan(self.values[ticks]).mean(axis=0)
        return {input.name: float(share) for input, share in zip(self.inputs, shares, strict=True)}

    def with_inputs(self, inputs: Iterable[Input]) -> "Signals":
        """The same signals, with other limits on some inputs."""
        changed = {input.name: input for input in inputs}
        return replace(self, inputs=tuple(changed.get(input.name, input) for input in self.inputs))

    def without(self, gone: Bools) -> "Signals":
        """The same signals, with a gap in every one at these ticks."""
        ticks = np.arange(len(gone))
        since = np.maximum(ticks - np.maximum.accumulate(np.where(gone, ticks, -1)) - 1, 0)
        values, live = np.where(gone[:, None], np.nan, self.values), self.live & ~gone[:, None]
        return replace(self, values=values, age=np.minimum(self.age, since[:, None]), live=live)

    def smoothed(self, names: Sequence[str], median: int) -> "Signals":
        """The same signals, with a median filter on some inputs that had none."""
        columns, values = [self.column(name) for name in names], self.values.copy()
        inputs = [with_fields(self.inputs[column], median=median) for column in columns]
        unheld = [with_fields(input, ride_through=None) for input in inputs]
        values[:, columns] = Signals.clean(unheld, values[:, columns], 0, self.running).values
        return replace(self, values=values).with_inputs(inputs)

    def features(self, features: Sequence[Feature], ticks: Ints, window: int = 1) -> Floats:
        """Ticks x features, or their means over the `window` ticks up to each. `ticks` ascend."""
        if window > 1:
            everything = np.arange(ticks[-1] + 1)
            parts = [features[start : start + 16] for start in range(0, len(features), 16)]
            running = self.running[everything, None]
            return np.column_stack(
                [
                    window_means(np.where(running, self.features(p, everything), np.nan), ticks, window)
                    for p in parts
                ]
            )
        names = list(dict.fromkeys(feature.input for feature in features))
        columns = [self.column(name) for name in names]
        taps = [(names.index(feature.input), feature.lag, feature.tau) for feature in features]
        dynamics = Dynamics(Memory(), np.zeros(len(names), dtype=np.int64), taps)
        limits = clip_limits([self.inputs[column] for column in columns])
        table = np.empty((len(ticks), len(features)))
        for start in range(0, ticks[-1] + 1, BLOCK_TICKS):
            rows = slice(start, start + BLOCK_TICKS)
            block = dynamics(self.values[rows, columns].clip(*limits), self.age[rows, columns])
            wanted = slice(*ticks.searchsorted([start, start + BLOCK_TICKS]))
            table[wanted] = block[ticks[wanted] - start]
        return table

    def sound(self, features: Sequence[Feature], ticks: Ints) -> Bools:
        """The ticks at which the buffers are full, and no feature is the held reading of an analyser."""
        sound = np.ones(len(ticks), dtype=bool)
        for feature in features:
            column = self.column(feature.input)
            input = self.inputs[column]
            sound &= self.age[ticks, column] >= refill_ticks(feature, input.median)
            if input.kind == "analyser" and not feature.tau:
                sound &= self.live[np.maximum(ticks - feature.lag, 0), column]
        return sound
