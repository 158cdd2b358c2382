"""When the gateway says to retrain, on errors drawn at random."""

import numpy as np
import pytest

from softgauge_edge.engine.quality import REASONS
from softgauge_edge.sensor.signed_off import SPANS
from softgauge_edge.status.remedies import BY_REASON
from softgauge_edge.status.retraining import advice
from softgauge_edge.status.snapshot import Health, ReferenceReport

SIGNED_OFF = {"test_rmse": 1.0, "test_median": 0.67, "test_rows": 200, "unaided_rmse": 1.2}
SHIFT, NOW = 8 * 3600, 40 * 86400_000


def advised(errors, drift=0.0, figures=SIGNED_OFF, half_width=1e9):
    """On a lab's result for each shift until now. The correction takes up `drift`."""
    times = NOW - 1000 * SHIFT * np.arange(len(errors))
    results = [
        ReferenceReport(t, 0, "applied", "", t, e + drift, e) for t, e in zip(times, errors, strict=True)
    ]
    health = {}
    for span, seconds in SPANS.items():
        own = errors[: seconds // SHIFT]
        before, after = np.sqrt([np.mean((own + drift) ** 2), np.mean(own**2)])
        inside = np.mean(np.abs(own) <= half_width)
        health[span] = Health(
            ticks=len(own) * SHIFT, references=len(own), rmse_before=before, rmse_after=after, inside=inside
        )
    return advice(figures, 1.0, health, results, NOW)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize("count", [5, 9, 21, 90])
def test_a_sound_sensor_is_left_alone(count):
    assert [seed for seed in range(200) if advised(noise(count, seed), half_width=1.645)] == []


def test_one_mistyped_result_asks_for_nothing():
    assert advised(np.r_[100, noise(20)], half_width=1.645) == ""


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"errors": 3 * noise(21)}, "Over the last week, its error was 2."),
        ({"errors": noise(21), "drift": 5}, "its error before correction was 4."),
        ({"errors": noise(90), "half_width": 0.3}, "its 90 % interval held only"),
        ({"errors": 5 * noise(90), "figures": SIGNED_OFF | {"test_rmse": 9, "unaided_rmse": 9}}, "its error"),
    ],
)
def test_each_sign_of_ageing_is_named(changes, words):
    assert words in advised(**changes)


@pytest.mark.parametrize(("hours", "due"), [(0.02, False), (20, False), (100, True)])
def test_an_analysers_doubled_error_must_last(hours, due):
    ticks = round(3600 * hours)
    health = dict.fromkeys(SPANS, Health(ticks=ticks, references=ticks, rmse_before=2.0, rmse_after=2.0))
    assert bool(advice(SIGNED_OFF, 1.0, health, [], NOW)) == due


def test_an_error_that_has_doubled_within_the_tolerance_asks_for_nothing():
    errors = 2.4 * noise(90)
    assert advised(errors, figures=SIGNED_OFF | {"tolerance": 2})
    assert not advised(errors, figures=SIGNED_OFF | {"tolerance": 6})


def test_every_reason_has_a_remedy():
    assert BY_REASON.keys() == REASONS.keys() - {""}
