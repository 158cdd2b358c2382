"""`train SENSOR DATA`, `compare` and `inspect SENSOR`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import softgauge_trainer as api
from softgauge_edge.sensor.batch_means import beats
from tests.data.unit import QUICK, QUICKLY, error_of, softgauge, unit
from tests.peers.browser import open_page

RELEASED = Path(__file__).with_name("format-1.onnx")
"""Trained by 0.1.0 on `unit()`: --target y --model pls --exclude idle --reference-every 8h --unit ppm."""


def aged(start="2026-03-01", seed=1, **settings):
    return unit(start=start, seed=seed, gain=3, **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retraining")
    api.train(unit(), "y", tolerance=1, unit="ppm", **QUICK).save(folder / "y.onnx")
    aged().to_csv(folder / "march.csv")
    aged("2026-04-01", seed=2).to_csv(folder / "april.csv")
    softgauge("train", folder / "y.onnx", folder / "march.csv")
    return folder


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_a_retrained_sensor_keeps_the_choices_and_learns_the_new_plant(here):
    new = api.load("y-new.onnx")
    assert error_of(new, aged(seed=3)) < 0.15
    assert (new.spec.unit, new.spec.recipe["tolerance"], new.describe()["model"]) == ("ppm", 1, "linear")
    softgauge("train", "y-new.toml", "-o", "again.onnx")
    assert "Did you mean 'idle'" in softgauge("train", "y.onnx", "march.csv", "--exclude", "idel", code=2)
    softgauge("train", "y.onnx", "march.csv", "--inputs", "a", "--model", "pls", "-o", "other.onnx")
    about = api.load("other.onnx").describe()
    assert (about["model"], list(about["inputs"]), about["asked"]["tolerance"]) == ("pls", ["a"], 1)


def test_inputs_are_chosen_afresh_and_exclusions_outlast_data_that_lacks_them():
    def table(seed, cause):
        rows = unit(seed=seed)
        return rows.assign(y=2 * rows.a + rows[cause] + rows.y % 0.1, echo=rows.a + rows.idle)

    omit = [{"from": "2026-01-06", "to": "2026-01-06 10:00", "tags": ["echo"]}]
    first = api.train(table(0, "b"), "y", exclude=["echo"], omit=omit, tags={"echo": {"sign": "+"}}, **QUICK)
    second = first.retrain(table(1, "idle").drop(columns="echo"))
    assert (set(first.describe()["inputs"]), set(second.describe()["inputs"])) == ({"a", "b"}, {"a", "idle"})
    assert "echo" not in second.retrain(table(2, "idle")).describe()["inputs"]


def test_units_and_names_outlast_a_gateways_export(tmp_path):
    unit().rename(columns={"a": "a B (t/h)"}).to_csv(tmp_path / "old.csv")
    old = api.train(tmp_path / "old.csv", "y", map={"a": "a B"}, reference={"window": "20min"}, **QUICK)
    new = old.retrain(aged())
    assert new.describe()["tags"]["a"]["unit"] == "t/h" and new.describe()["map"] == {"a": "a B"}


def test_a_sensor_of_the_first_release_is_described_retrained_and_compared(here):
    assert "every 8h" in softgauge("inspect", RELEASED)
    assert "does not record" in softgauge("train", RELEASED, "march.csv", "-o", "from-1.onnx")
    about = json.loads(softgauge("inspect", "from-1.onnx", "--json"))
    assert (about["model"], about["unit"], about["reference"]["every_s"]) == ("pls", "ppm", 8 * 3600)
    assert (
        json.loads(softgauge("compare", RELEASED, "from-1.onnx", "april.csv", "--json"))["better"]
        == "from-1.onnx"
    )


def test_inputs_that_were_kept_can_be_excluded_or_chosen_afresh(here):
    def inputs(*options):
        softgauge("train", RELEASED, "moved.csv", "-o", "moved.onnx", *options)
        return set(api.load("moved.onnx").describe()["inputs"])

    table = unit(seed=5)
    table.assign(y=table.y + 3 * table.idle).to_csv("moved.csv")
    assert inputs("--exclude", "b") == {"a"}
    assert inputs("--inputs", "auto") == {"a", "b", "idle"}


def test_a_sensor_is_described(here):
    about = json.loads(softgauge("inspect", "y.onnx", "--json"))
    assert (about["trained_from"], about["trained_until"]) == ("2026-01-05T00:00:00Z", "2026-01-09T03:50:00Z")
    assert (about["period_s"], about["inputs"]["a"]) == (600, [{"lag_s": 0, "time_constant_s": 0}])
    assert softgauge("inspect", "y.onnx").strip() == str(api.load("y.onnx"))
    assert "described alone" in softgauge("inspect", "y.onnx", "march.csv", code=2)


def test_the_better_sensor_is_named_as_it_was_typed(here):
    found = json.loads(softgauge("compare", "y.onnx", "./y-new.onnx", "april.csv", "--json"))
    assert (found["rows"], found["better"], found["warnings"]) == (600, "./y-new.onnx", [])
    assert found["rmse"]["y.onnx"] == pytest.approx(error_of(api.load("y.onnx"), aged("2026-04-01", 2)))
    assert api.compare(["y-new.onnx", "y-new.onnx"], "april.csv").better is None


def test_rows_that_a_sensor_has_seen_are_pointed_out(here):
    printed = softgauge("compare", "y.onnx", "y-new.onnx", "march.csv", "april.csv")
    assert "y-new.onnx has seen 600 of these" in printed and "On the 600 measurements new to all" in printed


def test_a_sensor_that_wins_only_on_its_own_rows_is_not_called_better(here):
    unit(40, "2026-05-01", seed=4).to_csv("may.csv")
    found = api.compare(["y.onnx", "y-new.onnx"], "march.csv")
    assert found.better is None and "only with data that it was trained on" in found.headline
    assert api.compare(["y.onnx", "y-new.onnx"], ["march.csv", "may.csv"]).ahead == "y.onnx"


def test_rows_are_paired_though_only_one_sensor_has_a_time_zone(here):
    zoned = api.train("march.csv", "y", timezone="Asia/Shanghai", tolerance=0.1, **QUICK)
    found = api.compare({"plain": api.load("y-new.onnx"), "zoned": zoned}, "april.csv")
    plain, zoned = found.figures["sensors"].values()
    assert found.rows == 600 and plain == plain | {key: zoned[key] for key in ("rmse", "within")}


def test_only_rows_that_all_estimate_count_whatever_their_periods(here):
    table = aged("2026-04-01", 2)
    slow = api.train(aged(), "y", period="20min", inputs=["a", "b", "idle"], hold="0s", **QUICK)
    found = api.compare({"quick": api.load("y-new.onnx"), "slow": slow}, table)
    assert 300 <= found.rows <= 301 and found.better is None and max(found.rmse.values()) < 0.12
    broken = api.compare({"quick": api.load("y-new.onnx"), "slow": slow}, table.assign(a=table.a[:400]))
    assert 200 <= broken.rows <= 201


def test_sensors_of_different_targets_are_not_compared(here):
    other = api.train(unit(), "b", **QUICK)
    with pytest.raises(api.InputError, match="one target"):
        api.compare({"y": api.load("y.onnx"), "b": other}, "april.csv")
    assert "two or more" in softgauge("compare", "y.onnx", "april.csv", code=2)


@pytest.mark.parametrize("memory", [0.99, 0.998])
@pytest.mark.parametrize("noise", [0, 2])
def test_slow_errors_seldom_pass_for_a_difference_and_a_real_one_is_found(noise, memory):
    def slow():
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=4000))[2000:]

    random = np.random.default_rng(0)
    shared = noise * random.normal(size=2000)
    pairs = [(shared + slow(), shared + slow()) for _ in range(200)]
    assert np.mean([beats(a, b) or beats(b, a) for a, b in pairs]) <= 0.1
    assert np.mean([beats(a, 3 * b) for a, b in pairs]) >= (0.95 if memory == 0.99 else 0.7)
    white = random.normal(size=2000)
    assert beats(white, white + np.linspace(0, 2, 2000))


def test_the_page_draws_and_shows_names_as_text(here, folder):
    sensors = {"<b>old</b>": api.load("y.onnx"), "new": api.load("y-new.onnx")}
    with open_page(api.compare(sensors, "april.csv").save(folder / "both.html").as_uri()) as page:
        page.wait_for_selector("body.drawn")
        assert page.inner_text("#verdict h2").startswith("new is better, by more than chance")
        page.hover(".trend")
        assert "<b>old</b> " in page.inner_text(".readout")


def test_a_reference_interval_that_no_file_can_hold_is_refused_at_once(tmp_path):
    unit(period="100ms").to_csv(data := tmp_path / "unit.csv")
    command = ["train", data, "--target", "y", "-o", tmp_path / "y.onnx", *QUICKLY]
    assert "over 10,000,000 periods" in softgauge(*command, "--reference-every", "30d", code=2)
