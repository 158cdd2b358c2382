import numpy as np
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.preparation.dead_time import dead_times
from softgauge_trainer.preparation.outliers import inliers
from softgauge_trainer.preparation.steady import load_variation, steady_rows


@pytest.fixture
def load():
    """Steady until tick 300, a ramp until 400, then steady again."""
    return np.interp(np.arange(700), [300, 400], [700, 780]) + np.random.default_rng(0).uniform(-1, 1, 700)


@pytest.mark.parametrize("window", [2, 5, 6])
def test_load_variation_is_the_range_of_the_window_behind(load, window):
    load[50] = np.nan
    expected = np.ptp(np.lib.stride_tricks.sliding_window_view(load, window), axis=1)
    np.testing.assert_allclose(load_variation(load, window), [*[np.nan] * (window - 1), *expected])


@pytest.mark.parametrize("rule", [{"stretch": (0, 250)}, {"limit": 2.0}, {}])
def test_a_ramp_is_not_steady(load, rule):
    steady, limit = steady_rows(load, 20, **rule)
    assert 1.8 < limit < 4
    assert not steady[310:410].any()
    assert steady[19:250].all() and steady[420:].mean() > 0.9


@pytest.mark.parametrize("stretch", [(0, 10), (900, 990), (-90, -10)])
def test_a_stretch_without_a_whole_window_is_refused(load, stretch):
    with pytest.raises(InputError, match="steady stretch"):
        steady_rows(load, 20, stretch=stretch)


def test_three_sigma_repeats_until_the_masked_outlier_goes():
    values = np.append(np.linspace(-1, 1, 200), [6, 1000, np.nan])
    assert np.flatnonzero(~inliers(values[:, None], "3sigma")).tolist() == [200, 201]


def test_box_plot_fences_are_one_and_a_half_ranges_out():
    values = np.append(np.repeat([10.0, 20.0], 20), [35, 35.1, -5, -5.1])
    assert np.flatnonzero(~inliers(values[:, None], "boxplot")).tolist() == [41, 43]


@pytest.mark.parametrize("rule", ["3sigma", "boxplot"])
def test_a_rare_state_and_an_empty_column_remove_nothing(rule):
    X = np.column_stack([np.linspace(0, 1, 100), np.arange(100) < 3, np.full(100, np.nan)])
    assert inliers(X, rule).all()


def test_dead_times_are_found_through_bends_gaps_and_a_sparse_target():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    X[:, 3] = 1.0
    y = np.roll(X[:, 0], 7) ** 2 + np.roll(X[:, 1], 30)
    X[random.random(X.shape) < 0.1] = np.nan
    y[np.arange(6000) % 5 > 0] = np.nan
    assert dead_times(X, y, 40).tolist() == [7, 30, 0, 0]


def test_a_long_search_finds_fast_and_slow_signals():
    fast = np.random.default_rng(1).normal(size=8000)
    slow = np.convolve(fast, np.ones(100), "same")
    assert dead_times(fast[:, None], np.roll(fast, 703), 1000).tolist() == [703]
    assert dead_times(slow[:, None], np.roll(slow, 411) ** 2, 1000).tolist() == [411]


def test_too_few_rows_give_no_dead_time():
    assert dead_times(np.arange(6.0)[:, None], np.arange(6.0), 100).tolist() == [0]
