"""Everything that `check` tries, in order. One failure hides only what depends on it."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from softgauge_edge.adapters import check_sink
from softgauge_edge.commissioning import host_checks, laboratory
from softgauge_edge.commissioning.source_checks import Seen, check_certificates, visit_sources
from softgauge_edge.commissioning.tag_checks import check_lab_nodes, check_tag, scaled
from softgauge_edge.commissioning.trial import TrialRun, check_estimates
from softgauge_edge.commissioning.twins import check_twins, shared_nodes
from softgauge_edge.config import Config, TagMapping
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.migration import last_roles
from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.sensor.vouching import cost_of_absence
from softgauge_edge.service.deployment import Deployment, deploy_sensor
from softgauge_edge.service.lineage import assign
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.terminal.findings import Finding, Level


def checklist(config: Config) -> Iterator[Finding]:
    if config.sensors:
        outputs = ", ".join(config.outputs)
        yield Finding(Level.OK, "configuration", f"Sensors: {len(config.sensors)}, outputs: {outputs}.")
    else:
        yield Finding(Level.FAIL, "configuration", "No sensors. Add [[sensors]] with a name and a model.")
    yield host_checks.check_state_folder(config)
    yield host_checks.check_status_port(config.status)
    sensors, load = [], functools.cache(load_sensor)
    roles, names = last_roles(config.state_dir), {settings.name for settings in config.sensors}
    for settings in config.sensors:
        try:
            for sensor in assign(roles, deploy_sensor(config, settings, load), others=names):
                sensors.append(sensor)
                yield _check_sensor(config, sensor)
                yield from _check_witnesses(sensor)
        except InputError as error:
            yield Finding(Level.FAIL, f"sensor {settings.name}", str(error))
    yield from check_twins(sensors)
    yield from shared_nodes({sensor.name: sensor.nodes for sensor in sensors})
    for name, source in config.inputs.items():
        yield from check_certificates(source.servers(name), config.state_dir)
    for output in config.outputs.values():
        yield from check_sink(output, config.state_dir, [s.channel for s in sensors if not s.candidate])
    findings, seen = asyncio.run(visit_sources(config, sensors, _nodes(config, sensors)))
    yield from findings
    yield from _check_tags(config, sensors, seen)
    trials = []
    for sensor in sensors:
        if (lab := sensor.settings.reference) and lab.source in seen and not sensor.candidate:
            yield check_lab_nodes(
                sensor.name, lab, seen[lab.source][lab.node], seen[lab.source][lab.time_node]
            )
        if not sensor.unmapped and sensor.sources <= seen.keys():
            live = {
                tag.name: (scaled(mapping, shown := seen[mapping.source][mapping.node]), shown.doubtful)
                for tag, mapping in _mapped_tags(config, sensor)
                if mapping.source in seen
            }
            trials.append(TrialRun(sensor.name, sensor.file, live))
    yield from check_estimates(trials)


def _check_sensor(config: Config, sensor: Deployment) -> Finding:
    subject = f"sensor {sensor.name}"
    text = f"{sensor.path.name} ({sensor.file.id}) passed its self-test"
    if sensor.unmapped:
        hint = suggest(sensor.unmapped[0], set(config.tags) - set(sensor.tags))
        missing = f"but [tags] lacks {', '.join(map(repr, sensor.unmapped))}.{hint}"
        return Finding(Level.FAIL, subject, f"{text}, {missing} `softgauge-edge browse` proposes nodes.")
    text += f": {sensor.file.spec.target} every {format_duration(sensor.period)}."
    spec, warning = sensor.file.spec, sensor.reference_warning(config)
    if laboratory.takes_lab_results(spec) and spec.target in sensor.reference_tags:
        warning = f"Under [tags], a lab result counts as sampled when it arrives. {laboratory.ADVICE}"
    return Finding(Level.WARN, subject, f"{text} {warning}") if warning else Finding(Level.OK, subject, text)


def _check_witnesses(sensor: Deployment) -> Iterator[Finding]:
    spec = sensor.file.spec
    if absent := [tag.name for tag in spec.witnesses if tag.name not in sensor.tags]:
        cost = cost_of_absence(spec, absent) or "It is harder to tell a faulty input from a faulty witness."
        text = (
            f"It runs without {', '.join(map(repr, absent))}. {cost} `softgauge-edge browse` proposes nodes."
        )
        yield Finding(Level.WARN, f"witnesses of {sensor.name}", text)


def _mapped_tags(config: Config, sensor: Deployment) -> list[tuple[Tag, TagMapping]]:
    """With the target's analyser where one is mapped, even if the sensor itself does not read it."""
    spec = sensor.file.spec
    tags = {tag: Tag(name=tag) for tag in config.record.tags}
    known = (Tag(name=spec.target, unit=spec.unit), *spec.witnesses, *spec.reference_tags, *spec.tags)
    tags |= {tag.name: tag for tag in known}
    return [(tag, mapping) for tag in tags.values() if (mapping := config.mapping(sensor.settings, tag.name))]


def _nodes(config: Config, sensors: Sequence[Deployment]) -> dict[str, list[str]]:
    """By source."""
    nodes = defaultdict(list)
    for sensor in sensors:
        for _, mapping in _mapped_tags(config, sensor):
            nodes[mapping.source].append(mapping.node)
        if lab := sensor.settings.reference:
            nodes[lab.source] += [lab.node, lab.time_node]
    return nodes


def _check_tags(config: Config, sensors: Sequence[Deployment], seen: Seen) -> Iterator[Finding]:
    """A line for each tag and node, however many sensors share them."""
    trainings: dict[tuple[str, TagMapping], list[Tag]] = defaultdict(list)
    for sensor in sensors:
        for tag, mapping in _mapped_tags(config, sensor):
            trainings[tag.name, mapping].append(tag)
    for (_, mapping), tags in trainings.items():
        if mapping.source in seen:
            yield check_tag(tags, mapping, seen[mapping.source][mapping.node])
