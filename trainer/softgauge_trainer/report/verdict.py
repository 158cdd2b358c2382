"""The verdict: each thing that an engineer would check before signing, and what they come to."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import get_args

import numpy as np
from msgspec.structs import replace
from scipy.special import bdtr

from softgauge_edge.sensor.signed_off import FAILED_INSIDE
from softgauge_edge.sensor.verdict import NOT_JUDGED, Check, Outcome, Verdict
from softgauge_trainer.gains.record import Gains
from softgauge_trainer.report.ageing import ageing
from softgauge_trainer.report.bands import FEWEST, REQUIRED_SHARE, Banding, least_tolerance
from softgauge_trainer.report.baselines import Baseline, against_baselines
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.gains import plant_gains
from softgauge_trainer.report.punctuality import punctuality
from softgauge_trainer.report.tables import quality_rows
from softgauge_trainer.report.vetting import cleaning, leaks
from softgauge_trainer.report.words import amount, counted, listed, number, percent, reversal_words, span

FEW_MEASUREMENTS = 30
LEAST_ANSWERED, LEAST_GOOD, LEAST_INSIDE = 0.95, 0.8, 0.8
CHANCE = 0.01
UNEVEN = 2.0
MOST_MISSING, MOST_SEEN = 0.2, 0.1
LASTING = ("leaks", "gains", "data")


def judge(evidence: Evidence, baselines: dict[str, Baseline], bandings: list[Banding]) -> Verdict:
    """The same checks at training and at every evaluation, which starts from what training found."""
    topics: dict[str, Iterable[Check]] = {
        "leaks": leaks(evidence),
        "cleaning": cleaning(evidence),
        "signs": _signs(evidence),
        "gains": plant_gains(evidence),
        "ageing": ageing(evidence),
        "tolerance": chain(_tolerance(evidence), _range(evidence, bandings)),
        "baselines": against_baselines(evidence, baselines),
        "dependability": chain(_dependability(evidence), punctuality(evidence)),
    }
    if not evidence.figures["rows"]:
        text = "Every estimate that was measured was bad." + _commonest(evidence, "bad")
        topics = {"dependability": [Check("fail", text, "it gave no estimate to judge")]}
    topics["inputs"] = _missing_inputs(evidence)
    topics["data"] = [Check("caution", warning) for warning in evidence.warnings]
    topics["overlap"] = _overlap(evidence)
    checks = [replace(check, topic=topic) for topic, found in topics.items() for check in found]
    checks = [*_from_training(evidence, checks), *checks]
    gravest_first = sorted(checks, key=lambda check: get_args(Outcome).index(check.outcome))
    return Verdict(*_conclusion(checks, evidence), _accuracy(evidence), tuple(gravest_first))


def _from_training(evidence: Evidence, now: Sequence[Check]) -> Iterator[Check]:
    """Every failure stays until the next training. So does a caution that this data cannot answer."""
    if evidence.training:
        return
    if (verdict := evidence.spec.verdict) == NOT_JUDGED:
        yield Check("note", "Its file holds no verdict from its training, so this data alone judges it.")
    tolerance, flattered = evidence.recipe.tolerance or 0, evidence.seen.mean() > MOST_SEEN
    failing = {check.headline for check in now if check.outcome == "fail"}
    for check in verdict.checks:
        earlier = replace(check, text=f"Found at training: {check.text}")
        if check.outcome == "fail" and check.met_at is not None and tolerance >= check.met_at:
            yield replace(earlier, outcome="note")
        elif check.outcome == "fail":
            again = check.headline in failing or not check.headline
            yield earlier if again else replace(earlier, headline=f"{check.headline} (found at training)")
        elif check.outcome == "caution" and check not in now:
            if check.topic in LASTING or (flattered and check.headline):
                yield earlier
        elif flattered and 0 < tolerance < (check.met_at or 0):
            text = f"On data that it had not seen, it met only a tolerance of ±{number(check.met_at)}."
            yield Check(
                "caution", text, "it may meet the tolerance only on its training data", topic=check.topic
            )


def _overlap(evidence: Evidence) -> Iterator[Check]:
    if share := float(evidence.seen.mean()):
        text = "of these measurements are from the time that it was trained on, which flatters it."
        yield Check("caution", f"{percent(share)} {text}")


def _conclusion(checks: Sequence[Check], evidence: Evidence) -> tuple[Outcome, str]:
    def clauses(outcome: Outcome) -> str:
        return listed(list(dict.fromkeys(c.headline for c in checks if c.outcome == outcome and c.headline)))

    if any(check.outcome == "fail" for check in checks):
        return "fail", f"Fails: {clauses('fail')}."
    if doubts := clauses("caution"):
        return "caution", f"Undecided: {doubts}."
    if (rows := int(evidence.figures["rows"] or 0)) < FEWEST:
        return (
            "caution",
            f"Undecided: no check fails, but it was tested on only {counted(rows, 'measurement')}.",
        )
    cautions = sum(check.outcome == "caution" for check in checks)
    reserve = f", with {counted(cautions, 'caution')}" if cautions else ""
    if evidence.recipe.tolerance is None:
        return "caution" if cautions else "note", f"No check fails{reserve}, but no tolerance was given."
    return "caution" if cautions else "pass", f"Passes{reserve}: it meets the tolerance."


def _accuracy(evidence: Evidence) -> str:
    figures, unit = evidence.figures, evidence.spec.unit
    if not figures["rows"]:
        return f"There were {counted(len(evidence.errors), 'measurement')} to hold it against."
    unseen = " that it had not seen" if evidence.training else ""
    return (
        f"On {counted(int(figures['rows']), 'measurement')}{unseen}, its typical error (RMSE) was "
        f"{amount(figures['rmse'], unit)}. Nine errors in ten were within "
        f"{amount(np.nanquantile(np.abs(evidence.errors), 0.9, method='higher'), unit)}, and the largest was "
        f"{amount(figures['largest'], unit)}."
    )


def _signs(evidence: Evidence) -> Iterator[Check]:
    found = {effect.input: effect.sign for effect in evidence.effects}
    declared = evidence.declared_signs
    for name in evidence.wrong_signs:
        does, should = ("raises", "lower") if found[name] == "+" else ("lowers", "raise")
        yield Check(
            "fail",
            f"More {name} {does} the estimate, and the recipe says that it should {should} it. Closed-loop "
            "data can reverse a gain: do not use this sensor for control.",
            f"{name} acts with the wrong sign",
        )
    reversals = {e.input: e.reversal for e in evidence.effects if e.reversal and e.input in declared}
    for name, reversal in reversals.items():
        yield Check("caution", f"The direction of effect reverses: more {name} {reversal_words(reversal)}.")
    disputed = {*reversals, *(gain.input for gain in Gains.of(evidence.spec).inputs if gain.doubt == "sign")}
    if right := [name for name, sign in declared.items() if found.get(name) == sign and name not in disputed]:
        yield Check("pass", f"The direction of effect is as declared for {listed(right)}.")
    if idle := [name for name in declared if found and not found.get(name) and name not in reversals]:
        yield Check("caution", f"A sign is declared for {listed(idle)}, but the estimate does not respond.")


def _tolerance(evidence: Evidence) -> Iterator[Check]:
    tolerance, within = evidence.recipe.tolerance, evidence.figures["within"]
    met_at = least_tolerance(evidence.errors)
    if tolerance is None or within is None:
        text = "Give a tolerance, the error that you accept, to have the accuracy judged."
        yield Check("note", text, met_at=met_at)
        return
    limit = f"±{tolerance:g} {evidence.spec.unit}".strip()
    yield Check(
        "pass" if within >= REQUIRED_SHARE else "fail",
        f"{percent(within)} of errors were within the tolerance of {limit}, and "
        f"{percent(REQUIRED_SHARE)} must be.",
        "it does not meet the tolerance",
        met_at=met_at,
    )


def _range(evidence: Evidence, bandings: list[Banding]) -> Iterator[Check]:
    bands = [(banding.where(band), band) for banding in bandings for band in banding.bands]
    judged = [(where, band.figures) for where, band in bands if band.judged]
    if not judged:
        yield Check("note", "There are too few measurements to judge parts of the operating range.")
        return
    if evidence.recipe.tolerance is None:
        where, worst = max(judged, key=lambda pair: pair[1]["rmse"] or 0)
        yield Check(
            "caution" if (worst["rmse"] or 0) > UNEVEN * (evidence.figures["rmse"] or 0) else "note",
            f"It was least accurate where {where}, with an RMSE of {number(worst['rmse'])}.",
        )
    else:
        where, worst = min(judged, key=lambda pair: pair[1]["within"] or 0)
        met = (worst["within"] or 0) >= REQUIRED_SHARE
        extent = "range that was tested" if met and len(judged) < len(bands) else "operating range"
        yield Check(
            "pass" if met else "fail",
            f"It {'meets' if met else 'does not meet'} the tolerance across the {extent}: at worst "
            f"{percent(worst['within'])} of errors were within it, where {where}.",
            "it meets the tolerance overall, but not across the operating range"
            if (evidence.figures["within"] or 0) >= REQUIRED_SHARE
            else "",
            met_at=max(band.met_at for _, band in bands if band.judged),
        )
    partly = [banding for banding in bandings if any(band.judged for band in banding.bands)]
    if untested := [where for banding in partly for where in banding.untested()]:
        yield Check("caution", f"It is untested, or hardly tested, where {', or '.join(untested)}.")
    if thin := [banding.name for banding in bandings if banding not in partly]:
        yield Check(
            "caution", f"There are too few measurements to judge it across the range of {listed(thin)}."
        )


def _missing_inputs(evidence: Evidence) -> Iterator[Check]:
    for name in dict.fromkeys(feature.input for feature in evidence.spec.features):
        if (share := evidence.missing[name]) > MOST_MISSING:
            yield Check("caution", f"The input {name} had no value for {percent(share)} of the measurements.")


def _commonest(evidence: Evidence, quality: str) -> str:
    rows = [row for row in quality_rows(evidence) if row.quality == quality]
    if not rows:
        return ""
    tag = next(iter(rows[0].tags), "")
    reason = f"{rows[0].code} ({tag})" if tag else rows[0].code
    return f" The commonest reason was {reason}."


def _dependability(evidence: Evidence) -> Iterator[Check]:
    spec = evidence.spec
    rows, answered, good, inside = (
        evidence.figures[name] or 0.0 for name in ("rows", "answered", "good", "inside")
    )
    if answered < LEAST_ANSWERED:
        yield Check(
            "fail" if answered < 0.5 else "caution",
            f"Only {percent(answered)} of the measurements had an estimate, and the figures omit the rest."
            + _commonest(evidence, "bad"),
            "most of its estimates were bad" if answered < 0.5 else "",
        )
    elif good < LEAST_GOOD:
        text = f"Only {percent(good)} of the measurements had an estimate of good quality."
        yield Check("caution", text + _commonest(evidence, "uncertain"))
    if rows < FEW_MEASUREMENTS:
        yield Check("caution", f"With only {counted(int(rows), 'measurement')}, these figures are rough.")
    held = f"Its 90 % interval held only {percent(inside)} of the measurements."
    if inside < FAILED_INSIDE and bdtr(round(inside * rows), int(rows), 0.9) < CHANCE:
        yield Check("fail", held, "its interval has failed")
    elif inside < LEAST_INSIDE and rows >= FEW_MEASUREMENTS:
        yield Check("caution", held)
    if spec.horizon:
        yield Check(
            "note",
            f"It looks {span(spec.horizon * spec.period)} ahead, and assumes that inputs and controllers go "
            "on as they usually did in training.",
        )
