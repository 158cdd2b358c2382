"""Whether the intervals of a before-and-after comparison hold."""

import numpy as np
import pytest
from scipy.signal import lfilter

from softgauge_trainer.gains.record import Gain
from softgauge_trainer.loop.changeover import compare
from softgauge_trainer.loop.outcome import Limit
from softgauge_trainer.loop.recorded import Recorded

ROWS, TRIALS = 2000, 400
GAIN = Gain(input="dose", value=-2, lower=-2.5, upper=-1.5, source="moves")


def compared(seed, memory, use=1.0, spread=1.0):
    """The fuel drifts with this `memory`, and with it both the use of reagent and the size of the upsets."""
    random = np.random.default_rng(seed)

    def wander(memory):
        keep, shocks = np.exp(-1 / memory), random.normal(size=2 * ROWS)
        shocks[1:] *= np.sqrt(1 - keep**2)
        return lfilter([1], [1, -keep], shocks)

    load, fuel, after = 1 + 0.15 * wander(20), 0.03 * wander(memory), np.arange(2 * ROWS) >= ROWS
    process = 40 + np.exp(8 * fuel) * wander(4) * np.where(after, spread, 1)
    moved, ones = 60 * load * (1 + fuel) * np.where(after, use, 1), np.ones(2 * ROWS)
    whole = Recorded(
        np.arange(2 * ROWS),
        process,
        process,
        process,
        process,
        40 * ones,
        ones > 0,
        moved,
        np.outer(ones, [-np.inf, np.inf]),
        np.nan * ones,
        ones,
        ones < 0,
    )
    return compare((whole[:ROWS], whole[ROWS:]), np.split(load, 2), Limit(50, 1), GAIN, "load", "noon")


@pytest.mark.parametrize("memory", [5, ROWS // 10, ROWS])
def test_no_change_is_seldom_called_one_however_slowly_the_fuel_drifts(memory):
    found = [compared(seed, memory) for seed in range(TRIALS)]
    assert np.mean([one.saving_interval[0] < 0 < one.saving_interval[1] for one in found]) >= 0.84
    assert np.mean([one.spread_interval[0] < 1 < one.spread_interval[1] for one in found]) >= 0.84


def test_a_real_change_is_found():
    found = [compared(seed, memory=50, use=0.95, spread=0.6) for seed in range(TRIALS)]
    assert np.mean([0 < one.saving_interval[0] < 0.05 < one.saving_interval[1] for one in found]) >= 0.8
    assert np.mean([one.spread_interval[0] < 0.6 < one.spread_interval[1] < 1 for one in found]) >= 0.8
