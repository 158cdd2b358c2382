"""One sensor run again on the record, in an engine of its own. It is slow work, for a thread."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.grid import Block, tick_of
from softgauge_edge.engine.references import Match
from softgauge_edge.engine.settling import settling_ticks, watching_ticks
from softgauge_edge.record.reader import Record
from softgauge_edge.record.tables import FIELDS, Table
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.saved import Saved


class Rerun:
    """`heeded` says at which ticks the target's own tags count. By default they never do."""

    def __init__(
        self, record: Record, sensor: Deployment, first: int, heeded: Callable[[Ints], Bools] | None = None
    ) -> None:
        self._record, self._sensor, self._heeded = record, sensor, heeded
        # The target can be an input too, so its tags have further columns as references.
        tags = [*sensor.tags, *sensor.reference_tags]
        self._series = {str(column): sensor.series[tag] for column, tag in enumerate(tags)}
        inputs, references = (
            {tag: column for column, tag in enumerate(names, start)}
            for names, start in ((sensor.tags, 0), (sensor.reference_tags, len(sensor.tags)))
        )
        self._measured = [column for tag, column in references.items() if tag in sensor.target_tags]
        self.engine = Engine(
            [Binding(sensor.name, sensor.file, inputs, references, recorded=sensor.short_past)], first
        )
        self.corrector = self.engine.correctors[sensor.name]
        self.last: Estimates | None = None

    def run_to(self, stop: int) -> None:
        """As far as the record goes before this tick."""
        if stop > self.engine.tick:
            for block in self._record.blocks(self._series, self._sensor.period, self.engine.tick, stop):
                ignored = ~self._heeded(block.first + np.arange(len(block))) if self._heeded else slice(None)
                for column in self._measured:
                    block.values[ignored, column] = np.nan
                self.last = self.engine.run(block)

    def skip_to(self, stop: int) -> None:
        if stop > self.engine.tick:
            shape = 1, len(self._series)
            self.last = self.engine.run(Block(stop - 1, np.full(shape, np.nan), np.zeros(shape, bool)))


def match_ticks(sensor: Deployment) -> int:
    """How many ticks it takes to match one reference."""
    spec = sensor.file.spec
    return settling_ticks(spec) + watching_ticks(spec) + spec.lead + sensor.window


def recall(
    record: Record, sensor: Deployment, time: int, library: bytes | None = None, older: Saved | None = None
) -> Match | None:
    """What the sensor's engine saw at a sampling time, if the record has it.

    `library` is a snapshot, for a just-in-time model that has learned. `older` is a state from before the
    record began, whose own past stands in for it.
    """
    tick = tick_of(time, sensor.period)
    first = tick - match_ticks(sensor)
    if older and first >= older.tick:
        older = None
    spec = sensor.file.spec
    if spec.reference and not older:
        # As if results were never late, so that the engine keeps no more past than this one needs.
        spec = replace(spec, reference=replace(spec.reference, every=1, delay=0))
    whole = dataclasses.replace(sensor, file=dataclasses.replace(sensor.file, spec=spec), recorded=False)
    rerun = Rerun(record, whole, older.tick if older else first)
    if snapshot := older.snapshot if older else library:
        with suppress(ValueError):
            rerun.engine.restore(sensor.name, snapshot)
    rerun.run_to(tick + 1)
    # The two refer to each other, and would hold their megabytes until the collector came by.
    rerun.corrector.bank.correctors.clear()
    return rerun.corrector.match(time)


def estimate_for(record: Record, sensor: Deployment, time: int) -> tuple[float, float, float, float] | None:
    """What this model gave for a sampling time: the uncorrected value, the value, and the interval."""
    last, step = tick_of(time, sensor.period) - sensor.file.spec.lead, to_ns(sensor.period)
    found = record.of_sensor(
        "ticks", sensor.lineage, (last - sensor.window + 1) * step, last * step, sensor.file.id
    )
    if not (tables := [table for _, table in found]):
        return None
    numbers = Table.join(tables).values[
        [FIELDS.index(name) for name in ("uncorrected", "value", "lower", "upper")]
    ]
    known = numbers[:, ~np.isnan(numbers[1])]
    return tuple(known.mean(axis=1).tolist()) if known.shape[1] >= math.ceil(sensor.window / 2) else None
