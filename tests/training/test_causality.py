"""No estimate depends on anything that came after it, whatever the model."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import softgauge_trainer
from softgauge_trainer.settings.kinds import KINDS
from tests.training.process import changed, process, sampled

EVERY, DELAY = 10, 4
QUICK = {
    "lstm": {"hidden": 4, "layers": 1, "epochs": 3},
    "bp": {"hidden": 4, "epochs": 20, "alpha": 0.1},
    "trees": {"trees": 20},
    "jit": {"clusters": 1, "neighbours": 15, "C": 10, "width": 3, "epsilon": 0.05, "distance_weight": 0.5},
}
FUTURE = sampled(process(120, seed=1, idle=0), EVERY)


@pytest.fixture(scope="module", params=KINDS)
def sensor(request):
    if request.param == "lstm":
        pytest.importorskip("torch")
    return softgauge_trainer.train(
        process(300, idle=0),
        "nox",
        model={"kind": request.param, **QUICK.get(request.param, {})},
        median=3,
        lags=None if request.param == "auto" else [0, 4, 9],
        reference={"every": f"{EVERY}min", "delay": f"{DELAY}min"},
        refit=False,
    )


@pytest.mark.parametrize("change", [lambda values: 1.1 * values, lambda values: np.nan * values])
def test_changing_later_data_changes_no_earlier_estimate(sensor, change):
    original = sensor.predict(FUTURE)
    for last in (3, 47, 80):
        altered = FUTURE
        for tag in ("fuel", "air", "nox"):
            altered = changed(altered, tag, slice(last + 1, -1), change)
        estimates = sensor.predict(altered)
        assert_frame_equal(estimates[: last + 1], original[: last + 1], check_exact=True)
        assert not estimates.equals(original)


@pytest.mark.parametrize("change", [lambda value: value + 5, lambda value: np.nan])
def test_a_reference_counts_from_when_it_is_due(sensor, change):
    original, estimates = sensor.predict(FUTURE), sensor.predict(changed(FUTURE, "nox", 60, change))
    assert_frame_equal(estimates[: 60 + DELAY], original[: 60 + DELAY], check_exact=True)
    assert estimates["value"][60 + DELAY] != original["value"][60 + DELAY]


def test_the_test_part_shapes_no_choice():
    history = process(400)
    altered = changed(changed(history, "nox", slice(330, None), np.flip), "air", slice(330, None), np.flip)
    first, second = (softgauge_trainer.train(table, "nox", refit=False) for table in (history, altered))
    assert_frame_equal(first.predict(FUTURE), second.predict(FUTURE), check_exact=True)


def test_the_test_part_shapes_neither_the_tested_gain_nor_its_bad_stretches():
    """A fault begins in the training part, and only the test part shows that it ends."""
    history = changed(process(600), "nox", slice(420, 520), lambda values: values + 40)
    settings = {"tags": {"fuel": {"sign": "+"}}, "inputs": ["fuel", "air"], "lags": [0, 4, 9]}
    altered = changed(history, "nox", slice(520, None), lambda values: 1.3 * values + 40)
    tested = [
        softgauge_trainer.train(table, "nox", refit=refit, **settings).training.trial.estimated
        for table, refit in ((history, True), (altered, False))
    ]
    np.testing.assert_array_equal(*tested)
