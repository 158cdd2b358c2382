"""The rows of the page's tables of quality and of inputs."""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.engine.quality import QUALITIES, REASONS
from softgauge_edge.sensor.spec import Feature, Input
from softgauge_trainer.report.charts import Chart, step_response
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import span
from softgauge_trainer.training.effects import Effect
from softgauge_trainer.training.figures import rmse


@dataclass(frozen=True)
class QualityRow:
    quality: str
    code: str
    tag: str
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
    """The share of estimates that were uncertain because it was outside the envelope."""


def quality_rows(evidence: Evidence) -> list[QualityRow]:
    """One for each reason that was given: the best quality first, and then the commonest."""
    estimates, measured = evidence.trial.estimates, evidence.trial.rows
    reasons, rows = estimates.reason[: measured[-1] + 1, 0], []
    for number, count in zip(*np.unique(reasons, return_counts=True), strict=True):
        code, _, tag = estimates.reasons[number].partition(":")
        quality, meaning = REASONS[code]
        error = rmse(evidence.errors[reasons[measured] == number])
        rows.append(QualityRow(QUALITIES[quality], code, tag, meaning, count / len(reasons), error))
    return sorted(rows, key=lambda row: (QUALITIES.index(row.quality), -row.share))


def input_rows(evidence: Evidence, qualities: list[QualityRow]) -> list[InputRow]:
    """The most important first."""
    spec, effects, rows = evidence.spec, {effect.input: effect for effect in evidence.effects}, []
    units = {tag.name: tag.unit for tag in spec.tags} | {spec.target: spec.unit}
    outside = [row for row in qualities if row.code in ("out_of_range", "outside_envelope")]
    for input in spec.inputs:
        name = input.name
        effect, wrong = effects.get(name), name in evidence.wrong_signs
        rows.append(
            InputRow(
                input,
                units.get(name) or units.get(input.probes[0].source, ""),
                effect,
                evidence.declared_signs.get(name),
                wrong,
                step_response(effect, spec.period, wrong) if effect and spec.timed else None,
                sum(row.share for row in outside if row.tag == name),
            )
        )
    return sorted(rows, key=lambda row: -row.effect.importance if row.effect else 1)


def feature_name(feature: Feature, period: float) -> str:
    lag = f", {span(feature.lag * period)} ago" * bool(feature.lag)
    return feature.input + lag + f", filtered over {span(feature.tau * period)}" * bool(feature.tau)
