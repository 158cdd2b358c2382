"""All the running sensors: ticked on UTC through steps of the clock, and changed between ticks."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from softgauge_edge.arrays import Floats
from softgauge_edge.batch import Batch, Channel
from softgauge_edge.clock import steady, utc_offset
from softgauge_edge.config import Config
from softgauge_edge.engine.core import Binding
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.record.recorder import Tape
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group, bind
from softgauge_edge.service.rates import rates
from softgauge_edge.service.recording import tape_for
from softgauge_edge.service.sampler import Sampler
from softgauge_edge.service.stores import Stores
from softgauge_edge.service.succession import admit, catch_up, value_before_restart
from softgauge_edge.source import SourceSettings
from softgauge_edge.tags import TagTable

log = logging.getLogger(__name__)

STEP_FORWARD, STEP_BACK = 0.25, 2.0
"""Seconds. Smaller changes of the clock are only an early or a late tick."""

Plan = dict[float, tuple[list[Deployment], list[Binding], Tape]]


class Sensors:
    def __init__(self, table: TagTable, config: Config) -> None:
        self.groups: dict[float, Group] = {}
        self.group_of: dict[str, Group] = {}
        self.ticks = self.missed = 0
        self.planned = 0
        """When the latest change began."""
        self._table, self._names = table, dict[tuple[str, str], str]()
        self._samplers: dict[float, Sampler] = {}
        self._offset = utc_offset()
        self.stores = Stores(config, lambda: self.now)

    @property
    def now(self) -> int:
        """UTC, as the clock was set at the last tick."""
        return round(steady() * 1e9) + self._offset

    @property
    def channels(self) -> list[Channel]:
        return [channel for group in self.groups.values() for channel in group.channels]

    @property
    def deployments(self) -> list[Deployment]:
        return [sensor for group in self.groups.values() for sensor in group.sensors.values()]

    @property
    def due(self) -> float:
        """When `tick` next has work, by the steady clock."""
        return (min(sampler.due for sampler in self._samplers.values()) - self._offset) / 1e9

    def running(self, key: tuple[str, str]) -> Deployment | None:
        name = self._names.get(key)
        return self.group_of[name].sensors[name] if name else None

    def plan(self, deployments: Sequence[Deployment], others: Collection[str] = ()) -> Plan:
        """The first step of a change: give every tag a column. `others` are configured, but left out."""
        self._distribute()
        self.planned = self.now
        by_period = defaultdict(list)
        for sensor in self.stores.lineages.assign(deployments, others):
            by_period[sensor.period].append(sensor)
        self._table.columns([mapping for sensor in deployments for mapping in sensor.mappings])
        plan = {
            period: (
                sensors,
                [bind(sensor, self._table) for sensor in sensors],
                tape_for(sensors, self._table),
            )
            for period, sensors in by_period.items()
        }
        for period, sampler in self._samplers.items():
            sampler.adapt(self._table.current(0), self.groups[period].means)
        return plan

    def build(self, plan: Plan) -> dict[float, Group]:
        """The slow step, which may run on another thread. A group that is as it was is kept."""
        groups = {}
        for period, (sensors, bindings, tape) in plan.items():
            running = self.groups.get(period)
            if running and list(running.sensors.values()) == sensors:
                groups[period] = running
                continue
            groups[period] = group = Group(
                sensors, bindings, tape, running.engine.tick if running else tick_of(self.now, period)
            )
            admit(group, [sensor for sensor in sensors if sensor.key not in self._names], self.stores)
        return groups

    def swap(self, groups: dict[float, Group], record_size: int) -> dict[str, float]:
        """The last step. A model that was running takes its state along, under whatever name.

        Returns the step that each change of model would have made in what is published.
        """
        self._distribute()
        current = self._table.current(0)
        names = {sensor.key: name for group in groups.values() for name, sensor in group.sensors.items()}
        for key in self._names.keys() - names.keys():
            self.stores.saved.save(self.group_of[self._names[key]], self._names[key])
        for period, group in groups.items():
            if running := self.groups.get(period):
                self._samplers[period].adapt(current, group.means)
            else:
                self._samplers[period] = Sampler(period, self.now, current, group.means)
            if group is not running:
                tick = running.engine.tick if running else self._samplers[period].tick
                if group.taught and self.groups:
                    catch_up(group, self.stores.recorder.record, tick, len(self._table.rows))
                group.move_to(tick, len(self._table.rows))
                if running:
                    self._take_over(running, group)
        steps = self._succeed(groups.values())
        self._samplers = {period: self._samplers[period] for period in groups}
        self.groups, self._names = groups, names
        self.group_of = {name: group for group in groups.values() for name in group.sensors}
        self.stores.recorder.use([group.tape for group in groups.values()], record_size)
        return steps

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
            sampler = self._samplers[period]
            first = sampler.tick
            if (block := sampler.advance(now, self._offset)) is None:
                continue
            if dark := self._table.dark & group.sources:
                group.cold |= {name for name, sensor in group.sensors.items() if sensor.sources & dark}
            batches = group.run(
                block, None if stale_below is None else period < stale_below, self.stores.recorder
            )
            for batch in batches if group.channels else ():
                publish(batch)
            self.ticks += len(batches)
            if missed := sampler.tick - first - len(batches):
                self.missed += missed
                log.warning("The gateway was held up, and skipped %d ticks of %gs.", missed, period)

    def rates(self, source: str, settings: SourceSettings) -> tuple[dict[int, float], float]:
        """The sampling interval of each of the source's columns in use, and its publishing interval."""
        sampling, publishing = rates(self.deployments, source, settings)
        return dict(zip(self._table.columns(list(sampling)), sampling.values(), strict=True)), publishing

    def _distribute(self) -> None:
        samples = self._table.take()
        for sampler in self._samplers.values():
            sampler.add(samples)

    def _succeed(self, groups: Iterable[Group]) -> dict[str, float]:
        """Each sensor whose model is replaced ramps over from its last value, and stays frozen if it was."""
        published = {sensor.lineage: sensor for sensor in self.deployments if not sensor.candidate}
        steps = {}
        for group, name, sensor in ((each, *item) for each in groups for item in each.sensors.items()):
            if (old := published.get(sensor.lineage)) is None:
                last = value_before_restart(sensor, self.stores)
            elif old.key != sensor.key:
                before = self.group_of[old.name]
                group.engine.correctors[name].freeze(before.engine.correctors[old.name].frozen)
                last = before.value_of(old.name)
            else:
                continue
            if not sensor.candidate and math.isfinite(last):
                ran = self.running(sensor.key)
                own = self.group_of[ran.name].value_of(ran.name) if ran else group.taught.get(name, math.nan)
                group.engine.ramp(name, last, own)
                if math.isfinite(own):
                    steps[name] = own - last
        return steps

    def _take_over(self, running: Group, group: Group) -> None:
        group.newest, group.laps, group.latest = running.newest, running.laps, running.latest
        group.restored_until = max(group.restored_until, running.restored_until)
        was = {name: self._names[s.key] for name, s in group.sensors.items() if s.key in self._names}
        group.engine.take_over([name for name, old in was.items() if name == old], running.engine)
        for name, old in was.items():
            if name != old:
                group.engine.restore(name, running.engine.snapshot(old))
            if running.recent is None and old not in running.cold:
                group.cold.discard(name)

    def _follow_clock(self) -> None:
        """No time passes in a step of the clock, so buffers and corrections move with it."""
        offset = utc_offset()
        step, self._offset = (offset - self._offset) / 1e9, offset
        if -STEP_BACK < step < STEP_FORWARD:
            return
        log.warning(
            "The clock was set %s by %.1f s. Ticks follow it.", "back" if step < 0 else "on", abs(step)
        )
        for period, group in self.groups.items():
            ticks = round(step / period)
            if ticks > 0 and group.engine.tick < group.restored_until:
                # A machine without a battery starts its clock from where it stopped. The step is then the
                # time that it was off, and the buffers that were restored are that much older.
                group.cold = set(group.sensors)
            else:
                group.engine.shift(ticks)
                group.restored_until += ticks
            group.laps += ticks < 0
            group.recent = None
            self._samplers[period].shift(ticks, self.now)
