"""Which plant tags a sensor's description reads."""

from collections.abc import Sequence

from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Input, Probe, Witness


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


def witness_input(witness: Witness) -> Input:
    """It is held to three times its range, so that a wild value soon leaves the filters."""
    low, high = witness.low, witness.high
    clip = None if low is None or high is None else (2 * low - high, 2 * high - low)
    return Input(name=witness.name, probes=(Probe(source=witness.name, frozen=witness.frozen),), clip=clip)
