"""The target's measurements, without the stretches in which its instrument lied."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.spec import Input, Probe
from softgauge_trainer.preparation.faults import dead_limits, frozen_stretches, natural_repeats
from softgauge_trainer.preparation.signals import read
from softgauge_trainer.replaying.feed import HistoryFeed

PINNED, FROZEN = "the target was pinned at a limit, or zero in an outage", "the target was frozen"


@dataclass(frozen=True)
class Measured:
    input: Input
    """With the rules that were found."""
    values: Floats
    """At each tick, or NaN."""
    bare: Floats
    """The same, before any rule."""
    valid: dict[str, Bools]
    """The ticks that each rule leaves, by the cause of leaving the others out."""
    lively: bool
    """The instrument hardly ever repeats a reading."""


def measure(
    target: Input, feed: HistoryFeed, blocks: Sequence[Block], averaged: bool, find_faults: bool
) -> Measured:
    def readings(*probes: Probe) -> Floats:
        return read(blocks, [replace(target, probes=probes)], feed.reference_columns, averaged, True)[:, 0]

    probes, lively = [], True
    stuck: list[Bools] = []
    for probe in target.probes:
        values = readings(replace(probe, frozen=None))
        ticks = np.flatnonzero(np.isfinite(values))
        if find_faults:
            floor, ceiling = dead_limits(values[ticks])
            probe = replace(
                probe,
                floor=floor if probe.floor is None else probe.floor,
                ceiling=ceiling if probe.ceiling is None else probe.ceiling,
            )
            ticks = np.flatnonzero(np.isfinite(readings(replace(probe, frozen=None))))
        spacing = max(int(np.median(np.diff(ticks))), 1) if len(ticks) > 1 else 1
        natural = natural_repeats(values[ticks])
        if probe.frozen is None and find_faults and natural is not None:
            probe = replace(probe, frozen=natural * spacing)
        frozen = np.zeros(len(values), dtype=bool)
        if probe.frozen is not None:
            frozen[ticks] = frozen_stretches(values[ticks], probe.frozen // spacing)
        probes.append(probe)
        stuck.append(frozen)
        lively &= natural is not None and natural <= 2

    bare = readings(*(Probe(source=probe.source, derived=probe.derived) for probe in target.probes))
    declared = readings(*(replace(probe, frozen=None) for probe in target.probes))
    unpinned = readings(*(replace(probe, frozen=None) for probe in probes))
    values = np.where(np.all(stuck, axis=0), np.nan, readings(*probes))
    valid = {
        "the target was invalid by its rules": np.isfinite(declared),
        PINNED: np.isfinite(unpinned),
        FROZEN: np.isfinite(values),
    }
    return Measured(replace(target, probes=tuple(probes)), values, bare, valid, lively)
