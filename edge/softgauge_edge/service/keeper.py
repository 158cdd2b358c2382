"""When the journal goes to the disk ahead of its time, and when checkpoints are taken."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from softgauge_edge.journal.checkpoints import Checkpoint
from softgauge_edge.journal.journal import Journal
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.sinks.batch import Batch

REPLAYED, FEWEST_TICKS, MOST_TICKS = 90_000, 300, 3600
"""Ticks that a start after a kill may have to replay: of all the sensors together, and of each."""
LONGEST = 6 * 3600.0
"""Seconds between checkpoints."""
UNRECORDED, SLOW_PERIOD = 60.0, 10.0
"""Seconds between them where no record makes up for the rest, for sensors that learn or are this slow."""
BYTES_PER_SECOND = 2000
"""There, a large state is saved less often, to spare flash storage."""
PER_ROUND, LOOK = 50, 5.0
"""Checkpoints between two ticks, and seconds between rounds while none is due.

So many sensors have their turn together. The turns are spread over the interval, so that a kill finds only
some of them at its end."""
SETTLING = 8
"""Ticks after which a new doubt is written once more, since its size is known by then."""
PASSING = {
    *("refilling", "held", "unavailable", "unverified", "input_uncertain", "not_running"),
    *("riding_through", "analyser_lost", "aged", "reference_overdue", "imprecise", "extrapolating"),
}
"""Codes that a sensor finds again by itself after a restart."""


class _Taken(NamedTuple):
    """A model's last checkpoint."""

    tick: int | None = None
    time: float = -math.inf
    size: int = 0


class _Allowance:
    """A token bucket, so that a flickering fault cannot wear the disk out."""

    BURST, SECONDS_EACH = 50, 300.0

    def __init__(self) -> None:
        self._full_at = 0.0

    def take(self) -> bool:
        now = steady()
        if self._full_at - now > self.BURST * self.SECONDS_EACH:
            return False
        self._full_at = max(self._full_at, now) + self.SECONDS_EACH
        return True


class Keeper:
    def __init__(self, journal: Journal, reach: Callable[[], float]) -> None:
        """`reach` gives how many seconds of ticks the record can be trusted to hold."""
        self._journal, self._reach = journal, reach
        self._saved: dict[tuple[str, str], _Taken] = {}
        self._look_at = 0.0
        self._settling: list[tuple[Group, str, int]] = []
        """Each model with a new doubt, and the tick at which to save it again."""
        self._for_reasons, self._for_flags = _Allowance(), _Allowance()

    def save(self, group: Group, name: str, light: bool = False) -> None:
        """The ticks that have led to a checkpoint are written with it. It is `light` only if they can be."""
        sensor, journal = group.sensors[name], self._journal
        journal.recorder.flush()
        role, light = journal.roles.get(sensor.lineage), light and self._can_refill(group, sensor)
        state = group.engine.snapshot(name, delay_lines=not light)
        if role and sensor.identity in role.runs:
            checkpoint = Checkpoint(
                lineage=sensor.lineage,
                identity=sensor.identity,
                role=role,
                skew=journal.timeline.skew,
                entry=journal.log.last_id,
                state=state,
                light=light,
            )
            journal.checkpoints.add(checkpoint)
        self._saved[sensor.key] = _Taken(state.tick, steady(), len(msgspec.msgpack.encode(state)))

    def watch(self, group: Group, before: Batch | None) -> None:
        """After a tick. A new doubt is written at once, or a power cut would take the evidence for it."""
        if not before or not (latest := group.latest) or before.channels != latest.channels:
            return
        if before.flags == latest.flags and before.reason == latest.reason:
            return
        worse, flagged = [], []
        for at, channel in enumerate(latest.channels):
            flags = latest.flags[at]
            if latest.reason[at] != before.reason[at] and _stands(latest.reason[at]):
                worse.append(channel.name)
            elif flags != before.flags[at] and any(map(_stands, set(flags) - set(before.flags[at]))):
                flagged.append(channel.name)
        for names, allowance in (worse, self._for_reasons), (flagged, self._for_flags):
            # One batch of the record serves all the sensors.
            for name in names[: 1 if self._reach() else PER_ROUND]:
                if allowance.take():
                    self._secure(group, name)
                    self._settling.append((group, name, group.engine.tick + SETTLING))
        self._journal.write()

    def save_due(self, groups: Collection[Group]) -> None:
        settling, self._settling = self._settling, []
        for group, name, due in (each for each in settling if each[0] in groups):
            if group.engine.tick < due:
                self._settling.append((group, name, due))
            else:
                self._secure(group, name)
        if steady() < self._look_at:
            return
        overdue = list(islice(self._overdue(groups), PER_ROUND))
        for group, name in overdue:
            self.save(group, name, light=True)
        if len(overdue) < PER_ROUND:
            self._look_at = steady() + LOOK

    def _secure(self, group: Group, name: str) -> None:
        if self._reach():
            self._journal.recorder.flush()
        else:
            self.save(group, name)

    def _overdue(self, groups: Collection[Group]) -> Iterator[tuple[Group, str]]:
        now, reach = steady(), self._reach()
        for group in groups:
            turns = math.ceil(len(group.sensors) / PER_ROUND)
            for place, (name, sensor) in enumerate(group.sensors.items()):
                last = self._saved.get(sensor.key, _Taken())
                interval = _interval(group, sensor, reach, last.size)
                since_turn = (now + interval * (place // PER_ROUND) / turns) % interval
                if last.tick != group.engine.tick and last.time < now - since_turn:
                    yield group, name

    def _can_refill(self, group: Group, sensor: Deployment) -> bool:
        """Whether the record has the ticks to fill its delay lines, and a checkpoint to begin them from."""
        last = self._saved.get(sensor.key, _Taken())
        if last.tick is None or last.tick == group.engine.tick:
            return False
        if self._reach() <= 4 * (steady() - last.time + sensor.lag * group.period):
            return False
        return group.recorded_since <= max(last.tick, group.engine.tick - sensor.lag)


def usual_ticks(sensor: Deployment, among: int) -> int:
    """Between its checkpoints. They are far enough apart for the ticks between them to fill its lags."""
    # A just-in-time model is slow to run.
    ticks = FEWEST_TICKS if sensor.file.spec.library else min(REPLAYED // among, MOST_TICKS)
    return max(ticks, FEWEST_TICKS, round(1.1 * sensor.lag))


def _stands(flag: str) -> bool:
    return bool(flag) and flag.partition(":")[0] not in PASSING


def _interval(group: Group, sensor: Deployment, record_reach: float, size: int) -> float:
    usual = min(usual_ticks(sensor, len(group.sensors)) * group.period, LONGEST)
    if record_reach > 2 * usual:
        return usual
    if record_reach or group.period >= SLOW_PERIOD or group.engine.correctors[sensor.name].in_use:
        return max(record_reach / 2, UNRECORDED, size / BYTES_PER_SECOND)
    return usual
