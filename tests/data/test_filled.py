"""Lab columns that a historian filled in."""

import numpy as np
import pandas as pd
import pytest

import softgauge_trainer as api
from softgauge_trainer.history import Samples
from softgauge_trainer.preparation.filled import recover
from tests.data.unit import QUICK, error_of, unit

FORMS = {"repeated": pd.Series.ffill, "lines": pd.Series.interpolate}
MINUTES = np.arange(20_000) * 60 * 10**9


def laboratory(seed, regular):
    random = np.random.default_rng(seed)
    rows = np.arange(100, 19_900, 480) + (0 if regular else random.integers(-90, 90, 42))
    return pd.Series(random.normal(3, 0.8, len(rows)).round(2), rows).reindex(range(len(MINUTES)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("regular", [True, False])
@pytest.mark.parametrize("decimals", [2, 4, 12])
def test_the_results_are_found_again(form, regular, decimals):
    for seed in range(3):
        column = laboratory(seed, regular)
        times, values = recover(Samples(MINUTES, FORMS[form](column).round(decimals).to_numpy())).results
        true = column.dropna()
        nearest = np.abs(times[:, None] - MINUTES[true.index]).argmin(axis=1)
        assert len(set(nearest)) == len(times) >= 0.9 * len(true)
        # Lines with no more decimals than the results leave a shallow corner's place in doubt.
        blur = 10 if (form, decimals) == ("lines", 2) else 0
        assert np.abs(values - true.to_numpy()[nearest]).max() <= 0.005 * blur + 1e-9
        assert np.quantile(np.abs(times - MINUTES[true.index][nearest]), 0.9) <= blur * MINUTES[1]


@pytest.mark.parametrize("rows_apart", [10, 60])
def test_results_that_were_taken_between_two_rows(rows_apart):
    true = laboratory(0, regular=False).dropna()
    rows = np.arange(0, 19_500, rows_apart)
    times, values = recover(Samples(MINUTES[rows], np.interp(rows, true.index, true).round(4))).results
    nearest = np.abs(times[:, None] - MINUTES[true.index]).argmin(axis=1)[1:]
    assert len(set(nearest)) == len(nearest) >= 38
    assert np.abs(times[1:] - MINUTES[true.index][nearest]).max() <= 1.1 * MINUTES[rows_apart]
    assert np.std(values[1:] - true.to_numpy()[nearest]) < rows_apart / 600


def test_held_results_with_a_line_drawn_over_an_outage():
    column = laboratory(0, regular=True)
    column[5000:7000] = np.nan
    filled = column.ffill()
    filled[4900:7300] = column.interpolate()[4900:7300]
    assert list(recover(Samples(MINUTES, filled.to_numpy())).results.values) == list(column.dropna())


@pytest.mark.parametrize("regular", [True, False])
def test_results_between_zeros_held_for_an_hour_or_averaged_over_each_row(regular):
    column = laboratory(0, regular)
    true = column.dropna()
    for filled in (column.fillna(0), column.ffill(limit=60)):
        times, values = recover(Samples(MINUTES, filled.to_numpy())).results
        assert (list(times), list(values)) == (list(MINUTES[true.index]), list(true))
    averages = column.ffill().groupby(column.index // 15).mean().round(4)
    values = recover(Samples(MINUTES[::15], averages.to_numpy())).results.values
    assert len(values) >= 40 and set(values) <= set(true)


def test_lines_that_are_rounded_as_coarsely_as_the_results():
    column = laboratory(0, regular=True).round(1)
    assert 25 < len(recover(Samples(MINUTES, column.interpolate().round(1).to_numpy())).results.times) <= 42


def deadband(values, width):
    held = values.copy()
    for row in range(1, len(held)):
        held[row] = held[row] if abs(held[row] - held[row - 1]) > width else held[row - 1]
    return held


@pytest.mark.parametrize("seed", [0, 2, 3, 26])
def test_what_an_analyser_gives_is_left_alone(seed):
    wandering = pd.Series(np.random.default_rng(seed).normal(0, 100, len(MINUTES))).ewm(alpha=0.002).mean()
    smooth = wandering.ewm(alpha=0.02).mean().ewm(alpha=0.02).mean().to_numpy()
    wandering, wave = wandering.to_numpy(), 10 * np.sin(np.arange(len(MINUTES)) / (200 + 77 * seed))
    frozen = np.where(np.arange(len(MINUTES)) % 2000 < 1500, 7, wandering)
    signals = [wandering, wandering.round(), deadband(wandering, 1), deadband(smooth, 0.5), frozen]
    signals += [signal.round(decimals) for signal in (smooth, wave) for decimals in (0, 1, 2, 3, 6)]
    assert [n for n, values in enumerate(signals) if recover(Samples(MINUTES, values))] == []


@pytest.mark.parametrize("form", FORMS)
def test_a_filled_column_trains_corrects_and_evaluates_as_a_blank_one_does(form):
    def sampled(table):
        return table.assign(y=table.y.where(np.arange(len(table)) % 12 == 0))

    past, new = sampled(unit()), sampled(unit(300, "2026-02-01", seed=1))
    settings = QUICK | {"reference": {"every": "2h"}}
    sensor = api.train(past.assign(y=FORMS[form](past.y)), "y", **settings)
    assert len(sensor.training.dataset.labels) == 50 and "come from 50 results" in sensor.report.html
    assert error_of(sensor, unit(seed=2)) < 0.2
    filled = new.assign(y=FORMS[form](new.y))
    assert sensor.evaluate(filled).figures == sensor.evaluate(new).figures
    with pytest.warns(UserWarning, match="25 results"):
        pd.testing.assert_frame_equal(sensor.predict(filled), sensor.predict(new))
