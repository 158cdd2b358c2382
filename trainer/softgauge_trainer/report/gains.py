"""The verdict's lines on the plant's gains, for the inputs that it moves."""

from collections.abc import Iterator

import numpy as np

from softgauge_edge.sensor.verdict import Check
from softgauge_trainer.gains.again import identify_again
from softgauge_trainer.gains.record import UNTIMED, Gain, Gains
from softgauge_trainer.gains.steps import step_response
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import listed, number, span

STEPS, SHORTEST_STEP_TICKS, LONGEST_STEP_TICKS = 20, 30, 180
OFF = 0.2
"""The share by which a model's gain may differ from the plant's."""
UNSEEN = (
    "What {} is moved against, and no input measures, shows as error. Add that disturbance to the data, or "
    "let the target correct the sensor with --reference-every."
)


def plant_gains(evidence: Evidence) -> Iterator[Check]:
    for gain in Gains.of(evidence.spec).inputs:
        if not gain.features:
            continue
        if evidence.training:
            yield from _found(evidence, gain)
        elif gain.input in evidence.recipe.signs:
            yield _since_training(evidence, gain)
    if evidence.training and (secondary := evidence.spec.secondary):
        text = f"It reads {secondary.input} as a secondary measurement, for early news of a disturbance."
        yield Check("note", f"{text} That changes no gain. Map it on the gateway too.")


def _found(evidence: Evidence, gain: Gain) -> Iterator[Check]:
    name, own = gain.input, next((e.gain for e in evidence.effects if e.input == gain.input), 0.0)
    if gain.doubt == "sign":
        yield _wrong_sign(evidence, gain)
        return
    if gain.doubt == "still":
        text = f"The history cannot tell the plant's gain: {name} moves too little by itself, apart from any "
        text += "controller or other input. Tune no controller on this sensor."
        yield Check("caution", f"{text} {_step_test(evidence, gain)}")
        return
    text = _stated(evidence, gain)
    if gain.held:
        text += " The sensor is held to it."
        text += _done_without(evidence, gain)
    else:
        text += f" The sensor's is {number(own)}."

    if gain.contradiction:
        low, high = map(number, gain.contradiction)
        text += f" The history contradicts it, and says {low} to {high}. Check its unit, or remove `gain`."
        yield Check("fail", text, f"the gain given for {name} is not the plant's")
    elif not gain.held and abs(own / gain.value - 1) > OFF and not gain.lower <= own <= gain.upper:
        remedy = "Tune no controller on it: the default model, without `target_lags`, is held to the plant's."
        yield Check("caution", f"{text} {remedy}")
    elif not gain.identified:
        text += " No set-point move or step test confirms it, so tune no controller on it."
        yield Check("caution", f"{text} {_step_test(evidence, gain)}")
    else:
        yield Check("pass", text)
    if gain.untimed:
        yield Check(
            "caution", f"The dead time and lag of {name} are a guess, so tune no controller yet. {UNTIMED}"
        )
    figures = evidence.spec.figures
    useless = (figures["test_rmse"] or 0) > (figures["mean_rmse"] or np.inf)
    if gain.held and useless and not evidence.spec.reference:
        yield Check("note", UNSEEN.format(name))


def _done_without(evidence: Evidence, gain: Gain) -> str:
    assert evidence.training
    heard = evidence.spec.secondary and evidence.spec.secondary.input
    unread = [tag for tag in evidence.training.dataset.candidates if tag in gain.results and tag != heard]
    return f" It does without {listed(unread)}, which would take part of that effect." if unread else ""


def _stated(evidence: Evidence, gain: Gain) -> str:
    name, value = gain.input, f"{number(gain.value)}{_per(evidence, gain.input)}"
    interval = f"between {number(gain.lower)} and {number(gain.upper)} with 90 % confidence"
    if gain.doubt == "unsettled":
        early = f"{number(float(step_response(gain, np.array([gain.known_for]))[0]))}{_per(evidence, name)}"
        return (
            f"By {_moves(gain)}, the plant's response to {name} is {early} after "
            f"{span(gain.known_for * evidence.spec.period)}, which is enough for tuning. It may go on for "
            "longer than the moves last, so where it settles is unknown."
        )
    text = {
        "moves": f"The plant's gain for {name} is {value}, and {interval}, by {_moves(gain)}.",
        "given": f"The gain for {name} is given as {value}.",
        "fits": f"Fits of several forms put the gain for {name} at {value}, and {interval}.",
    }[gain.source]
    if gain.assumed:
        text += " The history cannot tell how it varies with the load, so it is taken to lie between "
        text += f"{number(gain.lower)} and {number(gain.upper)}."
    if schedule := gain.schedule:
        low, high = map(number, gain.value * schedule.factor(np.array([schedule.low, schedule.high])))
        text += f" It goes from {low} to {high} as {schedule.feature.input} rises"
        text += ", since it acts through their ratio." if schedule.is_ratio else "."
    return text


def _moves(gain: Gain) -> str:
    kinds = {
        f"the moves of {gain.setpoint}": gain.setpoint,
        f"the steps made by hand while {gain.automatic} was false": gain.automatic,
    }
    return listed([words for words, own in kinds.items() if own in gain.shown_by])


def _wrong_sign(evidence: Evidence, gain: Gain) -> Check:
    name, target = gain.input, evidence.spec.target
    text = f"More {name} {'raises' if gain.value > 0 else 'lowers'} {target}, against its declared `sign`"
    if gain.source == "moves":
        text += f", by {_moves(gain)}. Correct the sign."
        return Check("fail", text, f"the declared sign of {name} is wrong")
    text += ". Check the sign. If it is right, a controller hides the plant's gain."
    return Check("caution", f"{text} Tune no controller on this sensor. {_step_test(evidence, gain)}")


def _since_training(evidence: Evidence, trained: Gain) -> Check:
    name = trained.input
    if not trained.identified:
        return Check("note", f"The gain for {name} was not identified in training. Tune no controller on it.")
    if (again := identify_again(evidence.history, evidence.recipe, trained)) is None:
        text = f"The gain for {name} is that of the training data. This data cannot confirm it."
        return Check("note", text)
    found = again.found
    text = f"In this data the plant's gain for {name} is {number(found.value)}{_per(evidence, name)}, and "
    text += f"between {number(found.lower)} and {number(found.upper)}. "
    text += f"In training it was {number(again.trained)}."
    if again.agrees:
        return Check("pass", text)
    return Check("caution", f"{text} Train again, and check the controller's tuning.")


def _per(evidence: Evidence, name: str) -> str:
    unit = next((tag.unit for tag in evidence.spec.tags if tag.name == name), "")
    return f" {evidence.spec.unit} per {unit}" if unit and evidence.spec.unit else ""


def _step_test(evidence: Evidence, gain: Gain) -> str:
    """Steps that stand out of the target's wander, of which a controller hides much, and that settle."""
    spec = evidence.spec
    assert evidence.training
    spread = f"{number(2 * float(evidence.training.model.rows.y.std()), 1)} {spec.unit}".strip()
    size = (
        f"by enough to move {spec.target} twice as far as it wanders when left alone, and {spread} at least"
    )
    if not spec.timed:
        return f"Add samples in which it alone is changed, {size}."
    delay = max(feature.lag + feature.tau for feature in gain.features)
    ticks = max(SHORTEST_STEP_TICKS, min(4 * delay, LONGEST_STEP_TICKS))
    tried = "The moves so far were too few, too small or too short. " if gain.source == "moves" else ""
    return (
        f"{tried}Make a step test: in manual and at steady load, move it up and down {STEPS} times for "
        f"{span(ticks * spec.period)} each, {size}, or as much as is safe. Then train again with that data, "
        "and name the loop's auto/manual tag as `automatic`. Moves of its `setpoint` serve as well."
    )
