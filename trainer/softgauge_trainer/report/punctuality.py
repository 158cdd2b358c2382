"""Whether the analyser kept the delay that it had in training."""

from collections.abc import Iterator

import numpy as np

from softgauge_edge.arrays import Bools
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.punctuality.responses import Contest
from softgauge_edge.sensor.spec import Punctuality, Rival
from softgauge_edge.sensor.verdict import Check
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import span
from softgauge_trainer.training.trial import Trial


def punctuality(evidence: Evidence) -> Iterator[Check]:
    spec, trial = evidence.spec, evidence.trial
    if not spec.reference or not (test := spec.reference.punctuality):
        return
    mistimed = trial.estimates.flagged({f"mistimed:{spec.target}"})
    if not mistimed.any():
        return
    shift = _likeliest(test, trial, mistimed).late - test.usual.late
    when = evidence.stretch(trial.estimates.first + np.flatnonzero(mistimed))
    yield Check(
        "caution",
        f"The analyser followed the plant roughly {span(abs(shift) * spec.period)} "
        f"{'later' if shift > 0 else 'sooner'} than in training, as was found from {when}. The estimates of "
        "that time are further from the process than these figures say, and a loop on them may swing. Check "
        "its sample line. If the new delay is to stay, train again with it as `analyser_delay`.",
        "the analyser's delay has changed",
    )


def _likeliest(test: Punctuality, trial: Trial, mistimed: Bools) -> Rival:
    values, lead = trial.estimates.uncorrected, trial.spec.lead
    readings = np.full((len(values) + lead, 1), np.nan)
    readings[trial.rows + lead, 0] = trial.measured
    weights, _ = Contest(Memory(), indices([0]), [test])(readings[: len(values)], values)
    return test.rivals[int(np.argmax(np.nansum(weights[mistimed], axis=0)))]
