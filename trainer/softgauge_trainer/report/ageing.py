"""The verdict's line on whether a sensor's errors have grown since its training, by the gateway's rule."""

from collections.abc import Iterator

import numpy as np

from softgauge_edge.sensor.signed_off import AGED, READINGS_AS_ONE, SPANS, Growth, figures_of, growth
from softgauge_edge.sensor.verdict import Check
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.numerics.series import autocorrelation_time
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import number


def ageing(evidence: Evidence) -> Iterator[Check]:
    if evidence.training:
        return
    if found := list(_growths(evidence)):
        when, grown = max(found, key=lambda pair: (pair[1].aged, pair[1].grave, pair[1].certain))
        text = f"{when}, {grown}."
        if grown.aged:
            yield Check("fail", f"{text} If the measurements are right, train it again.", "it has aged")
        elif grown.grave:
            yield Check("caution", f"{text} There are too few measurements to be sure.", "it may have aged")
        else:
            yield Check("caution", f"{text} It has aged only if that lasts, and breaks the tolerance.")
    elif (before := evidence.spec.figures.get("test_rmse")) and rmse(evidence.errors) > AGED * before:
        yield Check("caution", f"Its RMSE was only {number(before)} at training.")


def _growths(evidence: Evidence) -> Iterator[tuple[str, Growth]]:
    """Over all the data and its last day, week and month, of the published errors and of the model's own."""
    figures = {**figures_of(evidence.spec), "tolerance": evidence.recipe.tolerance}
    answered, period = np.isfinite(evidence.errors), evidence.trial.timing.period
    series = {True: evidence.errors[answered]}
    if "unaided" in evidence.baselines:
        series[False] = (evidence.baselines["unaided"] - evidence.trial.measured)[answered]
    ages = (evidence.ticks[-1] - evidence.ticks[answered]) * period
    length = ages[0] + period if evidence.history.timed else np.inf
    spans = {"On these measurements": length}
    if evidence.history.timed:
        spans |= {f"Over the last {name}": span for name, span in SPANS.items() if span < length}
    for when, seconds in spans.items():
        for corrected, errors in series.items():
            if len(own := errors[ages < seconds]) < 2:
                continue
            as_one = min(autocorrelation_time(own), READINGS_AS_ONE) if evidence.spacing <= 2 else 1
            if grown := growth(figures, corrected, rmse(own), own.tolist(), int(len(own) / as_one), seconds):
                yield when, grown
