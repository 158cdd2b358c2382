"""What the gateway says of a candidate, on errors drawn at random."""

from types import SimpleNamespace

import numpy as np
import pytest

from softgauge_edge.sensor.batch_means import ErrorSeries
from softgauge_edge.sensor.verdict import NOT_JUDGED, Verdict
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.status.snapshot import Health
from softgauge_edge.status.trial import standing

NOISE = np.random.default_rng(0).normal(size=60)
NOISE /= np.sqrt(np.mean(NOISE**2))


def tried(after, before, value=5.0, quality="good", reason="", verdict=NOT_JUDGED):
    """The candidate's RMSEs are given, and the model's are 1 after correction and 4 before it."""
    sizes = (1, 4), (after, before)
    health = [Health(references=60, rmse_after=after, rmse_before=before) for after, before in sizes]
    errors = [ErrorSeries(after * NOISE, before * NOISE) for after, before in sizes]
    file = SimpleNamespace(id="beef", spec=SimpleNamespace(verdict=verdict, unit="%"))
    latest = Batch(
        (Channel("c", "%", "beef", 1.0),), 0, [value], [0], [9], [quality], [reason], [value], [()]
    )
    return standing("c", file, 0, health, errors, latest)


@pytest.mark.parametrize(
    ("after", "before", "ahead", "figures"),
    [
        (0.5, 8, "candidate", "RMSE is 0.5 against the model's 1."),
        (1.005, 2, "candidate", "Before it, the candidate's RMSE is 2 against the model's 4."),
        (1.23, 2, "model", "RMSE is 1.23 against the model's 1."),
        (1, 4, "", "RMSE is 1 against the model's 1."),
    ],
)
def test_the_figures_that_decided_are_quoted(after, before, ahead, figures):
    report = tried(after, before)
    assert report.ahead == ahead
    assert report.summary.endswith(f"{figures} It now gives 5 %, which is good.")


def test_a_candidate_that_gives_no_value_is_not_ahead():
    report = tried(0.5, 2, np.nan, "bad", "unavailable:O2")
    assert (report.ahead, report.value, report.quality) == ("", None, "bad")
    assert report.summary.startswith("The candidate gives no value. O2: The tag has been unavailable")


def test_a_candidate_that_failed_its_verdict_is_not_ahead():
    report = tried(0.5, 2, verdict=Verdict("fail", "Fails: it echoes the target's own reading."))
    assert report.ahead == ""
    assert report.summary.startswith("The candidate failed its verdict: it echoes")
