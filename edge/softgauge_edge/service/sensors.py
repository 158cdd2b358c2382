"""All the running sensors: ticked on UTC through steps of the clock, and changed between ticks."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.core import Binding
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.journal.effects import apply
from softgauge_edge.journal.entries import Entry, Voided
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.timeline import in_ticks, tick_at
from softgauge_edge.record.recorder import Tape
from softgauge_edge.service.admission import Admission
from softgauge_edge.service.clockwork import Clockwork
from softgauge_edge.service.deployment import Deployment, candidate_name
from softgauge_edge.service.group import Group, bind
from softgauge_edge.service.keeper import Keeper
from softgauge_edge.service.lineage import assign
from softgauge_edge.service.rates import rates
from softgauge_edge.service.recording import tape_for
from softgauge_edge.service.sampler import Sampler
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sources.source import SourceSettings
from softgauge_edge.sources.tags import TagTable

log = logging.getLogger(__name__)

Plan = dict[float, tuple[list[Deployment], list[Binding], Tape]]
Kind = TypeVar("Kind", bound=Entry)


class Sensors:
    """A change has three steps: `plan`, `build` and `swap`. A start is the first change."""

    def __init__(self, table: TagTable, journal: Journal) -> None:
        self.groups: dict[float, Group] = {}
        self.group_of: dict[str, Group] = {}
        self.ticks = self.missed = 0
        self.journal, self._clock = journal, Clockwork(journal)
        self.keeper = Keeper(journal, lambda: self.record_reach)
        self._table, self._names = table, dict[tuple[str, str], str]()
        self._samplers: dict[float, Sampler] = {}

    @property
    def now(self) -> int:
        return self._clock.now

    @property
    def channels(self) -> list[Channel]:
        return [channel for group in self.groups.values() for channel in group.channels]

    @property
    def deployments(self) -> list[Deployment]:
        return [sensor for group in self.groups.values() for sensor in group.sensors.values()]

    @property
    def due(self) -> float:
        """When `tick` next has work, by the steady clock."""
        return (min(sampler.due for sampler in self._samplers.values()) - self._clock.offset) / 1e9

    @property
    def record_reach(self) -> float:
        """How many seconds of ticks the record holds before it drops them. None while it is not written."""
        recorder = self.journal.recorder
        if not recorder.size or recorder.problem:
            return 0.0
        reach = (self.now - recorder.dropped_until) / 1e9
        return reach if recorder.dropped_until and reach > 0 else math.inf

    def running(self, key: tuple[str, str]) -> Deployment | None:
        name = self._names.get(key)
        return self.group_of[name].sensors[name] if name else None

    def models(self, name: str) -> list[Deployment]:
        """The sensor's own, and any candidate."""
        names = (each for each in (name, candidate_name(name)) if each in self.group_of)
        return [self.group_of[each].sensors[each] for each in names]

    def stamp(self, entry: Kind) -> Kind:
        ticks = {period: group.engine.tick for period, group in self.groups.items()}
        return replace(entry, time=self.now, skew=self._clock.skew, ticks=ticks)

    def enact(self, entry: Entry, models: Sequence[Deployment]) -> None:
        """Applies a stamped entry. It must go into the journal before the next tick."""
        for sensor in models:
            apply(entry, self.group_of[sensor.name].engine, sensor.name, sensor.identity)

    def save(self, models: Sequence[Deployment]) -> None:
        for sensor in models:
            self.keeper.save(self.group_of[sensor.name], sensor.name)

    def plan(self, deployments: Sequence[Deployment], others: Collection[str] = ()) -> Plan:
        """Gives every tag a column. `others` are configured, but left out."""
        self._distribute()
        deployments = assign(self.journal.roles, deployments, others)
        if not self.groups:
            self._clock.start(max(to_ns((s.file.spec.hold + 2) * s.period) for s in deployments))
        # A newcomer inherits from the checkpoint of the model that runs now.
        succeeded = {sensor.lineage for sensor in deployments if sensor.key not in self._names}
        if predecessors := [s for s in self.deployments if s.lineage in succeeded and not s.candidate]:
            self.save(predecessors)
        by_period = defaultdict(list)
        for sensor in deployments:
            by_period[sensor.period].append(sensor)
        self._table.columns([mapping for sensor in deployments for mapping in sensor.mappings])
        for period, sampler in self._samplers.items():
            sampler.adapt(self._table.current(0), self.groups[period].means)
        return {
            period: (
                sensors,
                [bind(sensor, self._table) for sensor in sensors],
                tape_for(sensors, self._table),
            )
            for period, sensors in by_period.items()
        }

    def build(self, plan: Plan) -> dict[float, Group]:
        """The slow step, which may run on another thread. A group that is as it was is kept."""
        groups, end = {}, None if self.groups else self.journal.end()
        for period, (sensors, bindings, tape) in plan.items():
            running = self.groups.get(period)
            if running and list(running.sensors.values()) == sensors:
                groups[period] = running
                continue
            admission, stop = None, self.next_tick(period)
            if newcomers := [sensor.subject for sensor in sensors if sensor.key not in self._names]:
                tick = stop if end is None else min(tick_of(end, period), stop)
                admission = Admission(self.journal, newcomers, tick, stop)
            groups[period] = Group(sensors, bindings, tape, admission)
        self.advance(groups)
        return groups

    def advance(self, groups: dict[float, Group]) -> None:
        """Brings what has been built up to date. It may run on another thread."""
        for period, group in groups.items():
            if group.admission:
                group.admission.advance(self.next_tick(period))

    def swap(self, groups: dict[float, Group], record_size: int) -> None:
        """A model that was running takes its state along, under whatever name."""
        self._distribute()
        current = self._table.current(0)
        names = {sensor.key: name for group in groups.values() for name, sensor in group.sensors.items()}
        for key in self._names.keys() - names.keys():
            self.keeper.save(self.group_of[self._names[key]], self._names[key])
        for period, group in groups.items():
            if running := self.groups.get(period):
                self._samplers[period].adapt(current, group.means)
            else:
                self._samplers[period] = Sampler(period, self.now, current, group.means)
            if group is not running:
                staying = {n: self._names[s.key] for n, s in group.sensors.items() if s.key in self._names}
                group.take_over(running, staying, self.next_tick(period))
                group.engine.set_skew(in_ticks(self._clock.skew, period))
        self._samplers = {period: self._samplers[period] for period in groups}
        self.groups, self._names = groups, names
        self.group_of = {name: group for group in groups.values() for name in group.sensors}
        self.journal.recorder.use([group.tape for group in groups.values()], record_size)
        self._keep_ahead()
        for group in groups.values():
            self.save([group.sensors[name] for name in (group.admission.lost if group.admission else ())])

    def skip_to_now(self) -> None:
        """Leave out the ticks that have passed."""
        for period, sampler in self._samplers.items():
            sampler.shift(max(tick_of(self.now, period) - sampler.tick, 0), self.now)

    def tick(self, stale_below: Floats | None, publish: Callable[[Batch], None]) -> None:
        """Run what is due. For a period below its `stale_below`, a column is too old to be good."""
        self._follow_clock()
        self._distribute()
        now = self.now
        for period, group in self.groups.items():
            sampler, before = self._samplers[period], group.latest
            first = sampler.tick
            if (block := sampler.advance(now, self._clock.offset)) is None:
                continue
            if skew := in_ticks(self._clock.skew, period):
                block = dataclasses.replace(block, first=block.first + skew, skew=skew)
            if stale_below is not None:
                block = dataclasses.replace(block, doubtful=block.doubtful | (period < stale_below))
            if dark := self._table.dark & group.sources:
                group.cold |= {name for name, sensor in group.sensors.items() if sensor.sources & dark}
            batches = group.run(block, self.journal)
            for batch in batches if group.channels else ():
                publish(batch)
            self.keeper.watch(group, before)
            self.ticks += len(batches)
            if missed := sampler.tick - first - len(batches):
                self.missed += missed
                log.warning("The gateway was held up, and skipped %d ticks of %gs.", missed, period)

    def rates(self, source: str, settings: SourceSettings) -> tuple[dict[int, float], float]:
        """The sampling interval of each of the source's columns in use, and its publishing interval."""
        sampling, publishing = rates(self.deployments, source, settings)
        return dict(zip(self._table.columns(list(sampling)), sampling.values(), strict=True)), publishing

    def next_tick(self, period: float) -> int:
        if sampler := self._samplers.get(period):
            return sampler.tick + in_ticks(self._clock.skew, period)
        return tick_at(self.now, self._clock.skew, period)

    def _keep_ahead(self) -> None:
        """No tick runs twice, though the clock may be a little behind the journal."""
        for period, group in self.groups.items():
            if (behind := group.engine.tick - self.next_tick(period)) > 0:
                self._samplers[period].shift(behind, self.now)

    def _distribute(self) -> None:
        samples = self._table.take()
        for sampler in self._samplers.values():
            sampler.add(samples)

    def _follow_clock(self) -> None:
        before = self._clock.skew
        restarted = any(group.engine.tick < group.restored_until for group in self.groups.values())
        if not (step := self._clock.follow(unwatched=restarted)):
            return
        gap = step + self._clock.skew - before
        for period, group in self.groups.items():
            missed = round(gap / to_ns(period))
            if missed:
                group.cold = set(group.sensors)
            taken_up = in_ticks(before, period) - in_ticks(self._clock.skew, period)
            self._samplers[period].shift(taken_up + missed, self.now)
        if void := self._clock.take_back(step):
            self._void(*void)

    def _void(self, start: int, stop: int) -> None:
        for period, group in self.groups.items():
            group.engine.set_skew(in_ticks(self._clock.skew, period))
        for sensor in self.deployments:
            if not sensor.candidate:
                entry = self.stamp(Voided(lineage=sensor.lineage, start=start, stop=stop))
                self.enact(self.journal.append(entry), self.models(sensor.name))
        self.save(self.deployments)
