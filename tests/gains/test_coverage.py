"""Whether a gain's interval holds, over loops of several simulated processes."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

from softgauge_trainer.gains.steps import step_band
from softgauge_trainer.gains.study import identify_moved
from softgauge_trainer.history import from_frame
from softgauge_trainer.preparation.dataset import prepare
from softgauge_trainer.recipes.recipe import Recipe, TagRules
from tests.training.process import START

ROWS, GAIN = 3000, 2.0
FAINT = (0.3, 0.6, 0.6)
PROCESSES = {
    "three lags": (2, [(1.0, [5, 5, 5])]),
    "tank": (2, [(1.0, [30, 3])]),
    "conveyor": (14, [(1.0, [1.5])]),
    "slow tail": (2, [(0.7, [3]), (0.3, [3, 25])]),
}
"""The dead time, and each path's share of the gain with its time constants, in rows."""


def through(paths, values):
    total = 0
    for share, taus in paths:
        part = share * values
        for keep in np.exp(-1 / np.array(taus)):
            part = lfilter([1 - keep], [1, -keep], part)
        total = total + part
    return total


@cache
def identified(process, seed, size):
    """The set point moves by about `size`. The load is read late, and is fed forward within its row."""
    random, (dead_time, paths) = np.random.default_rng(seed), PROCESSES[process]
    load, hidden = (lfilter([(2 / m) ** 0.5], [1, 1 / m - 1], random.normal(size=ROWS)) for m in (30, 80))
    delay = dead_time + sum(paths[0][1])
    wanted = np.repeat(random.normal(0, size, ROWS), round(8 * delay))[:ROWS]
    read = 6 * np.roll(load, 3) + random.normal(0, 0.5, ROWS)
    disturbed = through([(6, paths[0][1][:1])], load) + hidden + random.normal(0, 0.2, ROWS)
    plant = GAIN * through(paths, 1.0 * (np.arange(300) == dead_time))
    # In z⁻¹, the controller is `pi / (1 - z⁻¹)`, and the loop is solved for the input.
    kp = 0.2 * max(paths[0][1][0] / (delay - paths[0][1][0]), 1) / GAIN
    pi, forward = kp * np.array([1 + 1 / delay, -1]), -0.7 * read / GAIN
    closed = np.convolve(pi, plant) + np.r_[1, -1, np.zeros(len(plant) - 1)]
    moved = lfilter(pi, closed, wanted - disturbed) + lfilter([1, -1], closed, forward)
    columns = {
        "time": [START + timedelta(minutes=row) for row in range(ROWS)],
        "u": 50 + moved + random.normal(0, 0.1, ROWS),
        "load": 70 + read,
        "wanted": 100 + wanted,
        "y": 100 + lfilter(plant, [1], moved) + disturbed,
    }
    recipe = Recipe(target="y", tags={"u": TagRules(sign="+", setpoint="wanted")})
    return identify_moved(prepare(from_frame(pl.DataFrame(columns)), recipe))[0]


def test_plain_moves_give_the_gain_and_a_late_disturbance_is_no_result():
    gains = [identified(process, seed, size=3) for process in PROCESSES for seed in range(3)]
    assert all(gain.identified and not gain.results for gain in gains)
    assert all(abs(gain.value / GAIN - 1) < 0.25 for gain in gains)
    assert np.mean([gain.lower < GAIN < gain.upper for gain in gains]) >= 0.9


def test_the_band_holds_a_response_of_another_shape_while_it_rises():
    ticks, inside = np.arange(300), []
    for process, (dead_time, paths) in PROCESSES.items():
        true = GAIN * through(paths, 1.0 * (ticks >= dead_time))
        rising = np.abs(true / GAIN - 0.5) < 0.4
        for seed in range(3):
            lower, upper = step_band(identified(process, seed, size=3), ticks)
            inside.append(np.mean(((lower <= true) & (true <= upper))[rising]))
    assert np.mean(inside) >= 0.9


def test_faint_moves_give_no_gain_or_an_interval_that_holds():
    gains = [identified(process, seed, size) for process in PROCESSES for seed, size in enumerate(FAINT)]
    assert all(gain.doubt or gain.lower < GAIN < gain.upper for gain in gains)
