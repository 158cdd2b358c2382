"""Two hundred random lives. `python -m benchmarks.lives` runs ten thousand, and puts old faults back."""

import pytest

from tests.life.simulation import live


@pytest.mark.parametrize("seed", range(2))
def test_no_life_breaks_an_invariant(seed):
    live(100, seed)
