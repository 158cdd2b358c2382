"""When the journal goes to the disk ahead of its time, and when checkpoints are taken."""

import math
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from softgauge_edge.journal.checkpoints import Checkpoint
from softgauge_edge.journal.journal import Journal
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.sinks.batch import Batch

REPLAYED, FEWEST_TICKS, MOST_TICKS = 60_000, 300, 3600
"""Ticks that a start after a kill may have to replay: of all the sensors together, and of each."""
LONGEST = 6 * 3600.0
"""Seconds between checkpoints."""
UNRECORDED, SLOW_PERIOD = 60.0, 10.0
"""Seconds between them where no record makes up for the rest, for sensors that learn or are this slow."""
BYTES_PER_SECOND = 2000
"""There, a large state is saved less often, to spare flash storage."""
PER_ROUND, LOOK = 50, 5.0
"""Checkpoints between two ticks, and seconds between rounds while none is due."""
SETTLING = 8
"""Ticks after which a new doubt is saved once more, since its size is known by then."""
PASSING = {
    *("refilling", "held", "unavailable", "unverified", "input_uncertain", "not_running"),
    *("riding_through", "analyser_lost", "aged", "reference_overdue"),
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
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._saved: dict[tuple[str, str], _Taken] = {}
        self._look_at = 0.0
        self._settling: list[tuple[Group, str, int]] = []
        """Each model with a new doubt, and the tick at which to save it again."""
        self._early_writes, self._early_checkpoints = _Allowance(), _Allowance()

    def save(self, group: Group, name: str, light: bool = False) -> None:
        """The ticks that have led to a checkpoint are written with it."""
        sensor, journal = group.sensors[name], self._journal
        journal.recorder.flush()
        role = journal.roles.get(sensor.lineage)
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
        """After a tick. A new doubt is written at once, or a kill would take the evidence for it."""
        if not before or not (latest := group.latest) or before.channels != latest.channels:
            return
        if before.flags == latest.flags and before.reason == latest.reason:
            return
        changed = [
            at for at, (old, new) in enumerate(zip(before.flags, latest.flags, strict=True)) if old != new
        ]
        flagged = [at for at in changed if any(map(_stands, set(latest.flags[at]) - set(before.flags[at])))]
        reasons = enumerate(zip(before.reason, latest.reason, strict=True))
        worse = [at for at, (old, new) in reasons if old != new and _stands(new)]
        saved = [at for at in worse[:PER_ROUND] if self._early_checkpoints.take()]
        if (flagged or worse) and not saved and self._early_writes.take():
            self._journal.recorder.flush()
        for at in saved:
            self.save(group, name := latest.channels[at].name)
            self._settling.append((group, name, group.engine.tick + SETTLING))
        self._journal.write()

    def save_due(self, groups: Collection[Group], record_reach: float) -> None:
        """`record_reach` is how many seconds of ticks the record can be trusted to hold."""
        settling, self._settling = self._settling, []
        for group, name, due in (each for each in settling if each[0] in groups):
            if group.engine.tick < due:
                self._settling.append((group, name, due))
            else:
                self.save(group, name)
        now, left = steady(), PER_ROUND
        if now < self._look_at:
            return
        for group in groups:
            for name, sensor in group.sensors.items():
                tick, taken, size = self._saved.get(sensor.key, _Taken())
                if tick != group.engine.tick and now - taken >= _interval(group, sensor, record_reach, size):
                    filled = (
                        tick is not None and max(tick, group.recorded_since) + sensor.lag <= group.engine.tick
                    )
                    self.save(group, name, light=filled and record_reach > 4 * (now - taken))
                    if not (left := left - 1):
                        return
        self._look_at = now + LOOK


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
