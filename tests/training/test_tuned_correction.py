"""The settings that training gives the bias filter."""

import numpy as np
import pytest
from scipy.signal import lfilter

from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors, tune_correction


@pytest.mark.parametrize("seed", range(2))
def test_an_online_analysers_noise_is_told_from_a_drift_that_dwarfs_it(seed):
    random, ticks = np.random.default_rng(seed), np.arange(20_000)
    drift = lfilter([1], [1, -0.9997], random.normal(0, 1, len(ticks)))
    errors = Errors(ticks, drift + random.normal(0, 1, len(ticks)), np.zeros(len(ticks)))
    basis = np.sin(ticks[:, None] / [700, 1900]) / 2
    timing = Timing(period=10, hold=6, horizon=0, analyser_delay=5, every=1, delay=0, window=1)
    tuned = tune_correction(errors, basis, timing, "analyser", (1000, 500), seed)
    assert 0.3 < tuned.noise < 1.5
    assert max(tuned.variances[2:]) < 0.05 * errors.square
