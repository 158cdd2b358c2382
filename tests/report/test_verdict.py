"""The verdict and the figures behind it, against what the simulated process is known to do."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import softgauge_trainer
from softgauge_trainer.report.bands import Band, Banding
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


def worsened(data, error):
    return data.with_columns(pl.col("NOx") + error)


def test_faulty_rows_in_the_test_at_training_hide_no_ageing():
    faulty = worsened(readings(1500), 20.0 * (np.arange(1500) // 20 == 70))
    sensor = softgauge_trainer.train(faulty, "NOx", **SETTINGS | {"tolerance": 10, "refit": False})
    report = sensor.evaluate(worsened(LATER, 5 * NOISE))
    assert report.figures["rmse"] < sensor.figures["test_rmse"]
    assert report.verdict.headline == "Fails: it has aged and its interval has failed."
    assert sensor.evaluate(LATER).verdict.outcome == "pass"
    # As in a file of format 1.
    del sensor.spec.figures["test_median"]
    assert "it has aged" in sensor.evaluate(worsened(LATER, 5 * NOISE)).verdict.headline
    assert sensor.evaluate(LATER).verdict.outcome == "pass"


@pytest.mark.parametrize(
    ("error", "headline"),
    [
        (1.2 * (np.arange(1200) > 850), "Fails: it has aged."),
        (20.0 * (np.arange(1200) % 100 == 0), "Passes, with 1 caution"),
    ],
)
def test_ageing_is_told_from_spikes(sensor, error, headline):
    report = sensor.evaluate(worsened(LATER, error), tolerance=5)
    assert report.verdict.headline.startswith(headline)


def test_a_dozen_larger_errors_leave_ageing_undecided(sensor):
    few = LATER[:12].with_columns(NOx=sensor.predict(LATER[:12])["value"] + 0.55)
    assert sensor.evaluate(few).verdict.headline == "Undecided: it may have aged."


def test_no_better_than_the_mean_fails_within_any_tolerance(sensor):
    unrelated = LATER.with_columns(NOx=readings(1200, seed=3)["NOx"])
    assert "it is no better than the mean" in sensor.evaluate(unrelated, tolerance=1000).verdict.headline


def test_a_curved_effect_has_one_gain_and_says_where_it_turns():
    data = readings(1500)
    data = worsened(data, 0.002 * (data["Load"].to_numpy() - 610) ** 2 - 0.1 * data["Load"].to_numpy())
    settings = {
        "model": {"kind": "svr", "C": 30, "width": 4, "epsilon": 0.05},
        "tags": {"Load": {"sign": "-"}},
    }
    sensor = softgauge_trainer.train(data, "NOx", **SETTINGS | settings)
    load, ammonia = sensor.training.effects
    assert load.response[-1] == load.gain and load.reversal.at == pytest.approx(610, abs=15)
    assert ammonia.gain == pytest.approx(-0.5, abs=0.05) and ammonia.reversal is None
    assert "reverses: more Load lowers it below about 6" in checks(sensor.report, "caution")


def test_neighbouring_untested_bands_are_named_as_one():
    rows = {("", "1"): 0, ("1", "2"): 3, ("2", "3"): 50, ("3", ""): 0}
    banding = Banding("Load", "MW", [Band(*ends, count, {}) for ends, count in rows.items()])
    assert banding.untested() == ["Load is under 2 MW", "Load is at least 3 MW"]


def test_no_load_is_called_untested_on_both_sides(sensor):
    low, high = LATER.sort("Load")[:8], LATER.sort("Load")[-8:]
    few = pl.concat([low, high]).with_columns(time=LATER["time"][:16], NOx=20.0 + (np.arange(16) > 12))
    report = sensor.evaluate(few)
    assert "too few measurements to judge it across the range of Load" in checks(report, "caution")
    assert "where Load is under" not in checks(report, "caution")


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
        *((name, "", True) for name in ("OutletNOx", "NOxOut", "STACKNOX", "stackSO2", "SCROutletDust")),
        *((name, "", False) for name in ("CoolerOutlet", "COLD_AIR", "InoxPipe", "ISO2Valve", "Industrial")),
        ("出口氮氧化物", "", True),
        ("10HNE10CQ001", "mg/Nm³", True),
        ("Coal flow", "t/h", False),
        ("Flue gas O2", "%", False),
    ],
)
def test_an_emission_is_known_by_its_name_or_unit(name, unit, emission):
    assert is_emission(name, unit) == emission


def test_the_verdict_is_kept_in_the_file(sensor, tmp_path):
    sensor.save(tmp_path / "nox.onnx")
    loaded = softgauge_trainer.load(tmp_path / "nox.onnx")
    assert loaded.spec.verdict == sensor.report.verdict
    assert "Verdict     Passes: it meets the tolerance." in str(loaded)


def test_an_older_file_is_not_judged():
    older = softgauge_trainer.load(Path(__file__).parents[1] / "data" / "format-1.onnx")
    assert (older.spec.verdict.outcome, older.spec.verdict.failed) == ("unjudged", False)
    assert "Verdict     Not judged" in str(older)
