"""Declared signs, on the simulated unit with its ammonia loop closed."""

import pytest

from softgauge_trainer.plant.timeline import DAY, HOUR
from softgauge_trainer.plant.unit import simulate_unit
from tests.plant.examples import gain, part, train, with_readings

# With no inlet analyser, the controller's ammonia is the best sign of the NOx that it is fighting.
RECIPE = {
    "target": "Outlet NOx",
    "inputs": ["Ammonia flow", "Unit load", "Flue gas O2"],
    "lags": [0],
    "refit": False,
    "data": [{"path": "dcs.csv"}],
    "tags": {"Ammonia flow": {"sign": "-"}},
}


@pytest.fixture(scope="module")
def run():
    return simulate_unit(DAY, 120, seed=2)


def test_a_reversed_gain_fails_the_verdict(run, tmp_path):
    sensor, output = train(RECIPE | {"model": {"kind": "linear"}}, run, tmp_path)
    assert gain(sensor, run, "Ammonia flow", 2) > 0
    assert "Fails: Ammonia flow acts with the wrong sign" in output


def test_auto_respects_the_sign(run, tmp_path):
    sensor, output = train(RECIPE, run, tmp_path)
    assert gain(sensor, run, "Ammonia flow", 2) <= 1e-6
    assert "acts with the wrong sign" not in output
    assert "The history cannot tell the plant's gain" in output


def test_the_sign_holds_while_riding_through_the_inlet_analyser(run, tmp_path):
    rules = RECIPE["tags"] | {"Inlet NOx": {"valid_when": 'not "Inlet NOx purge"', "ride_through": "1d"}}
    recipe = RECIPE | {"inputs": [*RECIPE["inputs"], "Inlet NOx"], "tags": rules, "model": {"kind": "linear"}}
    sensor, _ = train(recipe, run, tmp_path)
    purging = with_readings(run, {"Inlet NOx purge": (run.times > run.times[0]).astype(float)})
    assert gain(sensor, part(purging, 0, 20 * HOUR), "Ammonia flow", 2) <= 1e-6
