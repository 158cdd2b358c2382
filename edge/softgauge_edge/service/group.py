"""The sensors of one period: their engine, and what becomes of a tick that is late or comes twice."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools
from softgauge_edge.batch import Batch
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.record.recorder import Recorder, Tape
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.tags import TagTable

MOST_AT_ONCE = 2
"""Ticks that may be published together. After a longer delay only the newest is."""

_MILLISECOND = 1_000_000


def bind(sensor: Deployment, table: TagTable) -> Binding:
    inputs, references = (
        dict(zip(tags, table.columns(list(tags.values())), strict=True))
        for tags in (sensor.tags, sensor.reference_tags)
    )
    return Binding(sensor.name, sensor.file, inputs, references, recorded=sensor.short_past)


class Group:
    def __init__(
        self, sensors: Sequence[Deployment], bindings: Sequence[Binding], tape: Tape, first: int
    ) -> None:
        """Candidates come last."""
        self.sensors = {sensor.name: sensor for sensor in sensors}
        self.period = sensors[0].period
        self.means = any(sensor.file.spec.aggregate == "mean" for sensor in sensors)
        self.sources = frozenset(source for sensor in sensors for source in sensor.sources)
        self.tape, self._channels = tape, tuple(sensor.channel for sensor in sensors)
        self.channels = tuple(sensor.channel for sensor in sensors if not sensor.candidate)
        """Those that are published."""
        self.taught: dict[str, float] = {}
        """Until the group runs: the latest value of each model that has caught up from the record."""
        self.latest: Batch | None = None
        self.engine = Engine(bindings, first)
        self.cold = set(self.sensors)
        """Sensors whose buffers have a gap that the server's history could fill."""
        self.recent: list[Block] | None = None
        """Set it to a list to collect the blocks that are run."""
        self.restored_until = 0
        """The tick by which values that were saved before a restart have left the buffers."""
        self.newest = 0
        """The latest time that an estimate has had."""
        self.laps = 0
        """How often the clock has gone back."""

    def move_to(self, tick: int, columns: int) -> None:
        """Make `tick` the next. Those that passed while the group was being built are a gap."""
        if tick > self.engine.tick:
            self.engine.run(Block(tick - 1, np.full((1, columns), np.nan), np.zeros((1, columns), bool)))
        self.engine.shift(tick - self.engine.tick)

    def run(self, block: Block, stale: Bools | None, recorder: Recorder) -> list[Batch]:
        """`stale` marks the columns that were too long on their way, which makes estimates uncertain."""
        if stale is not None:
            block = dataclasses.replace(block, doubtful=block.doubtful | stale)
        if self.recent is not None:
            self.recent.append(block)
        estimates = self.engine.run(block)
        rows = range(len(block))
        batches = [self._batch(estimates, row) for row in (rows if len(rows) <= MOST_AT_ONCE else rows[-1:])]
        recorder.add(self.tape, block, batches)
        self.latest = batches[-1]
        return [batch.select(range(len(self.channels))) for batch in batches]

    def value_of(self, name: str) -> float:
        """At the last tick, which may have been run by the group that this one has replaced."""
        names = [channel.name for channel in self.latest.channels] if self.latest else []
        return self.latest.value[names.index(name)] if self.latest and name in names else math.nan

    def _batch(self, estimates: Estimates, row: int) -> Batch:
        time = (estimates.first + row) * to_ns(self.period)
        if time <= self.newest:
            # The clock went back. Sensor and time identify an estimate, so this one needs a time of its own.
            time += max(self.laps, 1) * _MILLISECOND
        else:
            self.newest = time
        return Batch(
            self._channels,
            time,
            estimates.value[row].tolist(),
            estimates.lower[row].tolist(),
            estimates.upper[row].tolist(),
            [QUALITIES[quality] for quality in estimates.quality[row].tolist()],
            [estimates.reasons[reason] for reason in estimates.reason[row].tolist()],
            estimates.uncorrected[row].tolist(),
            estimates.flags[row].tolist(),
        )
