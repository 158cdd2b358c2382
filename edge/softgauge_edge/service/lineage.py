"""Which sensor is which, from one configuration to the next, whether by a reload or a restart.

Saved state and the record know a sensor by its lineage, which is its first name and outlasts a renaming.
"""

import dataclasses
import logging
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from softgauge_edge.errors import InputError
from softgauge_edge.service.deployment import Deployment, quantity, same_quantity
from softgauge_edge.statedir import write_private

log = logging.getLogger(__name__)


class LastRun(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A sensor as it last ran."""

    name: str
    target: str
    unit: str
    model: str
    identity: str
    candidate: str = ""
    candidate_identity: str = ""
    changed: int = 0
    """When its model or its candidate last changed."""
    retired: bool = False


class Lineages:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "lineages.json"
        self.entries: dict[str, LastRun] = {}
        try:
            self.entries = msgspec.json.decode(self._path.read_bytes(), type=dict[str, LastRun])
        except FileNotFoundError:
            pass
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("Cannot use %s (%s). Sensors are known by their present names.", self._path, error)

    def assign(self, deployments: Sequence[Deployment], others: Collection[str] = ()) -> list[Deployment]:
        """The same with their lineages. Refuses a sensor that would publish another quantity under its name.

        `others` names the configuration's sensors that are not among these.
        """
        sensors = {sensor.name: sensor for sensor in deployments if not sensor.candidate}
        active = {entry.name: lineage for lineage, entry in self.entries.items() if not entry.retired}
        left = {
            name: lineage for name, lineage in active.items() if name not in sensors and name not in others
        }
        taken, lineages = set(self.entries), {name: active[name] for name in sensors if name in active}
        for name, sensor in sensors.items():
            if name in lineages:
                self._check(self.entries[lineages[name]], sensor)
                continue
            same = [old for old, lineage in left.items() if self._ran(self.entries[lineage], sensor)]
            back = (
                key
                for key, e in self.entries.items()
                if e.name == name and same_quantity(e, sensor.file.spec)
            )
            fresh = (key for n in count(1) if (key := name if n == 1 else f"{name}/{n}") not in taken)
            lineages[name] = left.pop(same[0]) if len(same) == 1 else next(back, None) or next(fresh)
            taken.add(lineages[name])
        return [dataclasses.replace(each, lineage=lineages[each.settings.name]) for each in deployments]

    def commit(self, deployments: Sequence[Deployment], now: int) -> None:
        """These now run. `write` keeps that."""
        entries = {key: msgspec.structs.replace(entry, retired=True) for key, entry in self.entries.items()}
        candidates = {sensor.lineage: sensor for sensor in deployments if sensor.candidate}
        for sensor in (sensor for sensor in deployments if not sensor.candidate):
            spec, earlier = sensor.file.spec, entries.get(sensor.lineage)
            candidate = candidates.get(sensor.lineage)
            identities = sensor.identity, candidate.identity if candidate else ""
            same = earlier and (earlier.identity, earlier.candidate_identity) == identities
            entries[sensor.lineage] = LastRun(
                name=sensor.name,
                target=spec.target,
                unit=spec.unit or (earlier.unit if earlier else ""),
                model=sensor.file.id,
                identity=sensor.identity,
                candidate=candidate.file.id if candidate else "",
                candidate_identity=identities[1],
                changed=earlier.changed if earlier and same else now,
            )
        self.entries = entries

    def write(self) -> None:
        write_private(self._path, msgspec.json.format(msgspec.json.encode(self.entries)))

    def was_running(self, sensor: Deployment) -> bool:
        """Whether this model ran for this sensor when the gateway last did."""
        entry = self.entries.get(sensor.lineage)
        return entry is not None and not entry.retired and self._ran(entry, sensor)

    @staticmethod
    def _ran(entry: LastRun, sensor: Deployment) -> bool:
        return sensor.identity in (entry.identity, entry.candidate_identity)

    @staticmethod
    def _check(entry: LastRun, sensor: Deployment) -> None:
        if not same_quantity(entry, sensor.file.spec):
            raise InputError(
                f"Sensor {sensor.name!r} has been giving {quantity(entry)}, and "
                f"{sensor.settings.model} gives {quantity(sensor.file.spec)}. If two files were "
                "exchanged, put them back. If this is meant, give the sensor a new name."
            )
