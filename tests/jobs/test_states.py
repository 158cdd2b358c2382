"""Shutdowns, states, redundant probes, twins and physical limits, from `train` to `predict`."""

import numpy as np
import pytest

from tests.jobs.small_plant import NOISE, Sensor, during, future, history
from tests.plant.examples import rmse


def noisy(values, seed, size=0.01):
    return values + np.random.default_rng(seed).normal(0, size, len(values))


def test_a_shutdown_is_left_out_of_training_and_is_bad_live(tmp_path):
    def with_shutdown(columns, span):
        off = during(len(columns["y"]), span)
        return columns | {
            "load": noisy(300 - 280 * off, 3),
            "y": columns["y"] - 20 * off,
            "a": columns["a"] - 9 * off,
        }

    options = ("--running", "load > 100", "--inputs", "a,b", "--model", "linear", "--lags", "0")
    sensor = Sensor(tmp_path, with_shutdown(history()[0], (300, 700)), *options)
    assert sensor.spec.figures["train_rmse"] < 1.2 * NOISE
    assert sensor.spec.inputs[0].low > -2
    assert sensor.spec.tags[0].low > -1

    columns, truth = future()
    estimates = sensor(with_shutdown(columns, (100, 200)))
    assert np.flatnonzero(estimates["reason"] == "not_running").tolist() == list(range(100, 200))
    assert np.isnan(estimates["value"][100:200]).all()
    assert np.nanmax(np.abs(estimates["value"] - truth)) < NOISE


def test_a_declared_state_that_never_changed_in_training_is_watched(tmp_path):
    sensor = Sensor(tmp_path, history()[0] | {"mill": np.zeros(1500), "pump": np.ones(1500)}, states=["mill"])
    assert sensor.tags == {"a", "b", "mill"}
    estimates = sensor(future()[0] | {"mill": during(400, (100, 200))})
    assert np.flatnonzero(estimates["reason"] == "out_of_range:mill").tolist() == list(range(100, 200))
    assert np.isfinite(estimates["value"]).all()


def test_a_mill_that_starts_once_does_not_split_the_file(tmp_path):
    sensor = Sensor(tmp_path, history()[0] | {"mill": during(1500, (700, 1500))})
    assert sensor.tags >= {"a", "b"}


def with_probes(columns, tag, count):
    probes = {f"{tag}{n}": noisy(columns[tag], n) for n in range(1, count + 1)}
    return {name: values for name, values in columns.items() if name != tag} | probes


def test_an_inputs_probes_outvote_a_wrong_one_and_do_without_a_dead_one(tmp_path):
    rules = {"a": {"probes": ["a1", "a2", "a3"], "disagreement": 0.2}}
    sensor = Sensor(tmp_path, with_probes(history()[0], "a", 3), tags=rules)
    assert {input.name for input in sensor.spec.inputs} == {"a", "b"}

    columns, truth = future()
    columns = with_probes(columns, "a", 3)
    columns["a1"][50:100] += 1
    columns["a2"][150:250] = np.nan
    columns["a3"][200:250] = np.nan
    estimates = sensor(columns)
    assert np.abs(estimates["value"] - truth).max() < 3 * NOISE
    assert set(estimates["quality"]) == {"good"}
    assert np.flatnonzero(estimates["flags"] == "probes_disagree:a").tolist() == list(range(50, 100))


def test_a_targets_probes_are_never_inputs_nor_references_while_they_disagree(tmp_path):
    columns = with_probes(history()[0], "y", 2)
    columns["y2"][400:600] += 3
    rules = {"y": {"probes": ["y1", "y2"], "disagreement": 0.2}}
    sensor = Sensor(tmp_path, columns, tags=rules, reference={"every": "10s"})
    assert sensor.tags == {"a", "b"}
    assert sensor.spec.figures["train_rmse"] < 1.2 * NOISE

    columns, truth = future()
    columns = with_probes(columns, "y", 2)
    columns["y1"][50:100] = np.nan
    columns["y2"][200:300] += 0.5
    estimates = sensor(columns)
    assert np.abs(estimates["value"] - truth)[:301].max() < 2 * NOISE
    assert np.flatnonzero(estimates["quality"] != "good").tolist() == [0, *range(200, 301)]
    assert set(estimates["reason"][200:300]) == {"riding_through:y"}


def test_a_probe_of_the_target_is_refused_as_an_input(tmp_path):
    with pytest.raises(AssertionError, match="'y2' reads the target 'y' itself"):
        Sensor(
            tmp_path,
            with_probes(history()[0], "y", 2),
            inputs=["a", "y2"],
            tags={"y": {"probes": ["y1", "y2"]}},
        )


def test_an_undeclared_twin_is_left_out_and_named(tmp_path):
    columns, truth = history()
    sensor = Sensor(tmp_path, columns | {"standby analyser": noisy(truth, 3, NOISE) + 0.1})
    assert sensor.tags == {"a", "b"}
    assert "standby analyser was left out: it looks like a twin" in sensor.output


def test_estimates_and_intervals_keep_to_physical_limits(tmp_path):
    options = ("--minimum", "48", "--maximum", "52", "--model", "linear", "--lags", "0")
    sensor = Sensor(tmp_path, history()[0], *options)
    columns, truth = future()
    estimates = sensor(columns)
    assert (estimates["lower"].min(), estimates["upper"].max()) == (48, 52)
    assert rmse(estimates["value"] - truth.clip(48, 52)) < NOISE


def test_limits_in_the_wrong_order_are_refused(tmp_path):
    with pytest.raises(AssertionError, match="minimum must be below"):
        Sensor(tmp_path, history()[0], minimum=52, maximum=48)
