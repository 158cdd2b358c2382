"""Whether a node gives what a sensor was trained on: a number, in the same unit, in the same range."""

import math
from collections.abc import Sequence

from softgauge_edge.commissioning.observation import MISSING, NO_ACCESS, NO_SUCH_NODE, Observation
from softgauge_edge.commissioning.units import conversion
from softgauge_edge.config import ReferenceNodes, TagMapping
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.service.lab import sample_time
from softgauge_edge.settings.durations import moment
from softgauge_edge.sources.opcua.values import as_reading
from softgauge_edge.sources.source import DEFAULT_SOURCE
from softgauge_edge.terminal.findings import Finding, Level

Concern = tuple[Level, str]


def scaled(mapping: TagMapping, seen: Observation) -> float:
    return seen.value * mapping.scale + mapping.offset


def check_tag(trainings: Sequence[Tag], mapping: TagMapping, seen: Observation) -> Finding:
    """`trainings` is how each sensor that reads the tag knew it. The gravest finding is given."""
    return max((_check(tag, mapping, seen) for tag in trainings), key=lambda finding: finding.level)


def check_lab_nodes(sensor: str, nodes: ReferenceNodes, result: Observation, time: Observation) -> Finding:
    subject = f"lab result for {sensor}"
    for node, seen in ((nodes.node, result), (nodes.time_node, time)):
        if seen.status in MISSING:
            return Finding(Level.FAIL, subject, _unusable(node, seen))
    if not isinstance(result.content, int | float | None):
        return Finding(Level.FAIL, subject, _unusable(nodes.node, result))
    if math.isnan(result.value):
        return Finding(Level.WARN, subject, f"No result is entered ({result}). Check again once one is.")
    try:
        sampled = moment(sample_time(as_reading(time.answer), nodes.time_node))
    except ValueError as error:
        return Finding(Level.FAIL, subject, f"{error}. Check time_node, and what was entered there.")
    return Finding(Level.OK, subject, f"{scaled(nodes, result):.6g}, sampled {sampled:%Y-%m-%d %H:%M} UTC.")


def _check(tag: Tag, mapping: TagMapping, seen: Observation) -> Finding:
    subject, value = f"tag {tag.name}", scaled(mapping, seen)
    if math.isnan(value):
        return Finding(Level.FAIL, subject, _unusable(mapping.node, seen))
    facts = str(seen)
    if (mapping.scale, mapping.offset) != (1, 0):
        facts += f", scaled to {value:.6g}"
    concerns = _unit_concerns(tag, mapping, seen)
    if tag.low is not None and tag.high is not None:
        facts += f"; trained on {tag.low:.6g} to {tag.high:.6g} {tag.unit}".rstrip()
        if not concerns and not tag.low <= value <= tag.high:
            remedy = f"Check that {mapping.node} is the right node, its scale, and that the unit is running."
            concerns.append((Level.WARN, f"It is outside that range. {remedy}"))
    if seen.doubtful:
        concerns.append((Level.WARN, "Estimates are uncertain while it is. Check the instrument."))
    level = max((level for level, _ in concerns), default=Level.OK)
    return Finding(level, subject, " ".join([f"{facts}.", *(text for _, text in concerns)]))


def _unusable(node: str, seen: Observation) -> str:
    if seen.status in NO_SUCH_NODE:
        return f"The server has no variable {node}. Find the right one with `softgauge-edge browse`."
    if seen.status in NO_ACCESS:
        return f"{node} may not be read ({seen.status}). Give the gateway's user read access on the server."
    if not isinstance(seen.content, int | float | None):
        return f"{node} is not a number ({seen}). Map a numeric or Boolean variable."
    return f"{node} has no usable value ({seen}). Check the instrument and its link to the server."


def _unit_concerns(tag: Tag, mapping: TagMapping, seen: Observation) -> list[Concern]:
    if not tag.unit or not seen.unit:
        return []
    needed, given = conversion(seen.unit, tag.unit), (mapping.scale, mapping.offset)
    # A scale between like units is for raw counts, and one between unknown units is the engineer's word.
    if needed == (1, 0) or (needed is None and given != (1, 0)):
        return []
    differs = f"The server gives {seen.unit} and training had {tag.unit}."
    if needed is None:
        return [(Level.WARN, f"{differs} Unless these are the same, check the node, or give it a scale.")]
    if all(math.isclose(*pair, rel_tol=1e-3) for pair in zip(needed, given, strict=True)):
        return []
    keys = f"scale = {needed[0]:.7g}" + (f", offset = {needed[1]:.7g}" if needed[1] else "")
    level = Level.FAIL if given == (1, 0) else Level.WARN
    source = "" if mapping.source == DEFAULT_SOURCE else f'source = "{mapping.source}", '
    return [(level, f'{differs} Map it as {{ {source}node = "{mapping.node}", {keys} }}.')]
