"""The verdict's lines on the plant's gains, for the inputs that it moves."""

from collections.abc import Iterator

import numpy as np

from softgauge_edge.sensor.verdict import Check
from softgauge_trainer.gains.record import Gain, Gains
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import listed, number, span

STEPS, SHORTEST_STEP_TICKS = 10, 30
OFF = 0.2
"""The share by which a model's gain may differ from the plant's."""
UNSEEN = (
    "What {} is moved against, and no input measures, shows as error. Add that disturbance to the data, or "
    "let the target correct the sensor with --reference-every."
)


def plant_gains(evidence: Evidence) -> Iterator[Check]:
    own = {effect.input: effect.gain for effect in evidence.effects}
    for gain in Gains.of(evidence.spec).inputs if evidence.training else ():
        name = gain.input
        if not gain.features or name not in own:
            continue
        if gain.doubt:
            why = {
                "still": f"{name} moves too little by itself, apart from any controller or other input,",
                "sign": f"The history contradicts the declared sign of {name} too much",
            }[gain.doubt]
            text = f"{why} to tell the plant's gain. Tune no controller on this sensor."
            yield Check("caution", f"{text} {_step_test(evidence, gain)}")
            continue
        text = f"The plant's gain for {name} is {number(gain.value)}{_per(evidence, name)}, "
        text += f"and between {number(gain.lower)} and {number(gain.upper)} with 90 % confidence."
        if schedule := gain.schedule:
            low, high = map(number, gain.value * schedule.factor(np.array([schedule.low, schedule.high])))
            text += f" It goes from {low} to {high} as {schedule.feature.input} rises."
        if gain.held:
            left = f" It does without {listed(list(gain.results))}, which would take part of that effect."
            yield Check("pass", f"{text} The sensor is held to it.{left * bool(gain.results)}")
            figures = evidence.spec.figures
            if not evidence.spec.reference and (figures["test_rmse"] or 0) > (figures["mean_rmse"] or np.inf):
                yield Check("note", UNSEEN.format(name))
        elif abs(own[name] / gain.value - 1) <= OFF or gain.lower <= own[name] <= gain.upper:
            yield Check("pass", f"{text} The sensor's is {number(own[name])}.")
        else:
            remedy = (
                "Tune no controller on it: the default model, without `target_lags`, is held to the plant's."
            )
            yield Check("caution", f"{text} The sensor's is {number(own[name])}. {remedy}")


def _per(evidence: Evidence, name: str) -> str:
    unit = next((tag.unit for tag in evidence.spec.tags if tag.name == name), "")
    return f" {evidence.spec.unit} per {unit}" if unit and evidence.spec.unit else ""


def _step_test(evidence: Evidence, gain: Gain) -> str:
    """Steps of a tenth of the input's range, each long enough to settle."""
    spec = evidence.spec
    input = next(input for input in spec.inputs if input.name == gain.input)
    unit = next((tag.unit for tag in spec.tags if tag.name == gain.input), "")
    step = float(f"{((input.high or 0) - (input.low or 0)) / 10:.1g}")
    size = f"{step:g} {unit}".strip()
    if not spec.timed:
        return f"Add samples in which it alone is changed, by about {size}."
    ticks = max(SHORTEST_STEP_TICKS, *(feature.lag + 4 * feature.tau for feature in gain.features))
    return (
        f"Make a step test: in manual and at steady load, move it up and down by about {size}, or as much "
        f"as is safe, {STEPS} times for {span(ticks * spec.period)} each. Then train again with that data."
    )
