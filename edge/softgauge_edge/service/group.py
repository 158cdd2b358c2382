"""The sensors of one period: their engine, and what becomes of a tick that is late or comes twice."""

import math
from collections.abc import Mapping, Sequence

from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.journal.journal import Journal
from softgauge_edge.record.recorder import Tape
from softgauge_edge.service.admission import Admission, Given
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sinks.batch import Batch
from softgauge_edge.sources.tags import TagTable

MOST_AT_ONCE = 2
"""Ticks that may be published together. After a longer delay only the newest is."""

_MILLISECOND = 1_000_000


def bind(sensor: Deployment, table: TagTable) -> Binding:
    inputs, references = (
        dict(zip(tags, table.columns(list(tags.values())), strict=True))
        for tags in (sensor.tags, sensor.reference_tags)
    )
    return Binding(sensor.name, sensor.file, inputs, references, recorded=sensor.recorded)


class Group:
    def __init__(
        self,
        sensors: Sequence[Deployment],
        bindings: Sequence[Binding],
        tape: Tape,
        admission: Admission | None,
    ) -> None:
        """Candidates come last."""
        self.sensors = {sensor.name: sensor for sensor in sensors}
        self.period = sensors[0].period
        self.means = any(sensor.file.spec.aggregate == "mean" for sensor in sensors)
        self.sources = frozenset(source for sensor in sensors for source in sensor.sources)
        self.tape, self._channels = tape, tuple(sensor.channel for sensor in sensors)
        self.channels = tuple(sensor.channel for sensor in sensors if not sensor.candidate)
        """Those that are published."""
        self.latest: Batch | None = None
        self.engine = Engine(bindings, 0)
        """It stands idle until it takes over from the engines of `admission`, and of the group before."""
        self.admission = admission
        self.cold: set[str] = set()
        self.refilling: set[str] = set()
        """Sensors whose buffers have a gap that the server's history could fill, and is filling."""
        self.recorded_since = math.inf
        """The tick from which the record has all of its ticks."""
        self.restored_until = 0
        """The tick by which values that were read before a restart have left the buffers."""

    def take_over(self, running: "Group | None", staying: Mapping[str, str], stop: int) -> None:
        """Gathers its sensors' states. `staying` gives the name that each of `running`'s has had there."""
        givers = [(running.engine, staying)] if running else []
        if admission := self.admission:
            admission.finish(stop)
            givers += [(each.engine, {s.name: s.name for s in each.subjects}) for each in admission.rebuilds]
        tick = max(engine.tick for engine, _ in givers)
        if admission:
            self.cold = {
                name for name in admission.origins if tick < stop or not admission.is_filled(name, tick)
            }
        if admission and not running:
            reaches = (self.sensors[name].reach for name in admission.origins if admission.has_past(name))
            self.restored_until = max((tick + reach for reach in reaches), default=0)
        self.recorded_since = tick
        for engine, names in givers:
            engine.skip_to(tick)
            self.engine.take_over(names, engine)
        if running:
            self.latest, self.restored_until = running.latest, running.restored_until
            self.cold |= {name for name, old in staying.items() if old in running.cold | running.refilling}

    def run(self, block: Block, journal: Journal) -> list[Batch]:
        if block.first > self.engine.tick or journal.recorder.problem:
            self.recorded_since = block.first + len(block)
        estimates = self.engine.run(block)
        rows = range(len(block))
        batches = []
        for row in rows if len(rows) <= MOST_AT_ONCE else rows[-1:]:
            time = (block.first + row - block.skew) * to_ns(self.period)
            # Sensor and time identify an estimate, so a time that comes again is made one of its own.
            batches.append(self._batch(estimates, row, time + journal.timeline.laps(time) * _MILLISECOND))
        journal.recorder.add(self.tape, block, batches)
        self.latest = batches[-1]
        return [batch.select(range(len(self.channels))) for batch in batches]

    def given(self, name: str) -> Given | None:
        """At the last tick, which may have been run by the group that this one has replaced."""
        names = [channel.name for channel in self.latest.channels] if self.latest else []
        if not self.latest or name not in names:
            return None
        at = names.index(name)
        return Given(self.latest.time, self.latest.value[at], self.latest.quality[at] == "good")

    def _batch(self, estimates: Estimates, row: int, time: int) -> Batch:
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
