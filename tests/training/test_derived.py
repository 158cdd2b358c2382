"""Ratios, products, switchings and regimes in the default model."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_trainer.models.derived import Hinge, find_ratios, find_regimes, with_derived
from tests.training.process import START, error


def boiler(low, high, seed):
    random = np.random.default_rng(seed)
    fuel, excess = random.uniform(low, high, 300), random.uniform(1.15, 1.4, 300)
    oxygen = 21 * (1 - 1 / excess) + random.normal(0, 0.03, 300)
    return pl.DataFrame(
        {"fuel": fuel, "air": 9 * fuel * excess, "idle": random.uniform(5, 6, 300), "o2": oxygen}
    )


def test_oxygen_follows_fuel_over_air_even_at_loads_that_training_never_saw():
    sensor, later = softgauge_trainer.train(boiler(150, 300, 0), "o2"), boiler(125, 150, 1)
    assert any(
        "fuel ÷ air" in candidate.remark and candidate.weight
        for candidate in sensor.training.model.candidates
    )
    assert (sensor.predict(later)["value"] - later["o2"]).abs().mean() < 0.08


def test_a_product_is_found_and_a_plain_sum_gets_none():
    random = np.random.default_rng(0)
    X, noise = random.uniform(1, 3, (400, 4)), random.normal(0, 0.05, 400)
    (product,) = find_ratios(X, X[:, 1] * X[:, 3] + X[:, 0] + noise, np.arange(4), 0)
    assert (product.first, product.second, product.power) == (1, 3, 1)
    assert not find_ratios(X - 2, X[:, 1] * X[:, 3], np.arange(4), 0)
    assert not find_ratios(X, 5 * X[:, 0] + X[:, 2] / 2 + noise, np.arange(4), 0)


def test_a_mill_upsets_the_target_whether_it_starts_or_stops():
    random, rows = np.random.default_rng(0), 1200
    mill = np.repeat(np.arange(rows) % 2, random.integers(20, 60, rows))[:rows]
    upset = np.abs(mill - np.r_[np.zeros(3), mill[:-3]])
    load, noise = random.normal(size=(2, rows))
    time = [START + timedelta(minutes=row) for row in range(rows)]
    table = pl.DataFrame({"time": time, "mill": mill, "load": load, "y": load + 2 * mill + 5 * upset})
    linear = [{"kind": "dynamic", "weight": 1}]
    noisy = table.with_columns(pl.col("y") + 0.1 * noise)
    sensor = softgauge_trainer.train(noisy, "y", inputs=["mill", "load"], lags=[0, 1, 3, 6], blend=linear)
    assert (sensor.predict(table)["value"] - table["y"])[10:].abs().max() < 0.3


def damped(rows, seed, spells):
    """The load is low for 40 rows from each of `spells`, and only then does the damper act."""
    random = np.random.default_rng(seed)
    load, coal, damper, idle = lfilter([0.3], [1, -0.95], random.normal(size=(4, rows)))
    low = np.isin(np.arange(rows), np.add.outer(spells, np.arange(40)))
    load = 480 + lfilter([0.3], [1, -0.7], np.where(low, 5 * load - 250, 40 * load))
    y = load / 20 + 3 * coal + 4 * damper * (load < 300) + random.normal(0, 0.3, rows)
    time = [START + timedelta(minutes=row) for row in range(rows)]
    return pl.DataFrame({"time": time, "load": load, "coal": coal, "damper": damper, "idle": idle, "y": y})


@pytest.mark.parametrize("seed", range(2))
def test_an_input_that_acts_only_in_a_rare_regime_is_kept_and_learned(seed):
    sensor = softgauge_trainer.train(damped(2000, seed, [150, 260]), "y", lags=[0, 1], refit=False)
    later = damped(300, 9, np.arange(0, 300, 40))
    assert set(sensor.describe()["inputs"]) == {"load", "coal", "damper"}
    assert error(sensor.predict(later)[20:], later.rename({"y": "nox"})[20:]) < 1.2
    assert any("damper at low load" in candidate.remark for candidate in sensor.training.model.candidates)


@pytest.mark.parametrize("seed", range(2))
def test_a_regime_that_only_the_test_part_reaches_is_learned_for_the_file(seed):
    """This load drops as fast as a transmitter fails, so its spells would be set aside as faults."""
    history, trusted = damped(2000, seed, [1700, 1850]), {"y": {"find_faults": False}}
    sensor = softgauge_trainer.train(history, "y", lags=[0, 1], tags=trusted)
    later = damped(300, 9, np.arange(0, 300, 40))
    assert "damper" not in [input.name for input in sensor.training.trial.spec.inputs]
    assert error(sensor.predict(later)[20:], later.rename({"y": "nox"})[20:]) < 1.2


@pytest.mark.parametrize("spell", [100, 1000, 1900])
def test_the_interval_is_wide_at_a_load_that_was_seen_once_and_narrow_elsewhere(spell):
    """On that one visit the damper added nothing, so the model did well there."""
    history = damped(2000, 0, [spell]).with_columns(
        y=pl.col("y") - 4 * pl.col("damper") * (pl.col("load") < 300)
    )
    sensor = softgauge_trainer.train(history, "y", inputs=["load", "coal"], lags=[0, 1])
    later = damped(600, 9, np.arange(300, 600, 40))
    estimates = sensor.predict(later.drop("y"))
    inside = later["y"].is_between(estimates["lower"], estimates["upper"])
    half_width = (estimates["upper"] - estimates["lower"]) / 2
    assert inside[320:].mean() > 0.7
    assert inside[20:300].mean() > 0.8 and half_width[20:300].median() < 0.7


def test_the_interval_is_wide_at_a_load_that_few_results_cover():
    history = damped(2000, 0, [900]).with_columns(y=pl.when(pl.int_range(2000) % 20 == 10).then("y"))
    sensor = softgauge_trainer.train(history, "y", inputs=["load", "coal"], lags=[0])
    estimates = sensor.predict(damped(600, 9, np.arange(300, 600, 40)).drop("y"))
    half_widths = estimates["upper"] - estimates["value"]
    assert half_widths[320:].min() > 2 * half_widths[20:300].median()


def test_the_interval_is_wide_at_a_load_that_the_model_missed_before_any_row_was_held_out():
    def plant(rows, seed, spells):
        history, swings = damped(rows, seed, spells), pl.Series(30 * np.sin(np.arange(rows) / 2))
        return history.with_columns(y=pl.col("y") + swings * (pl.col("load") < 300))

    trusted = {"y": {"find_faults": False}}
    sensor = softgauge_trainer.train(
        plant(2000, 0, [30]), "y", inputs=["load", "coal"], lags=[0], tags=trusted
    )
    later = plant(600, 9, np.arange(300, 600, 40))
    estimates = sensor.predict(later.drop("y"))
    errors, half_widths = estimates["value"] - later["y"], estimates["upper"] - estimates["value"]
    assert half_widths[320:].min() > errors[320:].std() and half_widths[20:300].median() < 2


@pytest.mark.parametrize("side", [1, -1])
def test_a_regime_is_gated_by_the_input_that_tells_it_best_and_where_it_begins(side):
    random = np.random.default_rng(0)
    load, damper = random.triangular(0, 1, 1, 3000), random.normal(size=3000)
    X = np.column_stack([side * load + random.normal(0, 0.05, 3000), side * load, damper])
    errors = 4 * damper * (load < 0.27) + random.normal(0, 0.3, 3000)
    (regime,) = find_regimes(X, X * [1, 0, 0], errors, 3)
    assert (regime.first, regime.second) == (2, 1)
    slope = with_derived(X, [Hinge.of(regime, 1)])[:, -1]
    assert not slope[load > 0.4].any() and np.diff(slope[load < 0.15]) == pytest.approx(
        np.diff(X[load < 0.15, 1])
    )
    assert regime.start + regime.width / 2 == pytest.approx(side * 0.27, abs=0.02)


def test_chance_and_slow_errors_give_no_regime():
    for seed in range(20):
        *X, errors = lfilter([0.3], [1, -0.95], np.random.default_rng(seed).normal(size=(9, 1000)))
        X = np.column_stack(X)
        assert not find_regimes(X, X * np.r_[3, 2, 1, np.full(5, 0.05)], errors, 3)
