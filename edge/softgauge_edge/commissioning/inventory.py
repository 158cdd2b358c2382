"""A gateway's sensors, tags and certificates as plain data, for the workbench to show."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from softgauge_edge.commissioning import laboratory
from softgauge_edge.config import Config, ReferenceNodes, SensorSettings, TagMapping
from softgauge_edge.disk.files import file_signature
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile, load_sensor
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.sensor.tags import source_tags
from softgauge_edge.sensor.verdict import Verdict

if TYPE_CHECKING:
    from softgauge_edge.journal.entries import Ruling

MOST_RESULTS = 50


class ListedModel(Struct, frozen=True):
    id: str
    target: str
    unit: str
    verdict: Verdict
    needed: tuple[Tag, ...]
    optional: tuple[Tag, ...]
    """The tags without which it runs. A lab result is none of them, since it needs its sampling time."""
    laboratory: bool = False
    """Its references are lab results."""
    references: tuple[str, ...] = ()
    """Those of the `optional` tags by which it is corrected."""

    @staticmethod
    def of(file: SensorFile) -> "ListedModel":
        spec = file.spec
        apart = {tag.name for tag in spec.tags}
        if from_lab := laboratory.takes_lab_results(spec):
            apart.add(spec.target)
        # The target is read for the record and for `check`, even where the sensor has no use for it.
        measured = spec.reference_tags or (Tag(name=spec.target, unit=spec.unit),)
        optional = tuple(tag for tag in (*measured, *spec.witnesses) if tag.name not in apart)
        verdict = Verdict(spec.verdict.outcome, spec.verdict.headline)
        probes = spec.reference.input.probes if spec.reference else ()
        references = tuple(tag for probe in probes for tag in source_tags(probe) if tag not in apart)
        return ListedModel(
            file.id, spec.target, spec.unit, verdict, spec.tags, optional, from_lab, references
        )


class Placed(Struct, frozen=True):
    """A sensor of the configuration."""

    name: str
    register: int | None
    tags: dict[str, TagMapping]
    """Its own table."""
    reference: ReferenceNodes | None
    model: ListedModel | None = None
    candidate: ListedModel | None = None
    problem: str = ""


class Inventory(Struct, frozen=True):
    text: str
    digest: str
    """The configuration, and its SHA-256."""
    stamp: str
    """It changes with the configuration, and with any of its sensor files."""
    sources: list[str]
    tags: dict[str, TagMapping]
    sensors: list[Placed]


class Node(Struct, frozen=True):
    """A server's variable."""

    node: str
    source: str
    about: str


class Offer(Struct, frozen=True):
    """The variables that a tag could be."""

    chosen: Node | None
    candidates: list[Node]


class Proposed(Struct, frozen=True):
    """A mapping, with its tag as each model that is to read it was trained."""

    trainings: tuple[Tag, ...]
    mapping: TagMapping


class Result(Struct, frozen=True):
    """A lab result or a spot check."""

    sampled: int
    value: float
    verdict: str
    user: str


class Certificate(Struct, frozen=True):
    role: str
    """`server` or `client`, or one of the gateway's own: `reading` or `serving`."""
    of: str
    subject: str = ""
    fingerprint: str = ""
    sha1: str = ""
    trusted: bool = False
    pem: str = ""
    problem: str = ""


def inventory(config: Config, text: str, digest: str, unless: str) -> Inventory | None:
    """None if its stamp would be `unless`, which spares loading every sensor."""
    files = [file_signature(path) for one in config.sensors for path in (one.model, one.candidate) if path]
    if (stamp := hashlib.sha256(repr((digest, files)).encode()).hexdigest()) == unless:
        return None
    load = functools.cache(lambda path: ListedModel.of(load_sensor(path)))
    sensors = [_placed(settings, load) for settings in config.sensors]
    return Inventory(text, digest, stamp, list(config.inputs), mappings(config.tags), sensors)


def _placed(settings: SensorSettings, load: Callable[[Path], ListedModel]) -> Placed:
    known = settings.name, settings.register, mappings(settings.tags), settings.reference
    try:
        model, candidate = load(settings.model), load(settings.candidate or settings.model)
    except InputError as error:
        return Placed(*known, problem=str(error))
    return Placed(*known, model, None if candidate.id == model.id else candidate)


def latest_results(standing: Sequence["Ruling"]) -> list[Result]:
    """The newest first. Readings of the target's tag are none."""
    entered = [
        Result(one.sampled, one.value, one.verdict, one.user)
        for one in reversed(standing)
        if one.user is not None and one.verdict not in ("withdrawn", "unknown") and math.isfinite(one.value)
    ]
    return entered[:MOST_RESULTS]


def mappings(table: dict[str, str | TagMapping]) -> dict[str, TagMapping]:
    return {tag: TagMapping(node=entry) if isinstance(entry, str) else entry for tag, entry in table.items()}
