import numpy as np
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.plant.timeline import DAY, HOUR
from softgauge_trainer.plant.unit import simulate_unit


@pytest.fixture(scope="module")
def run():
    return simulate_unit(3 * DAY)


def test_a_longer_run_continues_a_shorter_one(run):
    short = simulate_unit(9 * HOUR)
    for tag, values in short.readings.items():
        np.testing.assert_array_equal(values, run.readings[tag][: len(values)], err_msg=tag)
    assert short.lab.values[0] == run.lab.values[0]
    assert not np.array_equal(simulate_unit(9 * HOUR, seed=1).truth["Unit load"], short.truth["Unit load"])


@pytest.mark.parametrize("tag", ["Outlet NOx", "Flue gas O2", "Slurry pH A", "Fly ash carbon"])
def test_the_process_does_not_depend_on_the_step(run, tag):
    fine = simulate_unit(6 * HOUR, period=1).truth[tag][::5]
    assert np.std(fine - run.truth[tag][: len(fine)]) < 0.2 * np.std(run.truth[tag])


@pytest.mark.parametrize(
    ("tag", "low", "high"),
    [
        ("Inlet NOx", 149, 405),
        ("Ammonia flow", 42, 184),
        ("Outlet O2", 5.8, 7.4),
        ("Inlet temperature", 343, 355),
    ],
)
def test_values_lie_in_the_published_ranges_at_the_published_loads(run, tag, low, high):
    values = run.readings[tag][(run.truth["Unit load"] > 705) & (run.truth["Unit load"] < 785)]
    assert np.mean((values >= low) & (values <= high)) > 0.9


def test_ammonia_fed_equals_nox_removed_plus_slip(run):
    true = run.truth
    gas = true["Gas flow"] * (21 - true["Flue gas O2"]) / (21 - 4.2)
    used = gas * ((true["Inlet NOx"] - true["Outlet NOx"]) / 46 + true["Ammonia slip"] / 22.4) * 17 / 1000
    assert used.sum() == pytest.approx(true["Ammonia flow"].sum(), rel=0.01)


def test_the_analyser_is_a_minute_late_and_freezes_in_a_purge(run):
    reading, true, purge = (
        run.readings["Outlet NOx"],
        run.truth["Outlet NOx"],
        run.readings["Outlet NOx purge"],
    )
    errors = [np.median(np.abs(reading - np.roll(true, rows))) for rows in range(30)]
    assert np.argmin(errors) * 5 == 60
    assert purge.mean() == pytest.approx(5 / 120)
    assert not np.diff(reading)[purge[1:] == 1].any()
    assert np.diff(true)[purge[1:] == 1].all()


def test_the_closed_loop_hides_that_ammonia_lowers_nox(run):
    assert np.corrcoef(run.truth["Ammonia flow"], run.truth["Outlet NOx"])[0, 1] > -0.2
    by_hand = simulate_unit(3 * DAY, closed_loop=False)
    assert by_hand.truth["Outlet NOx"].std() > 1.2 * run.truth["Outlet NOx"].std()


def test_probes_read_water_when_flushed_alone_or_together(run):
    a, b = run.readings["pH A flush"] == 1, run.readings["pH B flush"] == 1
    assert (a & b).any() and (a & ~b).any() and (b & ~a).any()
    assert np.median(run.readings["Slurry pH A"][a]) > 7
    assert np.median(np.abs(run.readings["Slurry pH A"] - run.truth["Slurry pH A"])[~a]) < 0.05


def test_a_lab_result_is_the_mean_of_the_shift_before_it(run):
    assert len(run.lab.values) == 8
    assert set(run.lab.reported - run.lab.times) == {2 * HOUR * 1e9}
    for time, value in zip(run.lab.times, run.lab.values, strict=True):
        shift = (run.times > time - 8 * HOUR * 1e9) & (run.times <= time)
        assert value == pytest.approx(run.truth["Fly ash carbon"][shift].mean(), rel=0.12)


def test_upsets_happen_when_asked():
    run = simulate_unit(
        2 * DAY,
        60,
        shutdowns=[(7 * HOUR, 17 * HOUR)],
        mill_overhauls=[(30 * HOUR, 31 * HOUR)],
        analyser_outages=[(40 * HOUR, 41 * HOUR)],
    )
    assert all(np.isfinite(values).all() for values in (*run.readings.values(), *run.truth.values()))
    assert run.truth["Unit load"][8 * 60 : 17 * 60].max() < 1
    assert len(run.lab.values) == 4
    assert run.readings["Mill F running"].sum() == 60
    assert not run.readings["Outlet NOx"][40 * 60 : 41 * 60].any()
    assert run.truth["Outlet NOx"][40 * 60 : 41 * 60].min() > 10


def test_a_run_past_the_limit_is_refused():
    with pytest.raises(InputError, match="at most"):
        simulate_unit(365 * DAY, 1)
