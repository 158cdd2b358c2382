"""The optimisers and the folds."""

import numpy as np
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.numerics.swarms import conjugate_gradients
from softgauge_trainer.tuning import forward_folds, minimise

SWARMS = ["aco-pso", "pso-cg", "pso"]
every_tuner = pytest.mark.parametrize("method", ["pattern", *SWARMS])


def bowl(x):
    return 1 + (x[0] - 1.3) ** 2 + 3 * (x[1] + 0.4) ** 2


@every_tuner
def test_finds_the_bottom_of_a_bowl(method):
    shares = []
    found = minimise(bowl, [(-5, 5), (-2, 1)], method, progress=shares.append)
    np.testing.assert_allclose(found.x, [1.3, -0.4], atol=0.11 if method == "pattern" else 0.01)
    assert list(found.trace) == sorted(found.trace, reverse=True)
    assert found.trace[-1] == found.value == bowl(found.x)
    assert shares[-1] == 1


@pytest.mark.parametrize("method", SWARMS)
def test_swarms_mostly_escape_local_minima(method):
    def rastrigin(x):
        return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))

    found = [minimise(rastrigin, [(-4, 6)] * 2, method, seed, generations=60) for seed in range(8)]
    assert sum(each.value < 0.5 for each in found) >= 6


@every_tuner
def test_stays_inside_the_bounds_and_avoids_nan(method):
    seen = []

    def slope(x):
        seen.append(x[0])
        return np.nan if x[0] < 3 else -x[0]

    found = minimise(slope, [(2, 4)], method, generations=25)
    assert found.x[0] == 4
    assert min(seen) >= 2 and max(seen) <= 4 and len(seen) == found.evaluations


@pytest.mark.parametrize("method", SWARMS)
@pytest.mark.parametrize("generations", [1, 13])
def test_seed_decides_the_run(method, generations):
    first, again, other = (
        minimise(bowl, [(-5, 5)] * 2, method, seed, particles=4, generations=generations)
        for seed in (1, 1, 2)
    )
    assert first.trace == again.trace != other.trace
    assert len(first.trace) == generations


def test_conjugate_gradients_follow_a_narrow_valley():
    def valley(x):
        return (x[0] + x[1] - 1) ** 2 * 30 + (x[0] - x[1]) ** 2

    start = np.array([0.45, 0.7])
    assert conjugate_gradients(valley, start)[1] < valley(start) / 50


@pytest.mark.parametrize("n", [5, 8, 13, 40, 1001])
@pytest.mark.parametrize("gap", [0, 3, 5000])
def test_folds_validate_later_rows_once(n, gap):
    folds = forward_folds(n, gap=gap)
    validated = np.concatenate([rows for _, rows in folds])
    assert validated.tolist() == list(range(validated[0], n))
    for train, rows in folds:
        assert len(train) >= 2
        assert rows[0] - train[-1] - 1 == min(gap, rows[0] // 2)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="4 rows are too few"):
        forward_folds(4)
