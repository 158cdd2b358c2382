"""`train` with nothing but data and a target."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import softgauge_trainer
from tests.training.process import DEAD_TIME, START, TIME_CONSTANT, changed, error, process, sampled

ROWS = 1000
REFERENCE = {"every": "10min", "delay": "3min"}
FUTURE = process(600, seed=1)


@pytest.fixture(scope="module")
def sensor():
    history = process(ROWS).with_columns(
        dead=pl.lit(3.0), fuel_in_kg=pl.col("fuel") * 1000, hours_run=pl.int_range(ROWS) / 60
    )
    return softgauge_trainer.train(history, "nox")


@pytest.fixture(scope="module")
def corrected():
    return softgauge_trainer.train(process(ROWS), "nox", reference=REFERENCE)


def test_keeps_the_true_inputs_alone(sensor):
    assert {tag.name for tag in sensor.spec.tags} == {"fuel", "air"}
    assert sensor.training.dataset.unfit == {
        "dead": "it is constant",
        "fuel_in_kg": "it duplicates fuel",
        "hours_run": "it only counts up",
    }


@pytest.mark.parametrize(("rows", "seed"), [(200, 1), (400, 0), (400, 2)])
def test_chance_effects_in_a_short_history_keep_no_idle_tag(rows, seed):
    short = softgauge_trainer.train(process(rows, seed), "nox", refit=False)
    assert {tag.name for tag in short.spec.tags} == {"fuel", "air"}


def test_finds_the_period_dynamics_and_gain(sensor):
    fuel = next(effect for effect in sensor.training.effects if effect.input == "fuel")
    assert sensor.spec.period == 60
    assert fuel.dead_time == pytest.approx(DEAD_TIME, abs=1)
    assert fuel.time_constant == pytest.approx(TIME_CONSTANT, abs=2)
    assert fuel.gain == pytest.approx(6, rel=0.1)


def test_comes_near_the_noise_with_a_calibrated_interval(sensor):
    estimates, truth = sensor.predict(FUTURE)[60:], FUTURE[60:]
    assert error(estimates, truth) < 1.6
    assert 0.85 <= truth["nox"].is_between(estimates["lower"], estimates["upper"]).mean() <= 0.97
    assert (estimates["quality"] == "good").mean() >= 0.95


@pytest.mark.parametrize("value", [-9999.0, 1e30])
def test_a_spike_gives_no_wild_value_and_is_flagged(sensor, value):
    estimates = sensor.predict(changed(FUTURE, "air", slice(200, 203), lambda _: value))
    low, high = FUTURE["nox"].min(), FUTURE["nox"].max()
    assert estimates["value"].is_between(2 * low - high, 2 * high - low).all()
    assert estimates["reason"][201] == "out_of_range:air"


def test_spikes_and_gaps_in_training_do_little_harm():
    history = changed(process(ROWS), "air", np.arange(50, ROWS, 170), lambda _: 99999.0)
    history = changed(history, "nox", np.arange(80, ROWS, 230), lambda _: -5000.0)
    history = changed(history, "fuel", slice(400, 430), lambda _: np.nan)
    estimates = softgauge_trainer.train(history, "nox").predict(FUTURE)
    assert error(estimates[60:], FUTURE[60:]) < 2.2


def test_finds_a_tank_slower_than_the_usual_reach():
    def tank(rows, seed):
        feed, noise = lfilter([0.3], [1, -0.95], np.random.default_rng(seed).normal(size=(2, rows + 400)))
        level = lfilter([*[0] * 70, 1 / 40], [1, 1 / 40 - 1], feed) + 0.03 * noise
        times = pl.Series([START + timedelta(hours=row) for row in range(rows)])
        return pl.DataFrame({"time": times, "feed": feed[400:], "nox": level[400:]})

    future = tank(700, 1)
    estimates = softgauge_trainer.train(tank(1500, 0), "nox").predict(future.drop("nox"))
    assert error(estimates[300:], future[300:]) < 0.2 * future["nox"].std()


def test_with_nothing_to_learn_it_stays_near_the_mean():
    noise = np.random.default_rng(3).normal(50, 1, 90)
    sensor = softgauge_trainer.train(process(90, idle=20).with_columns(nox=noise), "nox")
    values = sensor.predict(process(300, seed=1, idle=20).drop("nox"))["value"]
    assert ((values - 50) ** 2).mean() ** 0.5 < 0.35


def test_the_sensor_is_the_same_on_any_number_of_cores(monkeypatch):
    files = []
    for cores in (1, 3):
        monkeypatch.setattr("softgauge_trainer.numerics.parallel.cpu_count", lambda cores=cores: cores)
        files.append(softgauge_trainer.train(process(200), "nox").training.onnx)
    assert files[0] == files[1]


def test_racing_drops_members_and_no_accuracy(monkeypatch):
    whole = softgauge_trainer.train(process(ROWS), "nox")
    monkeypatch.setattr("softgauge_trainer.training.automatic.RACED_ROWS", ROWS // 2)
    raced = softgauge_trainer.train(process(ROWS), "nox")
    assert len(raced.training.model.candidates) < len(whole.training.model.candidates)
    assert raced.spec.figures["test_rmse"] < 1.03 * whole.spec.figures["test_rmse"]


def test_calls_out_a_twin_of_the_target():
    history = process(400)
    twin = history["nox"] + np.random.default_rng(2).normal(1, 0.5, len(history))
    sensor = softgauge_trainer.train(history.with_columns(spare=twin), "nox")
    assert "spare" not in {tag.name for tag in sensor.spec.tags}
    assert any("spare" in warning and "twin" in warning for warning in sensor.training.warnings)


def test_references_follow_a_drift_and_raise_the_alarm(corrected):
    drifted = changed(FUTURE, "nox", slice(None), lambda values: values + np.linspace(0, 20, len(values)))
    estimates = corrected.predict(sampled(drifted, 10))
    assert error(estimates[-200:], drifted[-200:]) < 3.5
    assert estimates["reason"][-1] == "drift"
    assert drifted["nox"].is_between(estimates["lower"], estimates["upper"])[-200:].mean() > 0.7


def test_references_correct_a_gain_and_not_only_a_bias():
    gains = 1 + 0.2 * np.sin(np.arange(ROWS) / 150)
    history = changed(process(ROWS), "nox", slice(None), lambda values: 200 + gains * (values - 200))
    corrected = softgauge_trainer.train(history, "nox", reference=REFERENCE)
    steeper = changed(FUTURE, "nox", slice(None), lambda values: 200 + 1.3 * (values - 200))
    unaided = corrected.predict(steeper.drop("nox"))[-200:]
    with_best_bias = (unaided["value"] - steeper["nox"][-200:]).std()
    assert error(corrected.predict(sampled(steeper, 10))[-200:], steeper[-200:]) < 0.7 * with_best_bias


def test_the_written_recipe_gives_the_same_sensor_without_torch(tmp_path):
    process(400).write_csv(tmp_path / "history.csv")
    command = [sys.executable, "-X", "importtime", "-c", "from softgauge_trainer.cli import main; main()"]
    for arguments in (["history.csv", "--target", "nox", "-o", "a.onnx"], ["a.toml", "-o", "b.onnx"]):
        done = subprocess.run([*command, "train", *arguments], cwd=tmp_path, check=True, capture_output=True)
        assert b" sklearn\n" in done.stderr and b" torch\n" not in done.stderr
    first, second = (softgauge_trainer.load(tmp_path / name).predict(FUTURE) for name in ("a.onnx", "b.onnx"))
    assert (first["value"] - second["value"]).abs().max() < 1e-3


def test_one_outage_of_an_input_does_not_rule_it_out():
    history = changed(process(ROWS), "fuel", slice(400, 480), lambda _: np.nan)
    sensor = softgauge_trainer.train(history, "nox", refit=False)
    assert {tag.name for tag in sensor.spec.tags} == {"fuel", "air"}


@pytest.mark.parametrize(("effect", "kept"), [(1, set()), (3, {"idle 0"})])
def test_a_tag_that_is_often_missing_stays_only_if_it_is_worth_its_gaps(effect, kept):
    """The larger effect is small beside the fuel's, but without it the error is half as large again."""
    history = process(600, idle=1).with_columns(nox=pl.col("nox") + effect * pl.col("idle 0"))
    for tag, start in ("fuel", 100), ("idle 0", 250):
        history = changed(history, tag, slice(start, start + 60), lambda _: np.nan)
    sensor = softgauge_trainer.train(history, "nox", refit=False)
    assert {tag.name for tag in sensor.spec.tags} == {"fuel", "air", *kept}


@pytest.mark.parametrize("real", [False, True])
def test_a_tag_that_only_shares_the_targets_trend_is_no_input(real):
    ramp, own = np.linspace(0, 30, 600), 0.5 * process(600, seed=5)["idle 0"]
    history = process(600, idle=0).with_columns(probe=ramp + own, nox=pl.col("nox") + ramp + 3 * own * real)
    sensor = softgauge_trainer.train(history, "nox", refit=False)
    assert ("probe" in sensor.describe()["inputs"]) == real
