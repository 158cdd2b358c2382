"""Which plant tags a sensor's description reads."""

from collections.abc import Sequence

from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Input, Probe


def source_tags(probe: Probe) -> tuple[str, ...]:
    return Expression(probe.source).tags if probe.derived else (probe.source,)


def tags_of(inputs: Sequence[Input]) -> list[str]:
    """Every tag that the inputs read, conditions included."""
    tags: list[str] = []
    for probe in (probe for input in inputs for probe in input.probes):
        tags += [*source_tags(probe), *(Expression(probe.valid_when).tags if probe.valid_when else ())]
    return list(dict.fromkeys(tags))


def running_input(condition: str) -> Input:
    return Input(name=Expression(condition).tags[0], probes=(Probe(source=condition, derived=True),))
