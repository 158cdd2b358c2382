"""Sensor files joined to the nodes that the configuration gives their tags."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import msgspec

from softgauge_edge.config import Config, SensorSettings, TagMapping
from softgauge_edge.disk.files import file_signature
from softgauge_edge.engine.channels import refill_ticks
from softgauge_edge.engine.settling import longest_lag
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.journal.entries import Ruling, Run
from softgauge_edge.journal.models import keep_model
from softgauge_edge.journal.rebuild import Subject
from softgauge_edge.record.tables import Series
from softgauge_edge.sensor.file import SensorFile, load_sensor
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.tags import source_tags
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.sources.source import DEFAULT_SOURCE


def candidate_name(name: str) -> str:
    """No sensor can have it, since a name holds no slash."""
    return f"{name}/candidate"


@dataclass(frozen=True)
class Deployment:
    settings: SensorSettings
    file: SensorFile
    tags: Mapping[str, TagMapping]
    """The tags of `spec.tags` and `spec.witnesses` that have a node."""
    reference_tags: Mapping[str, TagMapping]
    """Likewise for `spec.reference_tags`, but without the target if results come from a pair of nodes."""
    unmapped: tuple[str, ...]
    """Tags without which the sensor cannot run."""
    kept: Mapping[str, TagMapping] = dataclasses.field(default_factory=dict)
    """Further tags, which are only recorded."""
    recorded: bool = False
    candidate: bool = False
    lineage: str = ""
    """Set by `lineage.assign`."""

    @property
    def name(self) -> str:
        return candidate_name(self.settings.name) if self.candidate else self.settings.name

    @property
    def path(self) -> Path:
        return (self.candidate and self.settings.candidate) or self.settings.model

    @property
    def key(self) -> tuple[str, str]:
        """What its saved state belongs to."""
        return self.lineage, self.identity

    @cached_property
    def frequent(self) -> bool:
        return schedule_of(self.file.spec).frequent

    @cached_property
    def lag(self) -> int:
        return longest_lag(self.file.spec)

    @cached_property
    def subject(self) -> Subject:
        inputs, references = (
            {tag: self.series[tag] for tag in tags} for tags in (self.tags, self.reference_tags)
        )
        origins = {tag: series.origin for tag, series in (inputs | references).items()}
        run = Run(self.file.id, self.identity, origins)
        return Subject(self.name, self.lineage, run, self.file, inputs, references, self.recorded)

    @cached_property
    def wiring(self) -> str:
        """The same for as long as it reads the same nodes, for its inputs and for its references."""
        return _digest((sorted(self.subject.run.origins.values()), self.settings.reference))

    @cached_property
    def target_tags(self) -> frozenset[str]:
        spec = self.file.spec
        probes = spec.reference.input.probes if spec.reference else ()
        return frozenset({spec.target, *(tag for probe in probes for tag in source_tags(probe))})

    @property
    def measured(self) -> frozenset[str]:
        """The target's tags that are no input."""
        return self.target_tags.difference(self.tags)

    @cached_property
    def nodes(self) -> dict[str, TagMapping]:
        return {**self.tags, **self.reference_tags, **self.kept}

    @cached_property
    def series(self) -> dict[str, Series]:
        """Each tag in the record. A sensor that averages does so with all but its conditions' tags."""
        spec, averaged = self.file.spec, set()
        if spec.aggregate == "mean":
            read = (tag for input in spec.inputs for probe in input.probes for tag in source_tags(probe))
            averaged = {*read, *self.measured, *self.kept, *(tag.name for tag in spec.witnesses)}
        return {
            tag: Series(f"{node.source} {node.node} {node.scale!r} {node.offset!r}", tag in averaged)
            for tag, node in self.nodes.items()
        }

    @property
    def period(self) -> float:
        return self.file.spec.period

    @property
    def mappings(self) -> list[TagMapping]:
        return list(self.nodes.values())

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
        return _digest((self.file.id, self.period, tags))

    @cached_property
    def mapping(self) -> str:
        """The same for as long as its errors keep their meaning."""
        return _digest((self.identity, self.origin_of_results(None), self.origin_of_results("")))

    def origin_of_results(self, user: str | None) -> str:
        """Of those with this `Ruling.user`. It is empty where no node gives them."""
        if user is None:
            return self._origin_of_readings
        return _digest(self.settings.reference) if self.settings.reference and not user else ""

    @cached_property
    def _origin_of_readings(self) -> str:
        return _digest(sorted(self.reference_tags.items())) if self.reference_tags else ""

    def remapped(self, result: Ruling) -> bool:
        """Whether it came from a node, or by a scale, that the sensor has since given up."""
        return result.origin not in ("", self.origin_of_results(result.user))

    def reference_warning(self, config: Config) -> str | None:
        """Why a sensor that was trained with a reference would get none."""
        missing = [tag.name for tag in self.file.spec.reference_tags if tag.name not in self.reference_tags]
        if not missing or self.settings.reference or (config.takes_references and not self.reference_tags):
            return None
        return (
            f"Sensor {self.name!r} expects references, and {', '.join(map(repr, missing))} has no node. "
            "Map it under [tags], give the sensor a `reference`, or set references = true in [mqtt], unless "
            "results are entered by hand."
        )


def _digest(parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def _named(mapping: TagMapping) -> dict[str, object]:
    """Saved states are known by a hash of this, in which the default source has no name."""
    keys = msgspec.structs.asdict(mapping)
    return {key: value for key, value in keys.items() if (key, value) != ("source", DEFAULT_SOURCE)}


def deploy_sensor(
    config: Config, settings: SensorSettings, load: Callable[[Path], SensorFile] = load_sensor
) -> list[Deployment]:
    """Loads and self-tests its model, and any candidate. Tags without a node are listed, not refused."""
    sensor = deploy_file(config, settings, load(settings.model))
    spec, candidates = sensor.file.spec, []
    if settings.reference and not spec.reference:
        raise InputError(
            f"Sensor {settings.name!r} was trained without a reference. Remove its `reference`, "
            "or train it again with --reference-every."
        )
    # Once it has been promoted, the line that made it a candidate may stay.
    if settings.candidate and (file := load(settings.candidate)).id != sensor.file.id:
        if not same_quantity(spec, file.spec):
            raise InputError(
                f"Sensor {settings.name!r} gives {quantity(spec)}, and its candidate {settings.candidate} "
                f"gives {quantity(file.spec)}. Make that a sensor of its own."
            )
        candidates = [dataclasses.replace(deploy_file(config, settings, file), candidate=True)]
    specs = [spec, *(candidate.file.spec for candidate in candidates)]
    known = [tag.name for each in specs for tag in (*each.tags, *each.witnesses, *each.reference_tags)]
    known += [*config.record.tags, spec.target]
    # The table may hold the tags of the model before, to go back to. A mistyped one, though, would leave the
    # tag that was meant to [tags], and so perhaps to another unit.
    shared = [tag for tag in known if tag not in settings.tags]
    spare = [tag for tag in settings.tags if tag not in known]
    for tag in spare:
        if hint := suggest(tag, shared):
            raise InputError(
                f"Sensor {settings.name!r} has no tag {tag!r}.{hint} If not, give that a node of its own too."
            )
    known += spare
    unread = [t for t in known if t not in sensor.nodes and not (settings.reference and t in sensor.measured)]
    kept = {tag: node for tag in unread if sensor.recorded and (node := config.mapping(settings, tag))}
    return [dataclasses.replace(sensor, kept=kept), *candidates]


class Measuring(Protocol):
    @property
    def target(self) -> str: ...

    @property
    def unit(self) -> str: ...


def same_quantity(one: Measuring, other: Measuring) -> bool:
    """A file that states no unit, as one trained on bare columns, contradicts none."""
    return one.target == other.target and (one.unit == other.unit or not one.unit or not other.unit)


def quantity(of: Measuring) -> str:
    return f"{of.target!r} in {of.unit}" if of.unit else repr(of.target)


def at_period(file: SensorFile, period: float) -> SensorFile:
    return dataclasses.replace(file, spec=msgspec.structs.replace(file.spec, period=period))


def deploy_file(config: Config, settings: SensorSettings, file: SensorFile) -> Deployment:
    spec = file.spec
    if settings.period is not None and settings.period != spec.period:
        if spec.timed:
            raise InputError(
                f"Sensor {settings.name!r} was trained at a period of {format_duration(spec.period)}, and "
                "runs only at that. Remove its `period`, or train it again."
            )
        file = at_period(file, float(settings.period))
    measured: set[str] = set()
    if settings.reference and spec.reference:
        measured = {tag for probe in spec.reference.input.probes for tag in source_tags(probe)}
    known = [tag.name for tag in (*spec.tags, *spec.witnesses, *spec.reference_tags)]
    found = {tag: mapping for tag in known if (mapping := config.mapping(settings, tag))}
    return Deployment(
        settings,
        file,
        {tag.name: found[tag.name] for tag in (*spec.tags, *spec.witnesses) if tag.name in found},
        {t.name: found[t.name] for t in spec.reference_tags if t.name in found and t.name not in measured},
        tuple(tag.name for tag in spec.tags if tag.name not in found),
        recorded=config.record.size > 0,
    )


def _lean(file: SensorFile) -> SensorFile:
    """Without the parts that only loading and the trainer read, which are most of a description's memory."""
    spec = msgspec.structs.replace(file.spec, self_test=None, landmarks=(), landmark_rows=(), gains={})
    return dataclasses.replace(file, spec=spec)


class SensorFiles:
    """Loads a file once, however many sensors use it, and at a reload only if it has been touched."""

    def __init__(self) -> None:
        self._loaded: dict[object, SensorFile] = {}
        self._kept: set[str] = set()

    def deploy(self, config: Config, path: Path, only: Collection[str] = ()) -> list[Deployment]:
        """Every sensor of the configuration at `path`, or `only` these, ready to run. Then the candidates."""
        if not config.sensors:
            raise InputError(f"{path} has no sensors. Add a [[sensors]] table with a name and a model.")
        loaded: dict[object, SensorFile] = {}

        def load(model: Path) -> SensorFile:
            key = file_signature(model)
            loaded[key] = loaded.get(key) or self._loaded.get(key) or _lean(load_sensor(model))
            return loaded[key]

        wanted = [settings for settings in config.sensors if not only or settings.name in only]
        deployments = [each for settings in wanted for each in deploy_sensor(config, settings, load)]
        deployments.sort(key=lambda sensor: sensor.candidate)
        for sensor in deployments:
            if sensor.unmapped:
                hint = suggest(sensor.unmapped[0], set(config.tags) - set(sensor.tags))
                raise InputError(
                    f"{path}: sensor {sensor.name!r} needs a node under [tags] for "
                    f"{', '.join(map(repr, sensor.unmapped))}.{hint} `softgauge-edge browse` proposes them."
                )
        self._loaded = loaded
        return deployments

    def keep(self, deployments: Sequence[Deployment], state_dir: Path) -> None:
        """Copies the files that are new into the state folder."""
        for sensor in deployments:
            if sensor.file.id not in self._kept and keep_model(state_dir, sensor.file.id, sensor.path):
                self._kept.add(sensor.file.id)
