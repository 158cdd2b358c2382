"""The sensor beside simpler means of getting the same number, and the verdict's lines on that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.batch_means import beats
from softgauge_edge.sensor.verdict import Check, Outcome
from softgauge_trainer.numerics.figures import accuracy, rmse
from softgauge_trainer.numerics.series import autocorrelation_time
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import number

LEVEL = 0.02
"""Errors that differ by less than this share are called the same."""
ENOUGH_LEVELS = 16
"""Independent values of the target, with which its levels are evidence enough."""
MOVES_BY_CHANCE = 2.6
"""Standard errors of a correlation."""

Standing = Literal["beats", "ahead", "level", "behind", "loses"]
"""`ahead` and `behind` are by no more than chance could give."""


@dataclass(frozen=True)
class Baseline:
    name: str
    meaning: str
    figures: dict[str, float | None]
    errors: Floats
    """On just the measurements that the sensor answered."""

    @property
    def rmse(self) -> float:
        return rmse(self.errors)


def standing(errors: Floats, others: Floats) -> Standing:
    if rmse(errors) < (1 - LEVEL) * rmse(others):
        return "beats" if beats(errors, others) else "ahead"
    if rmse(others) < (1 - LEVEL) * rmse(errors):
        return "loses" if beats(others, errors) else "behind"
    return "level"


def _only_shares_a_trend(errors: Floats, mean: Baseline) -> bool:
    """Any two slow series agree or disagree in level by chance (spurious regression). Their changes do not.

    The changes are between the means of short stretches and of long ones, so that noise does not hide them.
    """
    measured = -mean.errors
    if len(measured) > ENOUGH_LEVELS * autocorrelation_time(measured):
        return False
    for count in {min(len(measured), count) for count in (24, 96)}:
        moves = [
            np.diff([part.mean() for part in np.array_split(series, count)])
            for series in (measured, measured + errors)
        ]
        if np.ptp(moves, axis=1).all() and np.corrcoef(moves)[0, 1] > MOVES_BY_CHANCE / np.sqrt(count + 4):
            return False
    return True


def compare(evidence: Evidence) -> dict[str, Baseline]:
    """By the keys of `Evidence.baselines`."""
    found, answered = {}, np.isfinite(evidence.errors)
    measured = evidence.trial.measured[answered]
    for key, (name, meaning) in _descriptions(evidence).items():
        if key in evidence.baselines and answered.any():
            values = evidence.baselines[key][answered]
            figures = accuracy(values, measured, evidence.recipe.tolerance)
            found[key] = Baseline(name, meaning, figures, values - measured)
    return found


def against_baselines(evidence: Evidence, baselines: dict[str, Baseline]) -> Iterator[Check]:
    errors = evidence.errors[np.isfinite(evidence.errors)]

    def against(
        baseline: Baseline, what: str, outcomes: dict[Standing, Outcome], otherwise: Outcome, remark: str = ""
    ) -> Check:
        how = standing(errors, baseline.errors)
        verb = {"ahead": "is ahead of", "level": "is level with", "behind": "is behind", "loses": "loses to"}
        text = f"It {verb.get(how, how)} {what}, whose RMSE was {number(baseline.rmse)}"
        if how == "beats":
            return Check("pass", f"{text}.")
        text += ", but that could be chance." if how in ("ahead", "behind") else "."
        outcome = outcomes.get(how, otherwise)
        return Check(
            outcome, f"{text} {remark}".strip(), f"it is no better than {what}" if outcome == "fail" else ""
        )

    if last := baselines.get("last_value"):
        what = "repeating the last value"
        # Repeating an instrument that answers at once is no rival to a sensor meant to stand in for it.
        stands_in = evidence.spacing <= 2 and not evidence.trial.timing.lead
        if not evidence.reads_target:
            remark = "That takes a working instrument, and this sensor reads none."
            yield against(last, what, {}, "note" if stands_in else "caution", remark)
        elif stands_in and (evidence.spec.fallback or evidence.trial.timing.online):
            yield against(last, what, {}, "caution", "It adds little until the analyser fails.")
        else:
            yield against(last, what, {"loses": "fail"}, "caution")
    if mean := baselines.get("mean"):
        remark = (
            "" if evidence.training else "If the target hardly moved in this data, evaluate a longer time."
        )
        check = against(mean, "the mean", {"ahead": "caution"}, "fail", remark)
        if check.outcome == "caution":
            check = Check("caution", check.text, "it may be no better than the mean")
        elif check.outcome == "pass" and not evidence.reads_target and _only_shares_a_trend(errors, mean):
            text = (
                f"{check.text} But the target moved slowly, and its moves did not go with the estimate's, so "
                "the two may have drifted the same way by chance. Test it on a longer time."
            )
            check = Check("caution", text, "it may only share a trend with the target")
        yield check
    if linear := baselines.get("linear"):
        yield against(linear, "a linear model", {"loses": "caution"}, "note")
    if unaided := baselines.get("unaided"):
        text = f"{unaided.name}, its RMSE was {number(unaided.rmse)}."
        if mean and unaided.rmse >= mean.rmse:
            yield Check("caution", f"{text} That is no better than the mean.")
        else:
            yield Check("note", text)
    if mean and "references" in baselines:
        yield from _worth_of_inputs(errors, baselines["references"], unaided, mean)


def _worth_of_inputs(
    errors: Floats, references: Baseline, unaided: Baseline | None, mean: Baseline
) -> Iterator[Check]:
    """References let any model beat the mean. So it must add to them, or follow the target's moves alone."""
    standings = {standing(errors, references.errors)}
    if unaided:
        alone = standing(unaided.errors - unaided.errors.mean(), mean.errors - mean.errors.mean())
        standings.add("ahead" if alone == "beats" and _only_shares_a_trend(unaided.errors, mean) else alone)
    if "beats" in standings:
        return
    text = (
        f"Its references alone, smoothed, have an RMSE of {number(references.rmse)}. It does not "
        "clearly add to them, nor follow the target without them. Look for tags that drive the target."
    )
    if "ahead" in standings:
        yield Check("caution", text, "its inputs may tell nothing of the target")
    else:
        yield Check("fail", text, "its inputs tell nothing of the target")


def _descriptions(evidence: Evidence) -> dict[str, tuple[str, str]]:
    trained, spec = evidence.training is not None, evidence.spec
    analyser = spec.fallback or (spec.reference and spec.reference.kind == "analyser")
    return {
        "unaided": (
            ("With the analyser gone", "This sensor, long after the analyser fails")
            if analyser
            else ("With no references", "This sensor, if no result corrects it")
        ),
        "last_value": ("The last value", "The latest measurement that was known, repeated"),
        "references": ("The references alone", "Smoothed as well as hindsight can, with no model"),
        "linear": (
            "A linear model",
            "The same inputs, with no dynamics" if trained else "Fitted to other stretches of this data",
        ),
        "mean": ("The mean", "Of the training part" if trained else "Of this data, known only in hindsight"),
    }
