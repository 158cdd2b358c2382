"""Gridding a long period in steps gives what the engine's grid gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softgauge_edge.engine.grid import Grid
from softgauge_edge.service.sampler import Sampler
from softgauge_edge.sources.tags import LiveSamples

SECOND = 10**9


def samples(columns, times, values):
    return LiveSamples(
        np.array(columns), np.array(times, float), np.array(values, float), np.zeros(len(times), bool)
    )


@pytest.mark.parametrize("period", [2, 15, 60, 600])
def test_values_and_means_match_the_grid_through_a_change_of_columns(period):
    random, end = np.random.default_rng(period), 4 * period
    times = np.sort(random.uniform(0, end, 500))
    columns, values = random.integers(2, size=500), random.normal(size=500)
    grid = Grid(period, 2, 1, means=True)
    grid.add([0, 1], 0, [5, 6])
    grid.add(columns, (times * SECOND).astype(np.int64), values)
    expected = grid.advance(4)

    sampler, blocks = Sampler(period, 1, samples([0, 1], [0, 0], [5, 6]), means=True), []
    for now in np.arange(0.3, end + 1):
        arrived = (now - 1 < times) & (times <= now)
        sampler.add([samples(columns[arrived], times[arrived], values[arrived])])
        if round(now) == round(1.5 * period):
            sampler.adapt(samples([0, 1, 2], [0, 0, 0], [99, 99, 99]), means=True)
        blocks += filter(None, [sampler.advance(round(now * SECOND), offset=0)])
    assert [block.first for block in blocks] == [1, 2, 3, 4]
    assert_allclose([block.values[0, :2] for block in blocks], expected.values)
    assert_allclose([block.means[0, :2] for block in blocks], expected.means, atol=1e-7)
    assert blocks[-1].means[0, 2] == 99


def test_the_last_minutes_of_an_hour_are_not_given_as_its_mean():
    sampler = Sampler(3600, 3400 * SECOND, samples([0], [0], [5]), means=True)
    blocks = list(filter(None, (sampler.advance(now * SECOND, 0) for now in range(3400, 7201, 10))))
    assert_allclose([block.means[0, 0] for block in blocks], [np.nan, 5])


@pytest.mark.parametrize(
    ("step", "ticks"), [(-1200, [2, 3]), (1200, [2, 3]), (7200, [4, 5]), (-3600, [1, 2])]
)
def test_an_hourly_tick_is_neither_lost_nor_doubled_by_a_step_of_the_clock(step, ticks):
    sampler, now = Sampler(3600, 6600 * SECOND, samples([0], [0], [5]), means=False), 6600 + step
    sampler.shift(round(step / 3600), now * SECOND)
    blocks = filter(None, (sampler.advance(later * SECOND, 0) for later in range(now, now + 7200, 10)))
    assert [block.first for block in blocks][:2] == ticks
