"""The report's page, from its evidence."""

from typing import Any

import tomli_w

from softgauge_edge.sensor.verdict import Verdict
from softgauge_trainer.gains.record import Gains
from softgauge_trainer.numerics.figures import accuracy
from softgauge_trainer.recipes.file import as_table
from softgauge_trainer.report import charts
from softgauge_trainer.report.bands import REQUIRED_SHARE, Banding
from softgauge_trainer.report.baselines import Baseline
from softgauge_trainer.report.emissions import FEWEST_HOURS, LEAST_COVERAGE, audits, hourly
from softgauge_trainer.report.evidence import Evidence, dated
from softgauge_trainer.report.removals import omissions, removals
from softgauge_trainer.report.tables import feature_name, input_rows, quality_rows
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.trend import tested_trend, training_trend


def render(
    evidence: Evidence, verdict: Verdict, baselines: dict[str, Baseline], bandings: list[Banding]
) -> str:
    spec, recipe, trial = evidence.spec, evidence.recipe, evidence.trial
    return fill(
        "report.html",
        evidence=evidence,
        spec=spec,
        recipe=recipe,
        history=evidence.history,
        dated=dated(evidence.history),
        timing=trial.timing,
        figures=evidence.figures,
        verdict=verdict,
        baselines=baselines,
        bandings=bandings,
        required=REQUIRED_SHARE,
        qualities=quality_rows(evidence),
        omissions=list(omissions(evidence)),
        removals=list(removals(evidence)),
        inputs=input_rows(evidence),
        gains=Gains.of(evidence.spec),
        feature_name=feature_name,
        dynamic=evidence.dynamic,
        trend=tested_trend(evidence),
        errors=_error_charts(evidence),
        emissions=_emissions(evidence),
        training=evidence.training,
        **_training(evidence),
        recipe_text=tomli_w.dumps(as_table(recipe, lambda path: path.name)),
    )


def _error_charts(evidence: Evidence) -> dict[str, charts.Chart]:
    if not evidence.figures["rows"]:
        return {}
    pairs = evidence.trial.estimated, evidence.trial.measured
    settings = evidence.spec.unit, evidence.recipe.tolerance
    return {
        "parity": charts.parity(*pairs, *settings),
        "residuals": charts.residuals(*pairs, *settings),
        "histogram": charts.histogram(evidence.errors, *settings),
    }


def _emissions(evidence: Evidence) -> dict[str, Any] | None:
    if (found := audits(evidence)) is None:
        return None
    own = found.get("sensor")
    parity = own and charts.parity(own.estimated, own.reference, evidence.spec.unit, None)
    return {
        "audits": found,
        "parity": parity,
        "fewest": FEWEST_HOURS,
        "coverage": LEAST_COVERAGE,
        "results": not hourly(evidence),
    }


def _training(evidence: Evidence) -> dict[str, Any]:
    if (training := evidence.training) is None:
        return {}
    rows, count = training.shown, len(training.model.rows)
    ticks = training.dataset.first + rows.ticks
    return {
        "trained_on": evidence.stretch(ticks),
        "training_figures": accuracy(training.fitted, rows.y, evidence.recipe.tolerance) | {"rows": count},
        "training_trend": training_trend(evidence, ticks, training.fitted, rows.y),
        "curves": charts.method_charts(training.model.views, evidence),
    }
