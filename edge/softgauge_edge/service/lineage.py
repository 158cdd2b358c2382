"""Which sensor is which, from one configuration to the next, whether by a reload or a restart.

The journal knows a sensor by its lineage, which is its first name and outlasts a renaming.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Role, Run
from softgauge_edge.service.deployment import Deployment, quantity, same_quantity

Roles = Mapping[str, Role]
"""By lineage."""


class _Likeness(NamedTuple):
    marks: Callable[[Role], Hashable]
    exchange: bool = False
    """It counts only where names have changed hands: in a ring, or in a chain that ends in a new one."""


_LIKENESSES = (
    _Likeness(lambda role: (role.name, role.model.identity, role.wiring)),
    _Likeness(lambda role: (role.model.identity, role.wiring), exchange=True),
    _Likeness(lambda role: (role.name, role.wiring)),
    _Likeness(lambda role: (role.target, role.wiring), exchange=True),
    _Likeness(lambda role: role.name),
    _Likeness(lambda role: (role.model.identity, role.wiring)),
    _Likeness(lambda role: role.model.identity),
    _Likeness(lambda role: role.candidate.identity if role.candidate else role.model.identity),
)
"""From the surest to the least. A sensor is the one that it alone is like."""


def assign(roles: Roles, deployments: Sequence[Deployment], others: Collection[str] = ()) -> list[Deployment]:
    """The same with their lineages. Refuses a sensor that would publish another quantity under its name.

    `others` names the configuration's sensors that are not among these.
    """
    sensors = {sensor.name: sensor for sensor in deployments if not sensor.candidate}
    active = {role.name: lineage for lineage, role in roles.items() if not role.retired}
    for name in [name for name in sensors if name in active]:
        _check(roles[active[name]], sensors[name])
    left = {lineage for name, lineage in active.items() if name in sensors or name not in others}
    lineages: dict[str, str] = {}
    for marks, exchange in _LIKENESSES:
        alike = defaultdict(list)
        for lineage in left:
            alike[marks(roles[lineage])].append(lineage)
        found = {
            name: alike[marks(_role(sensor, None))]
            for name, sensor in sensors.items()
            if name not in lineages
        }
        claims = {name: own[0] for name, own in found.items() if len(own) == 1}
        for name, lineage in (_handed_on(claims, roles, sensors, left) if exchange else claims).items():
            if lineage in left:
                lineages[name] = lineage
                left.remove(lineage)
    for name in [name for name in sensors if name not in lineages]:
        _refuse_twins(sensors[name], [roles[lineage] for lineage in left])
        lineages[name] = _returning_or_new(roles, sensors[name], set(lineages.values()))
    return [dataclasses.replace(each, lineage=lineages[each.settings.name]) for each in deployments]


def as_last_run(roles: Roles, deployments: Sequence[Deployment]) -> bool:
    """Whether each has the name, the model and the nodes that it last ran with."""
    surest = _LIKENESSES[0].marks
    known = {surest(role) for role in roles.values() if not role.retired}
    return all(surest(_role(sensor, None)) in known for sensor in deployments if not sensor.candidate)


def changed_roles(roles: Roles, deployments: Sequence[Deployment], now: int) -> Iterator[tuple[str, Role]]:
    """Of the sensors that are not as they were, now that these run."""
    sensors = {sensor.lineage: sensor for sensor in deployments if not sensor.candidate}
    candidates = {sensor.lineage: sensor for sensor in deployments if sensor.candidate}
    for lineage, role in roles.items():
        if lineage not in sensors and not role.retired:
            yield lineage, replace(role, retired=True)
    for lineage, sensor in sensors.items():
        before = roles.get(lineage)
        role = _role(sensor, candidates.get(lineage), before, now)
        if role != before:
            yield lineage, role


def _handed_on(
    claims: Mapping[str, str], roles: Roles, names: Collection[str], left: Collection[str]
) -> Mapping[str, str]:
    """Those that leave no sensor behind. One that is merely given another's model or nodes stays itself."""
    unclaimed = {roles[lineage].name for lineage in left if lineage not in claims.values()}
    staying = set(names) - claims.keys()
    kept = {
        name: lineage
        for name, lineage in claims.items()
        if name not in unclaimed and roles[lineage].name not in staying
    }
    return claims if kept == claims else _handed_on(kept, roles, names, left)


def _role(sensor: Deployment, candidate: Deployment | None, before: Role | None = None, now: int = 0) -> Role:
    def run_of(model: Deployment) -> Run:
        running = before.runs.get(model.identity) if before else None
        return replace(model.subject.run, since=running.since if running else now)

    spec = sensor.file.spec
    return Role(
        name=sensor.name,
        target=spec.target,
        unit=spec.unit or (before.unit if before else ""),
        model=run_of(sensor),
        candidate=run_of(candidate) if candidate else None,
        wiring=sensor.wiring,
        lab=sensor.origin_of_results(""),
    )


def _returning_or_new(roles: Roles, sensor: Deployment, taken: set[str]) -> str:
    for lineage, role in roles.items():
        returns = role.retired and role.name == sensor.name and same_quantity(role, sensor.file.spec)
        if returns and lineage not in taken:
            return lineage
    names = (sensor.name if number == 1 else f"{sensor.name}/{number}" for number in count(1))
    return next(name for name in names if name not in roles and name not in taken)


def _refuse_twins(sensor: Deployment, gone: Sequence[Role]) -> None:
    twins = sorted(
        role.name for role in gone if (role.model.identity, role.wiring) == (sensor.identity, sensor.wiring)
    )
    if twins:
        raise InputError(
            f"Sensor {sensor.name!r} could be any of {', '.join(map(repr, twins))}, which have the same "
            "model and nodes. Rename them one at a time, so that each keeps its own results."
        )


def _check(role: Role, sensor: Deployment) -> None:
    if role.target and not same_quantity(role, sensor.file.spec):
        raise InputError(
            f"Sensor {sensor.name!r} has been giving {quantity(role)}, and "
            f"{sensor.settings.model} gives {quantity(sensor.file.spec)}. If two files were "
            "exchanged, put them back. If this is meant, give the sensor a new name."
        )
