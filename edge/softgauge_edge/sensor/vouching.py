"""What a sensor's witnesses are worth, in words for the engineer."""

from collections.abc import Collection

from softgauge_edge.sensor.spec import Input, Sensor


def witnesses_of(input: Input) -> list[str]:
    return list(dict.fromkeys(term.input for relation in input.relations for term in relation.terms[1:]))


def smallest_bias(input: Input, absent: Collection[str] = ()) -> float | None:
    """The least that the input's witnesses can show without the `absent` ones. None if they can show none."""
    usable = (each for each in input.relations if all(term.input not in absent for term in each.terms))
    return min((relation.limit for relation in usable), default=None)


def cost_of_absence(spec: Sensor, absent: Collection[str]) -> str:
    """A sentence for each thing that is weaker without these witnesses. Empty if none is."""
    sentences = []
    if spec.secondary and spec.secondary.input in absent:
        sentences.append(f"Without {spec.secondary.input} it sees a disturbance later, so it errs more.")
    for input in spec.inputs:
        best, left = smallest_bias(input), smallest_bias(input, absent)
        if best is not None and left is None:
            sentences.append(f"A bias of {input.name} that creeps in cannot be seen.")
        elif best is not None and left is not None and left > best:
            sentences.append(f"A bias of {input.name} is seen from {left:.3g}, and not from {best:.3g}.")
    return " ".join(sentences)
