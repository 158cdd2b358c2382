"""The verdict and the figures behind it, against what the simulated process is known to do."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from scipy import stats
from scipy.signal import lfilter
from sklearn import metrics

import softgauge_trainer
from softgauge_edge.sensor.verdict import NOT_JUDGED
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
        "last_value_rmse": metrics.root_mean_squared_error(measured, np.r_[estimated[0], measured[:-1]]),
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
    assert report.verdict.headline.endswith("it has aged and its interval has failed.")
    assert "aged" not in str(sensor.evaluate(LATER))
    # As in a file of format 1.
    del sensor.spec.figures["test_median"]
    assert "it has aged" in sensor.evaluate(worsened(LATER, 5 * NOISE)).verdict.headline
    assert "aged" not in str(sensor.evaluate(LATER))


@pytest.mark.parametrize(
    ("error", "headline"),
    [
        (2.5 * (np.arange(1200) > 600), "Fails: it has aged"),
        (20.0 * (np.arange(1200) % 100 == 0), "Passes, with 1 caution"),
    ],
)
def test_ageing_is_told_from_spikes(sensor, error, headline):
    report = sensor.evaluate(worsened(LATER, error), tolerance=5)
    assert report.verdict.headline.startswith(headline)


def test_an_error_that_has_grown_is_ageing_only_if_it_breaks_the_tolerance(sensor):
    week = readings(7200, "2026-02-01", seed=1)
    week = worsened(week, np.random.default_rng(0).normal(0, 2 * NOISE, len(week)))
    assert "it has aged" in sensor.evaluate(week, tolerance=1.5).verdict.headline
    assert "aged" not in sensor.evaluate(week, tolerance=2.2).verdict.headline


def test_a_few_larger_errors_leave_ageing_undecided(sensor):
    week = readings(7200, "2026-02-01", seed=1)
    off = sensor.predict(week)["value"] + 0.95
    few = week.with_columns(NOx=pl.when(pl.int_range(7200) % 1400 == 9).then(off))
    assert "it may have aged" in [check.headline for check in sensor.evaluate(few, 0.9).verdict.checks]


def test_ageing_that_references_hide_is_found():
    sensor = softgauge_trainer.train(readings(1500), "NOx", **SETTINGS, reference={"every": "1min"})
    report = sensor.evaluate(worsened(LATER, np.minimum(np.arange(1200) / 100, 4)), tolerance=5)
    assert report.figures["within"] > 0.99
    assert "it has aged" in report.verdict.headline and "before correction" in checks(report, "fail")


def wandering(table, seed):
    steps = np.random.default_rng(seed).normal(size=(2, len(table)))
    return table.with_columns(NOx=50 + lfilter([0.2], [1, -0.998], steps[0]) + 0.3 * steps[1])


def test_references_pass_no_sensor_whose_target_follows_no_tag():
    settings = SETTINGS | {"reference": {"every": "5min"}}
    sensor = softgauge_trainer.train(wandering(readings(2000), 7), "NOx", **settings)
    for report in sensor.report, sensor.evaluate(wandering(LATER, 8)):
        assert report.figures["within"] > 0.9
        assert "tell nothing of the target" in report.verdict.headline


def test_a_lead_over_the_mean_that_could_be_chance_is_not_claimed():
    table = readings(300)
    faint = table.with_columns(NOx=0.012 * table["Load"] + np.random.default_rng(1).normal(0, 2, 300))
    sensor = softgauge_trainer.train(faint, "NOx", **SETTINGS | {"lags": [0], "tolerance": 9})
    report = sensor.report
    assert sensor.evaluate(faint).verdict.headline == report.verdict.headline
    assert report.figures["rmse"] < 0.98 * report.figures["mean_rmse"]
    assert report.verdict.headline == "Undecided: it may be no better than the mean."


def test_a_target_that_only_trends_as_a_tag_does_is_undecided():
    slope = np.linspace(0, 1, 1000)
    table = wandering(readings(1000), 3).with_columns(pl.col("NOx") + 60 * slope, Hours=np.exp(slope))
    table = table.with_columns(pl.col("Hours") + np.random.default_rng(0).normal(0, 0.01, 1000))
    settings = SETTINGS | {"inputs": ["Hours"], "lags": [0], "tolerance": 30}
    report = softgauge_trainer.train(table, "NOx", **settings).report
    assert report.figures["rmse"] < report.figures["mean_rmse"] / 2
    assert "it may only share a trend with the target" in [check.headline for check in report.verdict.checks]


def echoed(table):
    return table.with_columns(Damped=pl.col("NOx").rolling_mean(2, min_samples=1))


def test_a_leak_fails_every_later_judgement_even_of_a_file_without_a_verdict():
    past = echoed(readings(1000))
    honest = softgauge_trainer.train(past, "NOx", **SETTINGS | {"inputs": ["Load"], "tolerance": 20})
    leaking = softgauge_trainer.train(past, "NOx", **SETTINGS | {"inputs": ["Load", "Damped"], "lags": [0]})
    assert (
        "echoes the target's own reading (found at training)"
        in leaking.evaluate(echoed(LATER)).verdict.headline
    )
    compared = softgauge_trainer.compare({"honest": honest, "leaking": leaking}, echoed(LATER))
    assert (compared.ahead, compared.better, compared.outcome) == ("leaking", None, "fail")
    assert compared.headline.startswith("leaking has the smaller error, but it fails its verdict: it echoes")

    leaking.file = dataclasses.replace(leaking.file, spec=replace(leaking.spec, verdict=NOT_JUDGED))
    assert "Damped is an input, but it is a mean" in checks(leaking.evaluate(echoed(LATER)), "fail")


def test_only_a_tolerance_that_the_training_met_lifts_its_failure():
    strict = softgauge_trainer.train(readings(), "NOx", **SETTINGS | {"tolerance": NOISE})
    flawless = LATER.with_columns(NOx=strict.predict(LATER)["value"] + 0.3 * np.cos(np.arange(1200)))
    assert "does not meet the tolerance (found at training)" in strict.evaluate(flawless).verdict.headline
    assert "(found at training)" in strict.evaluate(flawless, tolerance=1.01 * NOISE).verdict.headline
    assert strict.evaluate(LATER, tolerance=2).verdict.headline.startswith("Passes")


def test_an_input_that_is_mostly_empty_is_named_and_all_are_scored_on_the_same_rows():
    def with_minor(table, seed):
        minor = np.random.default_rng(seed).normal(size=len(table))
        return worsened(table, 0.05 * minor).with_columns(Minor=minor)

    settings = SETTINGS | {"inputs": ["Load", "Ammonia", "Minor"]}
    sensor = softgauge_trainer.train(with_minor(readings(1500), 5), "NOx", **settings)
    report = sensor.evaluate(
        with_minor(LATER, 6).with_columns(Minor=pl.when(pl.int_range(1200) < 198).then("Minor"))
    )
    assert "Minor had no value for 83 %" in checks(report, "caution")
    for values in report.evidence.baselines.values():
        assert np.isfinite(values).sum() == report.figures["rows"] == 1200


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
    assert sensor.evaluate(readings()[100:700].with_columns(LATER["time"][:600])).evidence.seen.all()


def test_training_rows_without_times_are_known_and_meet_no_tighter_tolerance():
    def samples(seed):
        X = np.random.default_rng(seed).normal(size=(150, 7))
        return pl.DataFrame(X[:, 1:]).with_columns(y=3 * X[:, 1:].sum(axis=1) + X[:, 0])

    sensor = softgauge_trainer.train(samples(0), "y", model={"kind": "kelm", "C": 1e4, "width": 2})
    seen = sensor.evaluate(pl.concat([samples(1)[:40], samples(0)])).evidence.seen
    assert list(seen) == [False] * 40 + [True] * 150
    drawn = samples(0).sample(60, shuffle=True, seed=0).select(pl.all().round(2))
    seen = sensor.evaluate(pl.concat([samples(1)[:40].select(pl.all().round(2)), drawn])).evidence.seen
    assert list(seen) == [False] * 40 + [True] * 60
    assert not sensor.evaluate(samples(2).select(pl.all().round(0))).evidence.seen.any()
    assert "only on its training data" in sensor.evaluate(samples(0), tolerance=1.5).verdict.headline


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
