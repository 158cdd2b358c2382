"""Data that could fool the trainer: leaks of the target, repeated rows and bad stretches."""

import tomllib
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_trainer.history import from_frame
from softgauge_trainer.plant.unit import simulate_unit
from softgauge_trainer.preparation.dataset import prepare
from softgauge_trainer.preparation.faults import SHORTEST_FREEZE_TICKS, still_limit
from softgauge_trainer.preparation.leaks import find_leaks
from softgauge_trainer.preparation.repeats import first_of_each
from softgauge_trainer.recipes.recipe import Recipe
from tests.training.process import START, changed

ROWS = 1500
LINEAR = {"model": "linear", "lags": [0]}


def plant(seed=0, noise=1.0):
    """`nox` follows `inlet`, an analyser with noise of its own, and `flow`. It does not follow `o2`."""
    random = np.random.default_rng(seed)
    inlet, flow, o2 = lfilter([0.25], [1, -0.97], random.normal(size=(3, ROWS + 200)))[:, 200:]
    tags = {
        "time": [START + timedelta(minutes=row) for row in range(ROWS)],
        "inlet": (400 + 30 * inlet + random.normal(size=ROWS)).round(1),
        "flow": (1000 + 80 * flow).round(1),
        "o2": (5 + 0.7 * o2).round(2),
        "nox": (60 + 6 * inlet + 3 * flow + random.normal(0, noise, ROWS)).round(2),
    }
    return pl.DataFrame(tags)


def leaks(table, timed=True):
    tags = table.drop("time", "nox")
    return find_leaks(tags.to_numpy(), table["nox"].to_numpy(), tags.columns, "nox", timed)


def prepared(table, target="nox", **settings):
    return prepare(from_frame(table), Recipe(target=target, **settings))


NOX, ROW = pl.col("nox"), pl.int_range(pl.len())
LEAKS = {
    "ppm": (NOX / 2.05).round(1),
    "deviation": 50 - NOX,
    "corrected": (NOX * 15 / (21 - pl.col("o2"))).round(2),
    "mass flow": (NOX * pl.col("flow") / 1000).round(2),
    "corrected mass flow": NOX * pl.col("flow") / (21 - pl.col("o2")),
    "efficiency": (100 * (1 - NOX / pl.col("inlet"))).round(2),
    "removed": pl.col("inlet") - NOX,
    "rolling mean": NOX.rolling_mean(10).round(2),
    "hourly ppm": pl.when(ROW % 60 == 0).then(NOX.rolling_mean(60) / 2.05).forward_fill(),
    "damped": NOX.ewm_mean(alpha=0.1, adjust=False).round(2),
    "late copy": NOX.shift(7),
    "early copy": NOX.shift(-3) * 2,
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_found_and_its_operands_stay(name):
    assert list(leaks(plant().with_columns(extra=LEAKS[name]))) == ["extra"]


LONE_LEAKS = {
    "mean of corrected": LEAKS["corrected"].rolling_mean(10).round(2),
    "damped mass flow": LEAKS["mass flow"].ewm_mean(alpha=0.1, adjust=False),
    "half-hourly mass": pl.when(ROW % 30 == 0).then(LEAKS["mass flow"].rolling_mean(30)).forward_fill(),
    "slowly scanned": pl.when(ROW % 4 == 0).then(LEAKS["mass flow"]).forward_fill(),
    "control error": NOX - 55 - 3 * (ROW // 100 % 4),
    "rate": (60 * NOX.diff()).round(1),
    "change in an hour": NOX.diff(30),
    "deviation from its mean": (NOX - NOX.rolling_mean(6)).round(2),
    "deviation from a long mean": (NOX.rolling_mean(120) - NOX).round(2),
    "daily total": (NOX / 60).cum_sum().over(ROW // 720),
    "mean since the hour began": (NOX.cum_sum() / NOX.cum_count()).over(ROW // 60).round(2),
    "median in ppm": (NOX.rolling_median(9) / 2.05).round(2),
    "median of earlier readings": NOX.rolling_median(25).shift(1),
    "higher side": pl.max_horizontal(NOX, NOX.reverse()),
}


@pytest.mark.parametrize("name", LONE_LEAKS)
def test_a_leak_is_found_without_the_tag_that_it_was_made_from(name):
    assert list(leaks(plant().with_columns(extra=LONE_LEAKS[name]))) == ["extra"]


@pytest.mark.parametrize("noise", [0, 1])
def test_damped_and_held_inputs_are_no_leaks(noise):
    damped = pl.col("inlet", "flow").ewm_mean(alpha=0.1, adjust=False).name.suffix(" damped")
    held = pl.when(ROW % 5 == 0).then(pl.col("inlet")).forward_fill()
    assert not leaks(plant(noise=noise).with_columns(damped, held=held))


def test_leaks_do_not_hide_each_other():
    assert set(leaks(plant(1).with_columns(**LEAKS))) == set(LEAKS)


def test_a_leak_whose_factor_is_not_exported_is_known_by_the_noise():
    found = leaks(plant().with_columns(extra=LEAKS["corrected"]).drop("o2"))
    assert found == {"extra": "it carries the noise of the target's own reading"}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("noise", [0, 0.05, 1])
def test_true_inputs_are_no_leaks_however_well_they_fit(noise, timed):
    assert not leaks(plant(noise=noise), timed)
    exact = plant().with_columns(nox=0.2 * pl.col("inlet") + 0.04 * pl.col("flow") - 50)
    assert not leaks(exact, timed)


def test_a_leak_is_left_out_unless_named_and_then_fails():
    table = plant().with_columns(tonnes=LEAKS["mass flow"])
    free = softgauge_trainer.train(table, "nox", **LINEAR)
    assert "tonnes" not in free.training.model.rows.inputs
    assert "tonnes was left out: it is computed from the target and flow." in str(free.report)
    named = softgauge_trainer.train(table, "nox", inputs=["inlet", "tonnes"], tolerance=50, **LINEAR)
    assert named.report.verdict.headline.startswith("Fails: it echoes the target's own reading")


def test_an_error_below_the_noise_fails():
    table = plant(noise=3).with_columns(rest=NOX - 0.2 * pl.col("inlet") - 0.04 * pl.col("flow"))
    sensor = softgauge_trainer.train(table, "nox", inputs=["inlet", "flow", "rest"], **LINEAR)
    assert "below the noise of the target's own reading" in str(sensor.evaluate(table, tolerance=5))


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("copied", [300, 100])
def test_one_of_each_repeated_row_is_kept(jitter, copied):
    random = np.random.default_rng(0)
    which = random.permutation(np.r_[np.arange(300), np.tile(np.arange(copied), 4)])
    table = random.normal(size=(300, 5))[which] + random.normal(0, jitter, (len(which), 5))
    assert sorted(which[first_of_each(table, timed=False)]) == list(range(300))


def test_a_shuffled_sample_number_hides_no_copy():
    random = np.random.default_rng(0)
    table = np.column_stack([random.permutation(600), np.tile(random.normal(size=(200, 4)), (3, 1))])
    assert first_of_each(table, timed=False).sum() == 200


def test_rows_that_agree_by_chance_are_kept():
    random = np.random.default_rng(0)
    x, settings = random.normal(size=3000), random.integers(0, 4, (3000, 2))
    for table in (
        np.column_stack([x, 2 * x]),
        np.column_stack([x, x + random.normal(size=3000)]).round(1),
        np.column_stack([settings, settings.sum(axis=1) + random.normal(0, 0.3, 3000)]),
    ):
        assert first_of_each(table, timed=False).all()


def test_a_block_pasted_twice_is_not_tested_on():
    table = plant()
    table = pl.concat([table[:1100], table[200:600]]).with_columns(table["time"])
    assert prepared(table).test.ticks[-1] == 1099


FAULTS = {
    "bias": ("inlet", lambda values: values + 90),
    "far off": ("inlet", lambda values: values * 3),
    "stuck with noise": ("inlet", lambda values: 400 + np.random.default_rng(0).normal(size=len(values))),
    "target's span": ("nox", lambda values: values * 1.3),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_stretch_is_found(fault):
    tag, change = FAULTS[fault]
    dataset = prepared(changed(plant(noise=0.5), tag, slice(500, 800), change))
    (stretch,) = dataset.stretches
    assert abs(stretch.first - 500) < 25 and abs(stretch.last - 800) < 25 and not stretch.lasting
    assert dataset.signals.input("inlet").high < 560


def test_faults_of_two_tags_far_apart_do_not_hide_each_other():
    table = changed(plant(noise=0.3), "inlet", slice(150, 300), lambda values: values + 90)
    table = changed(table, "flow", slice(650, 950), lambda values: values - 300)
    assert [round(stretch.first / 50) * 50 for stretch in prepared(table).stretches] == [150, 650]


def test_a_bad_stretch_is_not_learned_and_its_omission_is_proposed():
    table = changed(plant(), "inlet", slice(480, 780), FAULTS["bias"][1])
    sensor = softgauge_trainer.train(table, "nox", **LINEAR)
    gains = {effect.input: effect.gain for effect in sensor.training.effects}
    assert gains["inlet"] == pytest.approx(0.2, rel=0.05)
    (lines,) = (check.lines for check in sensor.report.verdict.checks if check.lines)
    (omit,) = tomllib.loads(lines)["omit"]
    assert (omit["from"], omit["to"]) == ("2026-03-01 08:00+00:00", "2026-03-01 13:00+00:00")
    assert not softgauge_trainer.train(table, "nox", omit=[omit], **LINEAR).training.dataset.stretches


def test_an_omission_that_misses_the_data_is_a_caution_unless_its_rows_were_cut_off():
    def cautioned(**settings):
        verdict = softgauge_trainer.train(plant(), "nox", omit=[omit], **settings, **LINEAR).report.verdict
        return any(check.outcome == "caution" and "omits nothing" in check.text for check in verdict.checks)

    omit = {"from": "2026-02-28 08:00", "to": "2026-02-28 09:00"}
    assert cautioned() and not cautioned(start="2026-03-01 01:00")


def test_a_mistyped_value_is_named_and_frequent_peaks_are_kept():
    report = softgauge_trainer.train(changed(plant(), "nox", 1400, lambda _: 6012), "nox", **LINEAR).report
    assert report.figures["rmse"] < 1.2 and "6012 (2026-03-01 23:20)" in str(report)
    peaks = changed(plant(), "nox", slice(0, -1, 50), lambda values: 20 * values)
    assert len(prepared(peaks).labels) == ROWS


def test_an_evaluation_says_when_much_of_its_target_was_frozen():
    sensor = softgauge_trainer.train(plant(), "nox", **LINEAR)
    frozen = changed(plant(), "nox", slice(600, None), lambda values: values[0])
    assert "more measurements, as the target was frozen" in str(sensor.evaluate(frozen))


def test_a_target_that_is_constant_in_the_training_part_is_refused():
    with pytest.raises(softgauge_trainer.InputError, match="constant in the training part"):
        dead = changed(plant(), "nox", slice(None), lambda _: 6.25 * (np.arange(ROWS) // 300 == 3))
        softgauge_trainer.train(dead, "nox")


def test_a_lasting_change_is_the_new_state():
    table = changed(plant(), "nox", slice(1050, None), lambda values: values + 20)
    sensor = softgauge_trainer.train(table, "nox", **LINEAR)
    assert "Since 2026-03-01 17:30, nox follows the inputs differently" in str(sensor.report)
    assert sensor.figures["trained_until"] == table["time"][-1].timestamp()


def test_a_rare_load_on_a_curve_is_no_fault():
    dip = 500 * np.exp(-(((np.arange(ROWS) - 600) / 80) ** 2))
    table = plant().with_columns(flow=pl.col("flow") - dip)
    assert not prepared(table.with_columns(nox=NOX + ((pl.col("flow") - 1000) / 80) ** 2)).stretches


@pytest.mark.parametrize("target", ["Outlet NOx", "Main steam flow"])
def test_the_simulated_unit_is_honest(target):
    dataset = prepared(simulate_unit(86400, 30).frame(), target)
    assert not (dataset.leaks or dataset.stretches) and "Inlet NOx" in dataset.candidates


def test_a_lively_tag_that_stopped_once_has_stuck_and_one_that_returns_rests():
    readings = np.random.default_rng(0).normal(size=2000)
    readings[100:200] = 5
    assert still_limit(readings) == SHORTEST_FREEZE_TICKS
    readings[900:1000] = 5
    assert still_limit(readings) == 200


@pytest.mark.parametrize("hours", [2, 3, 24])
def test_a_long_freeze_of_a_coarse_reading_sets_no_limit_of_its_own(hours):
    readings = (3 + np.sin(np.arange(20_000) / 40) + np.random.default_rng(0).normal(0, 0.03, 20_000)).round(
        1
    )
    readings[5000 : 5000 + 60 * hours] = readings[5000]
    assert still_limit(readings) < 100
