"""The verdict and the figures behind it, against what the simulated process is known to do."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import softgauge_trainer
from softgauge_trainer.report.emissions import audit, is_emission
from tests.report.boiler import NOISE, SETTINGS, readings

LATER = readings(1200, "2026-02-01", seed=1)


def checks(report, outcome):
    return " ".join(check.text for check in report.verdict.checks if check.outcome == outcome)


def test_a_sound_sensor_passes_and_beats_each_baseline(sensor):
    report = sensor.report
    assert report.verdict.headline == "Passes: it meets the tolerance."
    assert report.figures["rmse"] == pytest.approx(NOISE, rel=0.1)
    for rival in ("repeating the last value", "the mean", "a linear model"):
        assert f"beats {rival}" in checks(report, "pass")


def test_the_figures_are_those_of_the_published_estimates(sensor):
    measured, estimated = LATER["NOx"].to_numpy(), sensor.predict(LATER)["value"].to_numpy()
    expected = {
        "rmse": metrics.root_mean_squared_error(measured, estimated),
        "mae": metrics.mean_absolute_error(measured, estimated),
        "mape": 100 * metrics.mean_absolute_percentage_error(measured, estimated),
        "r2": metrics.r2_score(measured, estimated),
        "largest": metrics.max_error(measured, estimated),
        "within": np.mean(abs(measured - estimated) <= 0.5),
        "last_value_rmse": metrics.root_mean_squared_error(measured[1:], measured[:-1]),
        "mean_rmse": measured.std(),
    }
    figures = sensor.evaluate(LATER, tolerance=0.5).figures
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_tolerance_under_the_noise_fails(sensor):
    assert (
        sensor.evaluate(LATER, tolerance=NOISE).verdict.headline == "Fails: it does not meet the tolerance."
    )


def test_a_handful_of_measurements_pass_nothing(sensor):
    assert sensor.evaluate(LATER[:9], tolerance=10).verdict.headline.startswith("Undecided")


def test_errors_at_high_load_alone_fail_the_operating_range(sensor):
    fouled = LATER.with_columns(pl.col("NOx") + 5 * (pl.col("Load") > pl.col("Load").quantile(0.95)))
    report = sensor.evaluate(fouled)
    assert "overall, but not across the operating range" in report.verdict.headline
    assert "where Load is at least" in checks(report, "fail")


def test_a_gain_against_its_declared_sign_fails():
    signs = {"Ammonia": {"sign": "+"}, "Load": {"sign": "+"}}
    report = softgauge_trainer.train(readings(600), "NOx", **SETTINGS, tags=signs).report
    assert report.verdict.headline == "Fails: Ammonia acts with the wrong sign."


def test_data_that_it_was_trained_on_is_pointed_out(sensor):
    assert "100 % of these measurements are from the time that it was trained on" in checks(
        sensor.evaluate(readings()[100:700]), "caution"
    )
    assert "trained on" not in str(sensor.evaluate(LATER))


def test_an_input_that_is_always_invalid_fails_with_its_name(sensor):
    report = sensor.evaluate(LATER.with_columns(Ammonia=pl.when(pl.int_range(1200) < 100).then("Ammonia")))
    assert report.verdict.headline == "Fails: most of its estimates were bad."
    assert "unavailable (Ammonia)" in checks(report, "fail")


def test_interpolated_history_is_pointed_out():
    data = readings(1200)
    coarse = data.with_columns(pl.when(pl.int_range(1200) % 10 == 0).then("Load").interpolate().alias("Load"))
    report = softgauge_trainer.train(coarse, "NOx", **SETTINGS | {"lags": [0]}).report
    assert "Load has a real point only every 10min" in checks(report, "caution")


def test_emission_statistics_agree_with_printed_tables():
    reference = np.array([98.0, 102, 100, 104, 96, 101, 99, 103, 97])
    estimated = reference - [1, 2, 3, 1, 2, 3, 1, 2, 3]
    found = audit(estimated, reference)
    # For nine runs, t is 2.306 and F is 3.44. The differences have a mean of 2 and a variance of 0.75.
    confidence = 2.306 * 0.75**0.5 / 3
    assert (found.mean_difference, found.confidence) == pytest.approx((2, confidence), rel=1e-4)
    assert found.relative_accuracy == pytest.approx(2 + confidence, rel=1e-4)
    assert found.critical_ratio == pytest.approx(3.44, abs=0.005)
    assert found.variance_ratio == pytest.approx(stats.tvar(estimated) / 7.5)
    assert found.correlation == pytest.approx(stats.pearsonr(estimated, reference).statistic)


@pytest.mark.parametrize(
    ("name", "unit", "emission"),
    [
        ("AI_NOX_OUT", "", True),
        ("出口氮氧化物", "", True),
        ("10HNE10CQ001", "mg/Nm³", True),
        ("Coal flow", "t/h", False),
        ("Flue gas O2", "%", False),
    ],
)
def test_an_emission_is_known_by_its_name_or_unit(name, unit, emission):
    assert is_emission(name, unit) == emission
