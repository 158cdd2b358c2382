"""Sensors of one quantity on several units or sides. They know their tags by the same names, so one
`[tags]` table would have them all show one unit's value, as `good`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from softgauge_edge.config import TagMapping
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.terminal.findings import Finding, Level

_REMEDY = "Give each a `tags` table of its own, which `softgauge-edge browse` proposes."


def twins(sensors: Sequence[Deployment]) -> list[list[Deployment]]:
    """The groups that share a target's name. Different models of the same data are of one unit."""
    by_target = defaultdict(list)
    for sensor in sensors:
        if not sensor.candidate:
            by_target[sensor.file.spec.target].append(sensor)
    return [group for group in by_target.values() if not _of_one_unit(group)]


def check_twins(sensors: Sequence[Deployment]) -> Iterator[Finding]:
    """A line for each sensor that reads what an earlier one of its group reads."""
    for group in twins(sensors):
        for place, sensor in enumerate(group):
            overlaps = (_overlap(sensor, earlier) for earlier in group[:place])
            if finding := next(filter(None, overlaps), None):
                yield finding


def shared_nodes(sensors: Mapping[str, Mapping[str, TagMapping]], only: str = "") -> Iterator[Finding]:
    """A line for each node that stands for tags of different names. `only` keeps those of one sensor."""
    readers: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for sensor, tags in sensors.items():
        for tag, mapping in tags.items():
            readers[mapping.source, mapping.node][tag].append(sensor)
    for (_, node), names in readers.items():
        if len(names) > 1 and (not only or any(only in own for own in names.values())):
            uses = " and as ".join(f"{tag} by {own[0]}" for tag, own in names.items())
            text = f"{node} is read as {uses}. Unless those are one instrument, map each its own."
            yield Finding(Level.WARN, "mapping", text)


def _of_one_unit(group: Sequence[Deployment]) -> bool:
    """Each has a recipe of its own, on the same files. One recipe that gave two models had two histories."""
    histories = {repr(sensor.file.spec.recipe.get("data")) for sensor in group}
    return len(histories) == 1 and len({repr(sensor.file.spec.asked) for sensor in group}) == len(group)


def _overlap(sensor: Deployment, other: Deployment) -> Finding | None:
    if _of_one_unit([sensor, other]):
        return None
    subject, target = f"mapping of {sensor.name}", sensor.file.spec.target
    inputs = {tag.name for tag in sensor.file.spec.tags} & sensor.tags.keys() & other.tags.keys()
    if inputs and all(sensor.tags[tag] == other.tags[tag] for tag in inputs):
        same = f"It reads the same nodes as {other.name}, so both would show one unit's {target}."
        # Nodes that are written out for the sensor itself may be meant.
        if inputs <= sensor.settings.tags.keys() or inputs <= other.settings.tags.keys():
            return Finding(Level.WARN, subject, f"{same} Unless that is meant, map its own unit's.")
        return Finding(Level.FAIL, subject, f"{same} {_REMEDY}")
    analysers = [tag for tag in sensor.measured if tag in sensor.nodes]
    shared_analyser = analysers and all(sensor.nodes[tag] == other.nodes.get(tag) for tag in analysers)
    shared_results = sensor.settings.reference and sensor.settings.reference == other.settings.reference
    if inputs and (shared_analyser or shared_results):
        mixed = f"Its inputs are not those of {other.name}, yet both take {target} from one node."
        return Finding(Level.WARN, subject, f"{mixed} Unless one instrument serves both, map its own.")
    return None
