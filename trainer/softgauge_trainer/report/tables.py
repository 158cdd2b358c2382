"""The rows of the page's tables of quality and of inputs."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from softgauge_edge.engine.quality import QUALITIES, REASONS
from softgauge_edge.sensor.spec import Feature, Input, Sensor
from softgauge_edge.sensor.vouching import smallest_bias, witnesses_of
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.report.charts import Chart, step_response
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import span
from softgauge_trainer.training.effects import Effect


@dataclass(frozen=True)
class QualityRow:
    quality: str
    code: str
    tags: dict[str, float]
    """Those that the reason named, each with its share of the estimates. The commonest is first."""
    meaning: str
    share: float
    """Of the estimates."""
    rmse: float


@dataclass(frozen=True)
class InputRow:
    input: Input
    unit: str
    effect: Effect | None
    """None for a tag that is only watched."""
    declared: str | None
    wrong: bool
    response: Chart | None
    flagged: float
    """The share of estimates for which it was out of range, or at odds with its witnesses."""
    lost: float | None
    """The model's half-width after a long loss of it."""
    when_lost: str
    witnesses: list[str]
    smallest_bias: float | None


def quality_rows(evidence: Evidence) -> list[QualityRow]:
    """One for each reason that was given: the best quality first, and then the commonest."""
    estimates, measured = evidence.trial.estimates, evidence.trial.rows
    reasons, rows = estimates.reason[: measured[-1] + 1, 0], []
    counts = dict(zip(*np.unique(reasons, return_counts=True), strict=True))
    given: dict[str, dict[str, int]] = {}
    for number in sorted(counts, key=lambda number: -counts[number]):
        code, _, tag = estimates.reasons[number].partition(":")
        given.setdefault(code, {})[tag] = number
    for code, numbers in given.items():
        _, quality, meaning = REASONS[code]
        shares = {tag: counts[number] / len(reasons) for tag, number in numbers.items()}
        error = rmse(evidence.errors[np.isin(reasons[measured], list(numbers.values()))])
        tags = {tag: share for tag, share in shares.items() if tag}
        rows.append(QualityRow(QUALITIES[quality], code, tags, meaning, sum(shares.values()), error))
    return sorted(rows, key=lambda row: (QUALITIES.index(row.quality), -row.share))


def input_rows(evidence: Evidence) -> list[InputRow]:
    """The most important first."""
    spec, effects, rows = evidence.spec, {effect.input: effect for effect in evidence.effects}, []
    units = {tag.name: tag.unit for tag in spec.tags} | {spec.target: spec.unit}
    flags = evidence.trial.estimates.flags[: evidence.trial.rows[-1] + 1, 0]
    flagged = Counter(flags.tolist())
    for input in spec.inputs:
        name = input.name
        outside = {f"out_of_range:{name}", f"outside_envelope:{name}"}
        effect, wrong = effects.get(name), name in evidence.wrong_signs
        rows.append(
            InputRow(
                input,
                units.get(name) or units.get(input.probes[0].source, ""),
                effect,
                evidence.declared_signs.get(name),
                wrong,
                step_response(effect, spec.period, wrong) if effect and evidence.dynamic else None,
                sum(count for each, count in flagged.items() if outside.intersection(each)) / len(flags),
                *_loss(spec, input),
                witnesses_of(input),
                smallest_bias(input),
            )
        )
    return sorted(rows, key=lambda row: -row.effect.importance if row.effect else 1)


def _loss(spec: Sensor, input: Input) -> tuple[float | None, str]:
    if all(feature.input != input.name for feature in spec.features):
        return None, "no change"
    if input.kind == "analyser" and spec.fallback:
        return math.hypot(spec.half_width, spec.fallback.half_width), "rides through"
    width = math.hypot(spec.half_width, input.doubt.loss) if input.doubt else None
    return width, "goes on" if spec.is_minor(input) else "bad"


def feature_name(feature: Feature, period: float) -> str:
    lag = f", {span(feature.lag * period)} ago" if feature.lag else ""
    return feature.input + lag + (f", filtered over {span(feature.tau * period)}" if feature.tau else "")
