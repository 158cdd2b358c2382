"""Sensor files joined to the nodes that the configuration gives their tags."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from softgauge_edge.batch import Channel
from softgauge_edge.config import Config, SensorSettings, TagMapping
from softgauge_edge.durations import format_duration
from softgauge_edge.engine.inputs import refill_ticks
from softgauge_edge.engine.readings import source_tags
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.files import file_signature
from softgauge_edge.sensor.file import SensorFile, load_sensor
from softgauge_edge.source import DEFAULT_SOURCE


@dataclass(frozen=True)
class Deployment:
    settings: SensorSettings
    file: SensorFile
    tags: Mapping[str, TagMapping]
    """The tags of `spec.tags` that have a node."""
    reference_tags: Mapping[str, TagMapping]
    """Likewise for `spec.reference_tags`, but without the target if results come from a pair of nodes."""
    unmapped: tuple[str, ...]
    """Tags without which the sensor cannot run."""

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def period(self) -> float:
        return self.file.spec.period

    @property
    def mappings(self) -> list[TagMapping]:
        return [*self.tags.values(), *self.reference_tags.values()]

    @cached_property
    def sources(self) -> frozenset[str]:
        """The names of those that its inputs come from."""
        return frozenset(tag.source for tag in self.tags.values())

    @property
    def channel(self) -> Channel:
        spec = self.file.spec
        horizon = spec.horizon * spec.period
        return Channel(self.name, spec.unit, self.file.id, spec.period, horizon, self.settings.register)

    @property
    def reach(self) -> int:
        """How many ticks it takes to fill the sensor's buffers."""
        spec = self.file.spec
        medians = {each.name: each.median for each in spec.inputs}
        filling = max(refill_ticks(feature, medians[feature.input]) for feature in spec.features)
        return filling + max(probe.settle for each in spec.inputs for probe in each.probes)

    @cached_property
    def identity(self) -> str:
        """The same for as long as the sensor's buffers and correction keep their meaning."""
        tags = [(tag, _named(mapping)) for tag, mapping in sorted(self.tags.items())]
        parts = (self.file.id, self.period, tags)
        return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]

    def reference_warning(self, config: Config) -> str | None:
        """Why a sensor that was trained with a reference would get none."""
        missing = [tag.name for tag in self.file.spec.reference_tags if tag.name not in self.reference_tags]
        if not missing or self.settings.reference or (config.takes_references and not self.reference_tags):
            return None
        return (
            f"Sensor {self.name!r} expects references, and {', '.join(map(repr, missing))} has no node. "
            "Map it under [tags], give the sensor a `reference`, or set references = true in [mqtt]."
        )


def _named(mapping: TagMapping) -> dict[str, object]:
    """Saved states are known by a hash of this, in which the default source has no name."""
    keys = msgspec.structs.asdict(mapping)
    return {key: value for key, value in keys.items() if (key, value) != ("source", DEFAULT_SOURCE)}


def deploy_sensor(
    config: Config, settings: SensorSettings, load: Callable[[Path], SensorFile] = load_sensor
) -> Deployment:
    """Loads and self-tests the file. Tags without a node are listed, not refused."""
    file = load(settings.model)
    spec = file.spec
    if settings.period is not None and settings.period != spec.period:
        if spec.timed:
            raise InputError(
                f"Sensor {settings.name!r} was trained at a period of {format_duration(spec.period)}, and "
                "runs only at that. Remove its `period`, or train it again."
            )
        file = dataclasses.replace(file, spec=msgspec.structs.replace(spec, period=float(settings.period)))
    measured: set[str] = set()
    if settings.reference:
        if not spec.reference:
            raise InputError(
                f"Sensor {settings.name!r} was trained without a reference. Remove its `reference`, "
                "or train it again with --reference-every."
            )
        measured = {tag for probe in spec.reference.input.probes for tag in source_tags(probe)}
    known = [tag.name for tag in (*spec.tags, *spec.reference_tags)]
    for tag in settings.tags:
        if tag not in known and tag != spec.target:
            raise InputError(f"Sensor {settings.name!r} has no tag {tag!r}.{suggest(tag, known)}")
    found = {tag: mapping for tag in known if (mapping := config.mapping(settings, tag))}
    return Deployment(
        settings,
        file,
        {tag.name: found[tag.name] for tag in spec.tags if tag.name in found},
        {t.name: found[t.name] for t in spec.reference_tags if t.name in found and t.name not in measured},
        tuple(tag.name for tag in spec.tags if tag.name not in found),
    )


class SensorFiles:
    """Loads a file once, however many sensors use it, and at a reload only if it has been touched."""

    def __init__(self) -> None:
        self._loaded: dict[object, SensorFile] = {}

    def deploy(self, config: Config, path: Path) -> list[Deployment]:
        """Every sensor of the configuration at `path`, ready to run."""
        if not config.sensors:
            raise InputError(f"{path} has no sensors. Add a [[sensors]] table with a name and a model.")
        loaded: dict[object, SensorFile] = {}

        def load(model: Path) -> SensorFile:
            key = file_signature(model)
            loaded[key] = loaded.get(key) or self._loaded.get(key) or load_sensor(model)
            return loaded[key]

        deployments = [deploy_sensor(config, settings, load) for settings in config.sensors]
        for sensor in deployments:
            if sensor.unmapped:
                hint = suggest(sensor.unmapped[0], set(config.tags) - set(sensor.tags))
                raise InputError(
                    f"{path}: sensor {sensor.name!r} needs a node under [tags] for "
                    f"{', '.join(map(repr, sensor.unmapped))}.{hint} `softgauge-edge browse` proposes them."
                )
        self._loaded = loaded
        return deployments
