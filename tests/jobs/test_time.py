"""Lab results, analyser delays and horizons, from `train` to `predict`."""

import numpy as np
import pytest
from openpyxl import Workbook

from tests.jobs.small_plant import NOISE, Sensor, future, history, times
from tests.plant.examples import rmse

CHEAP = ("--model", "linear", "--lags", "0")
SHIFT = 60


def workbook(path, truth):
    """The mean of each shift of ten minutes, at its end."""
    ends = np.arange(SHIFT, len(truth), SHIFT)
    errors = np.random.default_rng(2).normal(0, NOISE, len(ends))
    book = Workbook()
    book.active.append(["Sampled", "y"])
    for end, time, error in zip(ends, times(ends).astype("datetime64[ns]"), errors, strict=True):
        book.active.append(
            [time.astype("datetime64[s]").item(), truth[end - SHIFT + 1 : end + 1].mean() + error]
        )
    book.save(path)
    return path


@pytest.fixture(scope="module")
def from_lab(tmp_path_factory):
    folder, (columns, truth) = tmp_path_factory.mktemp("lab"), history(40 * SHIFT + 1)
    del columns["y"]
    options = ("--reference-window", "10min", "--reference-every", "10min", "--reference-delay", "5min")
    return Sensor(folder, columns, workbook(folder / "lab.xlsx", truth), *options)


def test_forty_composite_results_give_the_momentary_value(from_lab):
    columns, truth = future()
    estimates = from_lab({tag: columns[tag] for tag in "ab"})
    assert rmse(estimates["value"] - truth) < 0.05 * truth.std()


def test_each_lab_result_counts_as_one_sample(from_lab):
    assert from_lab.spec.figures["test_rows"] == 8
    assert "With only 8 measurements" in from_lab.output


def test_a_lab_result_corrects_once_it_is_due_and_not_before(from_lab, tmp_path):
    columns, truth = future(1200)
    del columns["y"]
    alone, corrected = from_lab(columns), from_lab(columns, workbook(tmp_path / "lab.xlsx", truth + 0.3))
    assert np.flatnonzero(alone["value"] != corrected["value"])[0] == SHIFT + 30
    assert 0.15 < np.mean((corrected["value"] - truth)[600:]) < 0.35
    assert corrected["quality"][-1] == "good"
    assert alone["reason"][-1] == "reference_overdue"


def late(columns, rows):
    return columns | {"y": np.r_[np.full(rows, np.nan), columns["y"][:-rows]]}


def test_the_estimate_leads_a_slow_analyser(tmp_path):
    options = ("--analyser-delay", "90s", "--reference-every", "10s")
    sensor = Sensor(tmp_path, late(history()[0], 9), *CHEAP, *options)
    columns, truth = future()
    estimates = sensor(late(columns, 9))
    assert rmse(estimates["value"] - truth) < NOISE < rmse(late(columns, 9)["y"] - truth) / 10
    assert "for_time" not in estimates


def test_a_horizon_estimates_ahead_and_says_what_it_assumes(tmp_path):
    sensor = Sensor(tmp_path, late(history()[0], 6), *CHEAP, "--horizon", "60s", "--reference-every", "10s")
    assert "assumes that inputs and controllers go on" in sensor.output
    assert sensor.spec.figures["test_rmse"] < sensor.spec.figures["last_value_rmse"] / 10
    columns = late(future()[0], 6)
    estimates = sensor(columns)
    assert rmse(estimates["value"][:-6] - columns["y"][6:]) < 1.3 * NOISE
    assert set(estimates["for_time"].astype("datetime64[ns]").astype(int) - estimates["time"]) == {60 * 10**9}


@pytest.mark.parametrize(("effect", "wait"), [(0, 1), (1, 101)])
def test_after_a_start_a_long_lag_is_waited_for_only_if_it_matters(tmp_path, effect, wait):
    columns, _ = history()
    columns["y"] += effect * np.roll(columns["a"], 100)
    reasons = Sensor(tmp_path, columns, tags={"a": {"lags": [0, 100]}})(future()[0])["reason"]
    assert np.flatnonzero(reasons == "refilling:a").tolist() == list(range(wait))
