"""The error budget of trained sensors, through `train` and `predict`."""

import numpy as np
import polars as pl
import pytest

import softgauge_trainer as softgauge
from softgauge_trainer.plant.timeline import DAY
from tests.plant.examples import softgauge as command

START = np.datetime64("2026-01-01", "ms")
CHEAP = {"model": "linear", "lags": [0], "inputs": ["a", "b", "minor"]}


def plant(rows, seed, start=0, hidden=0.0):
    random = np.random.default_rng(seed)
    a, b, minor, unseen = (
        np.convolve(random.normal(size=rows + 99), 0.95 ** np.arange(100), "valid") * 0.31 for _ in range(4)
    )
    y = 100 + 10 * a + 5 * b + 0.2 * minor + hidden * unseen + random.normal(0, 0.4, rows)
    times = START + (start + np.arange(rows)) * np.timedelta64(60, "s")
    return pl.DataFrame({"time": times, "a": 50 + a, "b": 50 + b, "minor": 50 + minor, "y": y})


def after(table, row, **columns):
    late = pl.int_range(pl.len()) >= row
    return table.with_columns(
        pl.when(late).then(values).otherwise(name).alias(name) for name, values in columns.items()
    )


def half_width(estimates):
    return ((estimates["upper"] - estimates["lower"]) / 2).to_numpy()


@pytest.fixture(scope="module")
def blind():
    return softgauge.train(plant(2000, 0), "y", **CHEAP)


@pytest.fixture(scope="module")
def analysed():
    return softgauge.train(plant(1500, 0, hidden=2), "y", reference={"every": "1min"}, **CHEAP)


def test_a_minor_input_is_done_without_and_the_report_gives_each_loss(blind, tmp_path):
    new = plant(600, 1, 2000)
    minor, main = (blind.predict(after(new, 100, **{tag: pl.lit(None)}))[200:] for tag in ("minor", "a"))
    assert (set(minor["quality"]), set(minor["flags"]), set(main["quality"])) == (
        {"good"},
        {"held:minor"},
        {"bad"},
    )
    assert ((minor["value"] - new["y"][200:]).abs() <= half_width(minor)).mean() > 0.85
    blind.report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<small>goes on</small>") == 1


def test_an_input_that_sticks_with_its_noise_on_is_found(blind):
    noise = pl.Series(50 + np.random.default_rng(0).normal(0, 0.01, 600))
    assert set(blind.predict(after(plant(600, 1, 2000), 100, a=noise))["reason"][200:]) == {"frozen:a"}


def test_an_input_that_is_scanned_far_less_often_than_in_training_is_doubted_between_its_scans():
    def each_second(table):
        return table.with_columns(time=pl.Series(START + np.arange(len(table)) * np.timedelta64(1, "s")))

    sensor = softgauge.train(each_second(plant(2000, 0)), "y", **CHEAP)
    new = each_second(plant(600, 1))
    scanned = new.with_columns(pl.col("a").gather(pl.int_range(pl.len()) // 15 * 15))
    estimates = sensor.predict(scanned.drop("y"))
    stale = np.arange(600) % 15 > 3
    assert set(estimates["reason"].filter(stale)) == {"frozen:a"}
    assert np.mean((np.abs((estimates["value"] - new["y"]).to_numpy()) < half_width(estimates))[stale]) > 0.8


def test_a_combination_of_inputs_that_training_never_saw_is_not_good_and_wrong():
    def curved(table):
        a, b = pl.col("a") - 50, pl.col("b") - 50
        return table.with_columns(pl.col("y") + 4 * a * b + 2 * a**2)

    past = curved(plant(3000, 0)).filter((pl.col("a") - 50).abs() + (pl.col("b") - 50).abs() < 2).drop("time")
    sensor = softgauge.train(past, "y", inputs=["a", "b"])
    corners = pl.DataFrame({"a": [50.0, 51.9, 48.1, 51.9], "b": [50.0, 51.9, 51.9, 48.1]})
    truth = curved(corners.with_columns(y=100 + 10 * (pl.col("a") - 50) + 5 * (pl.col("b") - 50)))["y"]
    estimates = sensor.predict(corners)
    assert estimates["reason"].to_list()[:2] == [None, "extrapolating"]
    assert ((estimates["value"] - truth).abs() <= 1.5 * half_width(estimates)).all()


def test_a_flow_in_a_free_ratio_to_the_load_is_doubted_when_it_lags_behind_the_loads_moves():
    def unit(rows, seed, start):
        random = np.random.default_rng(seed)
        load = np.repeat(random.uniform(120, 260, rows // 30), 30) + random.normal(0, 0.5, rows)
        flow = load * np.repeat(random.uniform(0.5, 1.1, rows // 75), 75) + random.normal(0, 0.5, rows)
        y = 0.1 * load - 0.2 * flow + random.normal(0, 0.3, rows)
        times = START + (start + np.arange(rows)) * np.timedelta64(60, "s")
        return pl.DataFrame({"time": times, "load": load, "flow": flow, "y": y})

    sensor = softgauge.train(unit(4500, 0, 0), "y", model="linear", lags=[0], inputs=["load", "flow"])
    new = unit(900, 1, 4500).drop("y")
    late = sensor.predict(after(new, 300, flow=pl.col("flow").shift(12)))
    assert set(sensor.predict(new)["quality"]) == {"good"}
    assert set(late["reason"][500:]) == {"frozen:flow"}


def test_training_knows_twin_probes_and_an_input_that_is_moved_now_and_then():
    random, table = np.random.default_rng(0), plant(6000, 0)
    damper = np.repeat(random.uniform(20, 80, 200), random.integers(60, 200, 200))[:6000]
    table = table.with_columns(
        twin=pl.col("a") + random.normal(0, 0.05, 6000),
        other=3 * pl.col("a") + random.normal(0, 0.5, 6000),
        minor=damper + random.normal(0, 0.1, 6000),
    )
    a, _, minor = softgauge.train(table, "y", **CHEAP).spec.inputs
    assert [(each.terms[1].input, each.twin) for each in a.relations] == [("twin", True), ("other", False)]
    assert 200 < minor.doubt.dwell.ticks < 800


def test_an_input_keeps_a_close_relation_without_any_one_of_its_witnesses():
    random, table = np.random.default_rng(0), plant(4000, 0)
    load = plant(4000, 1)["a"]
    flows = {"air": load + table["a"], "fan": load + table["a"], "load": load, "steam": load}
    table = table.with_columns(**{name: flow + random.normal(0, 0.1, 4000) for name, flow in flows.items()})
    relations = softgauge.train(table, "y", **CHEAP).spec.inputs[0].relations
    for failed in flows:
        left = [each for each in relations if failed not in [term.input for term in each.terms]]
        assert left[0].limit < 2 * relations[0].limit


def test_a_sensor_ages_by_as_much_as_its_errors_wandered(blind):
    wandering = softgauge.train(
        plant(2000, 0, hidden=3).with_columns(pl.col("y") + pl.int_range(2000) / 400), "y", **CHEAP
    )
    steady, drifting = (
        [half_width(sensor.predict(plant(5, 1, 2000 + days * DAY // 60)))[0] for days in (0, 1, 3650, 7300)]
        for sensor in (blind, wandering)
    )
    assert steady[1] < 1.1 * steady[0] and drifting[1] > 1.15 * drifting[0]
    assert steady[3] == pytest.approx(steady[2]) and steady[2] > 2 * steady[0]


def test_the_interval_is_calibrated_on_the_filter_that_runs(analysed):
    new = plant(2000, 1, 1500, hidden=2)
    estimates = analysed.predict(new)[5:]
    assert (estimates["quality"] == "good").mean() > 0.98
    assert 0.87 < ((estimates["value"] - new["y"][5:]).abs() <= half_width(estimates)).mean() < 0.93


def test_a_trained_sensor_finds_its_analyser_stuck(analysed):
    noise = pl.Series(100 + np.random.default_rng(0).normal(0, 0.4, 600))
    reasons = analysed.predict(after(plant(600, 1, 1500, hidden=2), 100, y=noise))["reason"][220:]
    assert set(reasons) == {"frozen:y"}


def test_an_analyser_recorded_on_change_replays_as_one_recorded_on_every_row(tmp_path):
    table = plant(1500, 0).with_columns(pl.col("y").truediv(10).round() * 10)
    sensor = softgauge.train(table[:1200], "y", reference={"every": "1min"}, **CHEAP)
    long = (
        table[1200:]
        .unpivot(index="time", variable_name="tag")
        .filter(pl.col("value").diff().fill_null(1) != 0)
    )
    long.sort("time").write_csv(tmp_path / "changes.csv")
    wide, changes = sensor.predict(table[1200:]), sensor.predict(tmp_path / "changes.csv")
    assert wide["quality"].to_list() == changes["quality"].to_list()
    np.testing.assert_allclose(wide["value"], changes["value"])


def test_predict_thins_a_dense_target_unless_told_not_to_and_leaves_sparse_results(tmp_path):
    sensor = softgauge.train(plant(1500, 0, hidden=2), "y", reference={"every": "1h"}, **CHEAP)
    new = plant(600, 1, 1500, hidden=2)
    hourly = new.with_columns(y=pl.when(pl.int_range(pl.len()) % 60 == 0).then("y"))
    thinned, every = sensor.predict(new), sensor.predict(new, all_references=True)
    assert thinned.equals(sensor.predict(hourly)) and thinned.equals(
        sensor.predict(hourly, all_references=True)
    )
    assert (every["value"] - new["y"]).std() < 0.7 * (thinned["value"] - new["y"]).std()
    sensor.save(tmp_path / "y.onnx")
    new.write_csv(tmp_path / "new.csv")
    said = command("predict", tmp_path / "y.onnx", tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    assert "590 values of y were left out" in said


def test_two_tags_that_imply_an_input_only_together_are_its_witnesses():
    table, flow = plant(2000, 0), plant(2000, 1)["a"]
    noise = np.random.default_rng(9).normal(0, 0.1, 2000)
    table = table.with_columns(feed=3 * flow, reflux=3 * flow + pl.col("a") + noise)
    assert {each.name for each in softgauge.train(table, "y", **CHEAP).spec.witnesses} == {"feed", "reflux"}


def test_a_tag_that_is_no_input_witnesses_a_creep_but_a_copy_of_the_input_does_not(tmp_path):
    def export(rows, seed, start=0):
        table, noise = plant(rows, seed, start), np.random.default_rng(seed + 9).normal(0, 0.1, rows)
        return table.with_columns(steam=3 * pl.col("a") + noise, a_in_kg=(1000 * pl.col("a")).round())

    sensor, new = softgauge.train(export(2000, 0), "y", **CHEAP), export(600, 1, 2000)
    assert [witness.name for witness in sensor.spec.witnesses] == ["steam"]
    creeping = new.with_columns(pl.col("a") + pl.int_range(600) / 600)
    assert (
        set(sensor.predict(new)["quality"]) == set(sensor.predict(new.drop("steam"))["quality"]) == {"good"}
    )
    assert set(sensor.predict(creeping)["reason"][200:]) == {"outside_envelope:a"}
    sensor.report.save(tmp_path / "report.html")
    assert "No tag can vouch for b and minor" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_lost_input_matters_only_where_it_acts():
    table = plant(3000, 0).with_columns(
        y=pl.col("y") + 4 * (pl.col("minor") - 50) * (49 - pl.col("a")).clip(0)
    )
    sensor = softgauge.train(
        table[:2400], "y", **CHEAP | {"model": {"kind": "svr", "C": 30, "width": 3, "epsilon": 0.02}}
    )
    estimates = sensor.predict(after(table[2400:], 1, minor=pl.lit(None)))[100:]
    level = table["a"][2500:]
    assert set(estimates["quality"].filter(level < 48.3)) == {"uncertain"}
    assert (estimates["quality"].filter(level > 49.7) == "good").mean() > 0.9


def test_a_drift_that_ran_through_the_history_is_taken_to_go_on():
    drifting = plant(2000, 0).with_columns(pl.col("y") + pl.int_range(2000) / 1000)
    sensor = softgauge.train(drifting, "y", tolerance=4, **CHEAP)
    soon, late = (sensor.predict(plant(5, 1, 2000 + ticks)) for ticks in (0, 20_000))
    assert (set(soon["quality"]), set(late["reason"])) == ({"good"}, {"aged"})
    assert half_width(late)[0] > 20
