"""The recipes in examples/, on short simulated runs, with their rules kept and their searches cut short."""

import numpy as np
import pytest

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.timeline import DAY, HOUR
from softgauge_trainer.plant.unit import simulate_unit
from tests.plant.examples import LINEAR, example, examples_in, gain, part, replay, rmse, train, with_readings

SHORTENED = {
    "fly-ash-pls": {"train_rows": 32},
    "nox-steady-svr": {"selection": {"rows": 150}, "model": {"rows": 100}},
    "nox-transient-kelm": {"train_rows": 900, "model": {"rows": 150, "particles": 4, "generations": 3}},
    "o2-jit": {
        "train_rows": 60,
        "model": {"neighbours": 15, "clusters": 1, "particles": 3, "generations": 2},
    },
    "ph-lstm": {"train_rows": 3000, "model": {"rows": 600, "layers": 1, "epochs": 20}},
}


@pytest.fixture(scope="module")
def hours():
    """Fourteen hours of history, with a shutdown and an outage, and the six hours after it."""
    upsets = {"shutdowns": [(3 * HOUR, 3.5 * HOUR)], "analyser_outages": [(7 * HOUR, 7.3 * HOUR)]}
    run = simulate_unit(20 * HOUR, 10, seed=3, **upsets)
    return part(run, 0, 14 * HOUR), part(run, 14 * HOUR)


@pytest.fixture(scope="module")
def weeks():
    """Forty shifts, and the three days after them."""
    run, end = simulate_unit(16.5 * DAY, 300, seed=3), 40 * 8 * HOUR + 1
    return part(run, 0, end), part(run, end)


def test_nox_leads_its_analyser_and_rides_through_its_purges(hours, tmp_path):
    history, run = hours
    sensor, output = train(example("jobs/nox") | LINEAR, history, tmp_path)
    assert "The direction of effect is as declared for Inlet NOx and Ammonia flow" in output
    assert gain(sensor, run, "Ammonia flow", 2) < -0.5

    spare_mill = (np.arange(len(run.times)) >= len(run.times) - 10).astype(float)
    estimates = replay(sensor, with_readings(run, {"Mill F running": spare_mill}))
    errors, lateness = (
        np.asarray(values) - run.truth["Outlet NOx"]
        for values in (estimates["value"], run.readings["Outlet NOx"])
    )
    purge = run.readings["Outlet NOx purge"] == 1
    assert set(estimates["reason"].filter(purge)) == {"riding_through:Outlet NOx"}
    assert rmse(errors[purge]) < rmse(lateness[purge]) / 2
    assert rmse(errors[~purge]) < rmse(lateness[~purge])
    assert estimates["reason"][-1] == "out_of_range:Mill F running"


def test_slurry_ph_never_follows_the_rinse_water(hours, tmp_path):
    history, run = hours
    sensor, _ = train(example("jobs/slurry-ph") | LINEAR, history, tmp_path)
    estimates = replay(sensor, run)
    a, b = (run.readings[f"pH {probe} flush"] == 1 for probe in "AB")
    assert np.abs(estimates["value"].to_numpy() - run.truth["Slurry pH A"]).max() < 0.15
    assert set(estimates["reason"].filter(a & b)) == {"riding_through:Slurry pH"}
    assert "riding_through:Slurry pH" not in set(estimates["reason"].filter(a ^ b))


def test_fly_ash_from_forty_results_beats_holding_the_last_one_twice_over(weeks, tmp_path):
    history, run = weeks
    assert len(history.lab.values) == 40
    sensor, _ = train(example("jobs/fly-ash") | {"train_rows": 32}, history, tmp_path)
    estimates, truth = replay(sensor, run, lab=True), run.truth["Fly ash carbon"]
    results = np.r_[history.lab.values[-1], run.lab.values]
    last = results[np.searchsorted(run.lab.reported, run.times, "right")]
    assert rmse(estimates["value"].to_numpy() - truth) < rmse(last - truth) / 2


@pytest.mark.parametrize("name", examples_in("papers"))
def test_each_papers_recipe_trains_and_beats_the_mean(name, hours, weeks, tmp_path):
    recipe = example(f"papers/{name}")
    if recipe["model"]["kind"] == "lstm":
        pytest.importorskip("torch")
    for key, change in SHORTENED[name].items():
        recipe[key] = recipe[key] | change if isinstance(change, dict) else change
    history, _ = weeks if "weeks" in recipe["data"][0]["path"] else hours
    figures = load_sensor(train(recipe | {"refit": False}, history, tmp_path)[0]).spec.figures
    assert figures["test_answered"] > 0.95
    assert figures["test_rmse"] < figures["mean_rmse"]
