"""A few hundred random lives. `python -m benchmarks.lives` runs ten thousand."""

from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.life.simulation import Life


def live(lives, number, **more):
    options = settings(
        max_examples=lives,
        stateful_step_count=12,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        **more,
    )
    run_state_machine_as_test(seed(number)(lambda: Life()), settings=options)


def test_no_life_breaks_an_invariant():
    live(30, 0)
