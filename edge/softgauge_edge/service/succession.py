"""What a new configuration has done to the sensors, as entries of the journal."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Change, Ordered, Ramped, Remapped, Reported, Role
from softgauge_edge.journal.timeline import tick_at
from softgauge_edge.record.published import last_published
from softgauge_edge.service.admission import Given
from softgauge_edge.service.deployment import Deployment, candidate_name
from softgauge_edge.service.group import Group
from softgauge_edge.service.lineage import changed_roles
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.settings.durations import to_ns

RECENT = 120.0
"""Seconds. After a longer stop there is no value to ramp from."""


def commit(sensors: Sensors, before: Mapping[str, Group], user: str, note: str) -> None:
    """After a swap. `before` has the group of each name that was running until then."""
    journal = sensors.journal
    for lineage, role in list(changed_roles(journal.roles, sensors.deployments, sensors.now)):
        old, models, step = (
            journal.roles.get(lineage),
            [] if role.retired else sensors.models(role.name),
            None,
        )
        if models and old and _reads_target_otherwise(models[0], old):
            _start_afresh(sensors, models, user)
        if models and old and not old.retired and old.model.identity != role.model.identity:
            step = _ramp(sensors, models[0], old, before)
        change = Change(lineage=lineage, role=role, before=old, step=step, user=user, note=note)
        journal.append(sensors.stamp(change))
        sensors.save(models)
    for group in sensors.groups.values():
        group.admission = None


def _reads_target_otherwise(sensor: Deployment, old: Role) -> bool:
    """Whether it has given up a node, or a scale, by which its references came."""
    if not sensor.file.spec.reference:
        return False
    run = sensor.subject.run
    given_up = run.remapped_from(old.model) | (old.model.origins.keys() - run.origins.keys())
    return not given_up.isdisjoint(sensor.target_tags) or old.lab not in ("", sensor.origin_of_results(""))


def _start_afresh(sensors: Sensors, models: Sequence[Deployment], user: str) -> None:
    sensor = models[0]
    correction = sensors.group_of[sensor.name].engine.correctors[sensor.name].standing().correction
    remapped = Remapped(
        lineage=sensor.lineage,
        user=user,
        note="The target's node, scale or offset was changed.",
        name=sensor.name,
        model=sensor.file.id,
        step=-correction,
    )
    sensors.enact(sensors.journal.append(sensors.stamp(remapped)), models)


def _ramp(sensors: Sensors, sensor: Deployment, old: Role, before: Mapping[str, Group]) -> float | None:
    """The new model ramps over from the last published value. Returns the step that this hides."""
    group = sensors.group_of[sensor.name]
    last = before[old.name].given(old.name) if old.name in before else _before_restart(sensors, sensor)
    if not last or math.isnan(last.value) or _overruled(sensors, sensor, last.time):
        return None
    if group.admission and sensor.name in group.admission.origins:
        own = group.admission.given(sensor.name)
    else:
        own = before[candidate_name(old.name)].given(candidate_name(old.name))
    step = (
        own.value - last.value if own and abs(own.time - last.time) < to_ns(sensor.period) / 2 else math.nan
    )
    if not before:
        group.engine.skip_to(
            max(tick_at(sensors.now, sensors.journal.timeline.skew, sensor.period), group.engine.tick)
        )
    # A new node or scale may mend a mistake, which the last value still has in it.
    remapped = sensor.subject.run.remapped_from(old.model)
    trusted = last.value + step if last.good and not remapped else math.nan
    ramp = sensors.stamp(
        Ramped(lineage=sensor.lineage, identity=sensor.identity, value=last.value, own=trusted)
    )
    sensors.enact(sensors.journal.append(ramp), [sensor])
    return step if math.isfinite(step) else None


def _overruled(sensors: Sensors, sensor: Deployment, time: int) -> bool:
    """Whether someone has since given an order or a result, after which that value no longer stands."""
    since = sensors.journal.log.after((time + sensors.journal.timeline.skew) // 1000, sensor.lineage)
    return any(isinstance(entry, Ordered | Reported) and entry.user for entry in since)


def _before_restart(sensors: Sensors, sensor: Deployment) -> Given | None:
    with suppress(InputError):
        last = last_published(sensors.journal.record, sensor.lineage)
        if last and 0 <= sensors.now - last.time <= to_ns(max(RECENT, 2 * sensor.period)):
            return Given(last.time, last.value, last.quality == "good")
    return None
