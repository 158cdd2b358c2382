"""Analysers that lie, and riding through them, from `train` to `predict`."""

import numpy as np
import pytest

from tests.jobs.small_plant import NOISE, Sensor, during, future, held, history, wander
from tests.plant.examples import rmse

ONLINE = {"every": "10s"}
LIES = {
    "frozen": held,
    "pinned": lambda y, flag: np.where(flag, 58.0, y),
    "zero": lambda y, flag: np.where(flag, 0.0, y),
    "about zero": lambda y, flag: np.where(flag, y / 100 - 0.5, y),
}
PURGE = {"valid_when": "not purge", "settle": "50s"}


def purged(columns, tag, *spans):
    """The tag reads air while the flag is up, and for five rows more."""
    rows = len(columns[tag])
    air = during(rows, *((start, stop + 5) for start, stop in spans))
    return columns | {tag: columns[tag] + 4 * air, "purge": during(rows, *spans)}


@pytest.fixture(scope="module", params=["honest history", "lying history"])
def online(request, tmp_path_factory):
    columns, _ = history()
    for start, lie in zip(range(100, 1100, 250), LIES.values(), strict=True):
        if request.param == "lying history":
            columns["y"] = lie(columns["y"], during(1500, (start, start + 80)))
    return Sensor(tmp_path_factory.mktemp("online"), columns, reference=ONLINE)


def test_lies_are_not_learned_and_no_reading_is_tested_on_itself(online):
    assert online.spec.figures["train_rmse"] == pytest.approx(NOISE, rel=0.2)
    assert online.spec.figures["test_rmse"] == pytest.approx(NOISE, rel=0.2)


@pytest.mark.parametrize("lie", LIES)
def test_an_undeclared_lie_is_never_a_reference(online, lie):
    columns, truth = future()
    estimates = online(columns | {"y": LIES[lie](columns["y"], during(400, (200, 300)))})
    assert np.abs(estimates["value"] - truth)[:300].max() < 2 * NOISE
    assert set(estimates["reason"][204:300]) == {"riding_through:y"}
    assert set(estimates["quality"][310:]) == {"good"}


def test_riding_through_never_hides_a_dead_input(online):
    columns, _ = future()
    name = online.spec.features[0].input
    dead = np.where(during(400, (150, 400)), -1000.0, columns[name])
    estimates = online(columns | {name: dead, "y": LIES["zero"](columns["y"], during(400, (200, 300)))})
    assert {reason.partition(":")[2] for reason in estimates["reason"][204:300]} == {name}
    assert all("riding_through:y" in flags for flags in estimates["flags"][204:300])


def test_a_coarse_reading_that_repeats_by_nature_is_not_frozen(tmp_path):
    columns, _ = history()
    sensor = Sensor(tmp_path, columns | {"y": columns["y"].round()}, reference=ONLINE)
    columns, _ = future()
    assert np.mean(sensor(columns | {"y": columns["y"].round()})["quality"] == "good") > 0.95


def test_a_target_is_not_believed_until_its_flag_has_settled(tmp_path):
    columns = purged(history()[0], "y", (100, 130), (600, 630), (1300, 1330))
    sensor = Sensor(tmp_path, columns, reference=ONLINE, tags={"y": PURGE})
    assert sensor.tags == {"a", "b"}
    assert sensor.spec.figures["train_rmse"] < 1.2 * NOISE

    columns, truth = future()
    estimates = sensor(purged(columns, "y", (200, 230)))
    assert np.abs(estimates["value"] - truth)[:236].max() < 2 * NOISE
    assert np.flatnonzero(estimates["reason"] == "riding_through:y").tolist() == list(range(200, 236))


def test_an_undeclared_purge_flag_is_found_by_its_name_and_its_effect(tmp_path):
    columns = history()[0]
    columns = purged(
        columns | {"y": columns["y"] / 5}, "y", *((start, start + 20) for start in range(100, 1500, 300))
    )
    sensor = Sensor(tmp_path, columns)
    assert sensor.tags == {"a", "b"}
    assert sensor.spec.figures["train_rmse"] < NOISE
    assert "y leaves its range whenever purge is set, so those readings were left out" in sensor.output

    columns["soot blower"] = columns.pop("purge")
    sensor = Sensor(tmp_path, columns)
    assert "soot blower" in sensor.tags
    assert "whenever soot blower is set, and the estimate does too" in sensor.output


def test_a_lost_target_is_ridden_through_then_bad_and_rejoined_without_a_jump(tmp_path):
    columns, _ = history()
    columns["y"] += wander(np.random.default_rng(5), 1500, memory=300)
    sensor = Sensor(tmp_path, columns, reference=ONLINE, tags={"y": {"ride_through": "10min"}})

    # While the analyser is out, the plant moves by 0.8 for a reason that no input shows.
    columns, truth = future()
    shift = np.interp(np.arange(400), [100, 150], [0, 0.8])
    out = during(400, (100, 150), (250, 350))
    estimates = sensor(columns | {"y": np.where(out, np.nan, columns["y"] + shift)})
    offset = estimates["value"] - truth
    assert set(estimates["quality"][101:150]) == {"uncertain"}
    assert estimates["width"][149] > 2 * estimates["width"][99]
    assert np.abs(np.diff(offset[145:200])).max() < 0.3
    assert offset[170:200].mean() == pytest.approx(0.8, abs=0.1)
    assert np.flatnonzero(estimates["reason"] == "analyser_lost:y").tolist() == list(range(310, 350))
    assert np.isnan(estimates["value"][310:350]).all()
    assert set(estimates["quality"][360:]) == {"good"}


@pytest.fixture(scope="module")
def with_analyser_input(tmp_path_factory):
    """`a` is an analyser. `c` is a rough stand-in for it."""
    columns = purged(history()[0], "a", (100, 130), (600, 630), (1300, 1330))
    columns["c"] = history()[0]["a"] + 0.1 * wander(np.random.default_rng(5), 1500)
    rules = {"a": PURGE | {"ride_through": "10min"}}
    return Sensor(tmp_path_factory.mktemp("input"), columns, inputs=["a", "b", "c"], tags=rules)


def test_an_analyser_input_is_ridden_through_on_the_other_inputs(with_analyser_input):
    assert with_analyser_input.spec.figures["train_rmse"] < 1.2 * NOISE
    columns, truth = future()
    columns["c"] = columns["a"] + 0.1 * wander(np.random.default_rng(6), 400)
    estimates = with_analyser_input(purged(columns, "a", (100, 140), (250, 350)))
    errors, ride = estimates["value"] - truth, slice(100, 145)
    assert set(estimates["reason"][ride]) == {"riding_through:a"}
    assert rmse(errors[ride]) < rmse(3 * (columns["a"][ride] - columns["a"][99])) / 2
    assert estimates["width"][144] > 3 * estimates["width"][99]
    assert abs(estimates["value"][145] - estimates["value"][144]) < np.abs(np.diff(truth)).max()
    assert np.abs(errors[160:250]).max() < NOISE
    assert np.flatnonzero(estimates["reason"] == "analyser_lost:a").tolist() == list(range(310, 355))


def test_a_sensor_that_reads_its_own_target_rides_through_data_without_it(tmp_path):
    sensor = Sensor(tmp_path, history()[0], target_lags=[1])
    columns, truth = future()
    estimates = sensor(columns | {"y": held(columns["y"], during(400, (200, 300)))})
    assert set(estimates["reason"][205:300]) == {"riding_through:y"}
    assert rmse(estimates["value"] - truth) < 2 * NOISE


def test_an_analyser_that_is_the_only_input_is_held_and_then_bad(tmp_path):
    sensor = Sensor(tmp_path, purged(history()[0], "a", (100, 130)), inputs=["a"], tags={"a": PURGE})
    reasons = sensor(purged(future()[0], "a", (200, 230)))["reason"]
    assert reasons[199:236].tolist() == ["", *["held:a"] * 6, *["unavailable:a"] * 29, ""]


@pytest.mark.parametrize(("name", "at_rest", "raised"), [("y_Invalid", 0, 1), ("y PctGood", 100, 0)])
def test_a_flag_of_the_instruments_own_health_marks_its_readings(tmp_path, name, at_rest, raised):
    columns, checks = history()[0], [(start, start + 20) for start in range(100, 1500, 150)]
    checked = during(len(columns["y"]), *checks)
    gas = np.quantile(columns["y"], 0.05)
    columns |= {"y": np.where(checked, gas, columns["y"]), name: np.where(checked, raised, at_rest)}
    sensor = Sensor(tmp_path, columns)
    assert sensor.tags == {"a", "b"} and sensor.spec.figures["train_rmse"] < 1.5 * NOISE


def test_an_alarm_on_the_target_is_no_input_and_costs_no_reading(tmp_path):
    columns = history()[0]
    sensor = Sensor(tmp_path, columns | {"y high": 1.0 * (columns["y"] > np.quantile(columns["y"], 0.9))})
    assert sensor.tags == {"a", "b"}
    assert "y high was left out" in sensor.output and "readings were left out" not in sensor.output
