"""References and operators' orders on their way to the engine, and the record of what came of them."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from softgauge_edge.clock import steady
from softgauge_edge.durations import iso
from softgauge_edge.engine.references import VERDICTS, Outcome
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.service.group import Group
from softgauge_edge.service.orders import Order, Reply, Standing
from softgauge_edge.service.saved import SavedStates
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.statedir import append_private

log = logging.getLogger(__name__)

RECORD_BYTES = 5 * 2**20
"""Beyond this the record starts anew, and one old file is kept."""
ANALYSER_INTERVAL = 600.0
"""An online analyser gives a reference on every tick. One of each verdict is recorded in so many seconds."""


class Corrections:
    def __init__(self, sensors: Sensors, saved: SavedStates, state_dir: Path) -> None:
        self._sensors, self._saved = sensors, saved
        self._path = state_dir / "corrections.jsonl"
        self._offered: set[tuple[str, int]] = set()
        self._recorded: dict[tuple[str, str], float] = {}

    def offer(self, name: str, time: int, value: float) -> None:
        group = self._sensors.group_of.get(name)
        if group is None:
            log.warning("Ignored a reference for %r, which is no sensor of this gateway.", name)
            return
        group.engine.correctors[name].offer(time, value)
        self._offered.add((name, time))
        if group.period > 1:
            # It waits in the engine for the next tick.
            self._saved.save(group, name)

    def review(self, show: Callable[[str, int, float, str], None]) -> None:
        """Record what the engines have made of references since the last call."""
        for group in self._sensors.groups.values():
            outcomes, changed = group.engine.outcomes(), set()
            for outcome in outcomes:
                if outcome.verdict == "duplicate":
                    continue
                show(outcome.sensor, outcome.time, outcome.value, outcome.verdict)
                if self._notable(group, outcome):
                    self._record_reference(group, outcome)
                    changed.add(outcome.sensor)
            self._offered.difference_update((outcome.sensor, outcome.time) for outcome in outcomes)
            for name in changed:
                self._saved.save(group, name)

    def carry_out(self, order: Order) -> Reply:
        groups = self._sensors.group_of
        known = [name for name, group in groups.items() if group.engine.correctors[name].in_use]
        for name in order.sensors:
            if name not in groups:
                return Reply(refusal=f"There is no sensor {name!r}.{suggest(name, groups)}")
        names = order.sensors or known
        for name in names if order.action != "show" else ():
            corrector = groups[name].engine.correctors[name]
            before = corrector.standing().correction
            if order.action in ("freeze", "unfreeze"):
                corrector.freeze(order.action == "freeze")
            else:
                corrector.reset() if order.action == "reset" else corrector.accept()
            log.info(
                "Sensor %r: %s ordered %s at a correction of %+.4g.", name, order.user, order.action, before
            )
            self._record(name, order.action, user=order.user, correction=before)
            self._saved.save(groups[name], name)
        return Reply(tuple(self._standing(groups[name], name) for name in names))

    def _standing(self, group: Group, name: str) -> Standing:
        standing = group.engine.correctors[name].standing()
        return Standing(
            sensor=name,
            unit=group.sensors[name].file.spec.unit,
            correction=standing.correction,
            limit=standing.limit,
            frozen=standing.frozen,
            alarm=standing.alarm,
            applied=standing.applied,
            last_time=None if standing.last_time is None else iso(standing.last_time),
            last_value=standing.last_value,
        )

    def _notable(self, group: Group, outcome: Outcome) -> bool:
        reference = group.sensors[outcome.sensor].file.spec.reference
        frequent = reference is not None and reference.every * group.period < ANALYSER_INTERVAL
        if not frequent or (outcome.sensor, outcome.time) in self._offered:
            return True
        key = outcome.sensor, outcome.verdict
        if steady() - self._recorded.get(key, -math.inf) < ANALYSER_INTERVAL:
            return False
        self._recorded[key] = steady()
        return True

    def _record_reference(self, group: Group, outcome: Outcome) -> None:
        name, sampled, value, verdict, estimate, *_ = outcome
        correction = group.engine.correctors[name].standing().correction
        log.log(
            logging.INFO if verdict in ("applied", "amended") else logging.WARNING,
            "Sensor %r: reference %.6g of %s: %s. The correction is %+.4g.",
            *(name, value, iso(sampled), VERDICTS[verdict], correction),
        )
        self._record(name, verdict, sampled=iso(sampled), value=value, model=estimate, correction=correction)

    def _record(self, sensor: str, event: str, **facts: object) -> None:
        line = msgspec.json.encode(
            {"time": iso(self._sensors.now), "sensor": sensor, "event": event, **facts}
        )
        self._saved.later(self._append, line + b"\n")

    def _append(self, line: bytes) -> None:
        with suppress(OSError, InputError):  # Saving the sensor's state reports a full disk.
            if append_private(self._path, line) > RECORD_BYTES:
                self._path.replace(self._path.with_suffix(".old.jsonl"))
