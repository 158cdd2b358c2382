"""`softgauge loop`, against a simulated loop whose truth is known."""

import dataclasses
import json
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import softgauge_trainer
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.cli import main
from softgauge_trainer.gains.record import Gain, Shape
from softgauge_trainer.loop.controller import PI
from softgauge_trainer.loop.outcome import Limit, Reagent
from softgauge_trainer.loop.simulation import Plant
from softgauge_trainer.loop.tuning import DELAY, margins
from tests.gains.dosing import DEAD_TIME, GAIN, KP, LATE, LINEAR, ROWS, TI, Dosing, dosing_sensor, loop
from tests.peers.browser import open_page
from tests.training.process import START

LIMIT = 108
TODAY = {"kp": KP, "ti": f"{TI}min", "analyser_lag": "0s"}


def rms(errors):
    return np.sqrt(np.mean(errors[100:] ** 2))


def with_readings(table, rows, **readings):
    during = np.isin(np.arange(len(table)), rows)
    return table.with_columns(**{tag: np.where(during, read, table[tag]) for tag, read in readings.items()})


@cache
def studied():
    return dosing_sensor(LATE).loop(loop(late=LATE), LIMIT, price=500, **TODAY)


def test_it_finds_todays_loop_and_keeps_its_promise():
    figures, plant = studied().figures, Dosing(late=LATE)
    now, new = figures["now"], figures["sensor"]
    assert figures["reproduction"]["kp"] == pytest.approx(KP, rel=0.25)
    assert now["sd"] == pytest.approx(rms(plant.run()[1]), rel=0.05)
    got = rms(plant.run(new["kp"], new["ti_s"] / 60, dosing_sensor(LATE).stream(), rows=2000)[1][:2000])
    assert got < 0.8 * now["sd"] and new["sd"] == pytest.approx(got, rel=0.15)
    assert new["gain_margin"] >= 2 and new["sensitivity"] <= 2


def test_the_saving_is_that_of_the_set_point_at_todays_risk():
    figures = studied().figures
    now, new = figures["now"], figures["sensor"]
    assert new["over"] == pytest.approx(now["over"], abs=0.001) and new["setpoint"] > now["setpoint"]
    less = (new["setpoint"] - now["setpoint"]) / -GAIN
    assert figures["saving"] == pytest.approx(less / now["use"], rel=0.2)
    assert figures["money_per_year"] == pytest.approx(less * 8.76 * 500, rel=0.2)


def test_a_lower_limit_that_more_reagent_would_approach_saves_nothing():
    figures = dosing_sensor(LATE).loop(loop(late=LATE)[:2000], 90, **TODAY).figures
    assert figures["saving"] == 0 and figures["sensor"]["setpoint"] == figures["now"]["setpoint"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"kp": 4 * KP}, "do not reproduce the history, in which dose shows a kp of about 0.[01]"),
        ({"ti": "1min"}, "do not reproduce the history"),
        ({"ti": None}, "do not reproduce the history"),
        ({"kp": -KP}, "must be a number above 0"),
        ({"kp": None}, "Give today's tuning"),
        ({"limit": 101}, "to one side of the set point"),
        ({"input": "load"}, "no input with a `sign`"),
        ({"end": START + timedelta(hours=3)}, "a study needs 500"),
    ],
)
def test_what_does_not_fit_is_refused(change, complaint):
    with pytest.raises(InputError, match=complaint):
        dosing_sensor(LATE).loop(loop(late=LATE), **TODAY | {"limit": LIMIT} | change)


def test_rows_that_are_too_coarse_are_named_as_the_cause():
    with pytest.raises(InputError, match="These rows are 2 min apart"):
        dosing_sensor(LATE).loop(loop(late=LATE)[::2], LIMIT, **TODAY)


def test_a_gain_that_is_unidentified_or_has_changed_is_refused():
    table, tags = loop(1, "shake"), {"dose": {"sign": "-"}}
    with pytest.raises(InputError, match="The gain for dose is not identified"):
        softgauge_trainer.train(table, "y", tags=tags, blend=LINEAR, lags=[0], refit=False).loop(
            table, LIMIT, **TODAY
        )
    later = loop(2, gain=-1.0, late=LATE).with_columns(pl.col("time") + timedelta(days=30))
    with pytest.raises(InputError, match="does not reproduce this history, in which the gain for dose is"):
        dosing_sensor(LATE).loop(later, 112, **TODAY)


def test_before_and_after_are_compared_at_matched_loads():
    """Afterwards the load is higher, and takes more reagent for that alone."""
    before, after = Dosing(3, "none", late=LATE), Dosing(4, "none", late=LATE)
    after.wanted = after.wanted + 6
    for plant, low_until in ((before, 3000), (after, 1000)):
        more = 30 * (np.arange(ROWS) >= low_until)
        plant.load, plant.added = plant.load + more, plant.added - more / GAIN
    later = after.run()[0].with_columns(pl.col("time") + timedelta(minutes=ROWS))
    table, at = pl.concat([before.run()[0], later]), START + timedelta(minutes=ROWS)
    found = dosing_sensor(LATE).loop(table, 115, changeover=at).changeover
    assert found.load == "load"
    assert found.spread_interval[0] < 1.05 and found.spread_interval[1] > 0.95
    assert later["dose"].mean() > table["dose"][:ROWS].mean()
    assert found.after.setpoint - found.before.setpoint == pytest.approx(6)
    assert found.saving_interval[0] > 0 and found.saving == pytest.approx(3 / 57, rel=0.25)
    assert found.explained == pytest.approx(3 / 57, rel=0.25)


FAULTS = {
    "a dead meter": ({"dose": 0.0}, 400, "dose read about zero"),
    "an outage": ({"dose": 0.0, "load": 0.0, "y": 0.0}, 400, "seems to have been down"),
    "span gas": ({"y": 160 + np.arange(ROWS) % 7 / 10}, 12, "y leapt out of its range"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_instruments_fault_is_no_control_error_and_no_saving(fault):
    table, (readings, length, note) = loop(late=LATE), FAULTS[fault]
    faulty = with_readings(table, range(1000, 1000 + length), **readings)
    options = TODAY | {"changeover": START + timedelta(minutes=2000), "load": "load"}
    study = dosing_sensor(LATE).loop(faulty, LIMIT, **options)
    assert study.proposal.now.sd == pytest.approx(studied().proposal.now.sd, rel=0.1)
    assert study.changeover.before.sd == pytest.approx(study.changeover.after.sd, rel=0.2)
    assert abs(study.changeover.saving) < 0.02 and note in str(study)


@pytest.mark.parametrize("event", ["a trip", "a burst"])
def test_a_real_upset_after_the_changeover_counts(event):
    plant = Dosing(late=LATE)
    if event == "a trip":
        plant.tripped[3000:3020] = True
    else:
        plant.hidden[3000:3040] += 60
    table, errors = plant.run()
    options = {"changeover": START + timedelta(minutes=2000), "load": "load", "analyser_lag": "0s"}
    found = dosing_sensor(LATE).loop(table, LIMIT, **options).changeover
    assert (
        found.after.sd == pytest.approx(rms(errors[1900:]), rel=0.25) and found.after.sd > 2 * found.before.sd
    )


@pytest.mark.parametrize(("least", "most", "limit"), [(-np.inf, 1.5, LIMIT), (-2.0, np.inf, LIMIT + 4)])
def test_a_valve_at_its_limit_hides_no_tuning_and_the_promise_holds_at_the_new_set_point(least, most, limit):
    plant = Dosing(late=LATE)
    plant.least, plant.most, plant.meter = least, most, plant.meter / 5
    study = dosing_sensor(LATE).loop(plant.run()[0][:2000], limit, **TODAY)
    new = study.figures["sensor"]
    plant.wanted = plant.wanted + new["setpoint"] - study.figures["now"]["setpoint"]
    got = rms(plant.run(new["kp"], new["ti_s"] / 60, dosing_sensor(LATE).stream(), rows=2000)[1][:2000])
    assert study.figures["reproduction"]["close"] and "dose was at a limit" in str(study)
    assert new["sd"] == pytest.approx(got, rel=0.1)
    assert "at a limit" not in str(studied()) and "was stuck" not in str(study)


def test_after_an_outage_both_loops_start_from_where_the_history_has_the_valve():
    table = with_readings(loop(late=LATE)[:2000], range(1000, 1200), dose=0.0, load=0.0, y=0.0)
    study = dosing_sensor(LATE).loop(table, LIMIT, **TODAY)
    shift = study.proposal.sensor.setpoint - study.proposal.now.setpoint
    differences = study.sides[1].process - shift - study.sides[0].process
    assert differences[1200 : 1200 + DEAD_TIME] == pytest.approx(0, abs=0.01)
    assert np.nanstd(differences[:1000]) > 1 and "was stuck" not in str(study)


@cache
def with_upset(size):
    """A short one that no tag foretells, on a far limit."""
    plant = Dosing(moves="none", late=LATE)
    plant.hidden[2000:2024] += size * np.hanning(24)
    return dosing_sensor(LATE).loop(plant.run()[0], 124, setpoint=100, **TODAY)


def test_one_upset_decides_no_set_point_unless_it_would_pass_the_limit():
    calm, upset, past = with_upset(0), with_upset(16), with_upset(30)
    allowed, spread = calm.proposal.sensor.setpoint, calm.proposal.now.sd
    assert upset.proposal.sensor.setpoint == pytest.approx(allowed, abs=0.2 * spread)
    assert upset.proposal.sensor.over == 0 and "Rare upsets" not in str(upset)
    assert past.proposal.sensor.setpoint < allowed - spread / 2
    assert past.proposal.sensor.over == pytest.approx(max(past.proposal.now.over, 0.001), abs=0.0003)
    assert f"Rare upsets, the worst at {START + timedelta(minutes=2000):%Y-%m-%d %H}" in str(past)


VALVES = {
    "stiction": lambda position, demand: demand if abs(demand - position) > 0.8 else position,
    "backlash": lambda position, demand: min(max(position, demand - 0.4), demand + 0.4),
}


@pytest.mark.parametrize("fault", VALVES)
def test_a_valve_that_sticks_is_named(fault):
    plant = Dosing(late=LATE)
    plant.valve, plant.meter = VALVES[fault], plant.meter / 5
    try:
        said = str(dosing_sensor(LATE).loop(plant.run()[0], LIMIT, **TODAY))
    except InputError as error:
        said = str(error)
    assert "The valve of dose sticks" in said and "sticks" not in str(studied())


def test_a_meter_that_sticks_counts_for_no_use_from_its_first_tick_to_its_last():
    table = loop(late=LATE)[:2000]
    stuck = with_readings(table, range(1000, 1200), dose=table["dose"][1000])
    moved = dosing_sensor(LATE).loop(stuck, LIMIT, **TODAY).sides[0].moved
    assert np.flatnonzero(np.isnan(moved[100:])).tolist() == list(range(900, 1100))


def test_a_coarse_meter_is_not_stuck_and_is_named_where_the_sensor_falls_back():
    table = loop(late=LATE)[:2000]
    coarse = table.with_columns(pl.col("dose").round())
    study = dosing_sensor(LATE).loop(coarse, LIMIT, **TODAY)
    assert study.proposal.now.use == pytest.approx(coarse["dose"].mean(), abs=0.02)
    assert "dose reads in steps of 1," in str(study) and "was stuck" not in str(study)
    with pytest.raises(InputError, match="dose reads in steps of 5,"):
        dosing_sensor(LATE).loop(table.with_columns((pl.col("dose") / 5).round() * 5), LIMIT, **TODAY)


def test_the_set_point_backs_off_only_as_far_as_the_limit_asks():
    today = np.linspace(-1, 1, 2001)
    assert [Limit(at, 1).room(today, 2 * today) for at in (3, 1.5)] == pytest.approx([0, -0.5], abs=0.01)


def test_a_set_point_that_the_target_does_not_keep_to_is_refused():
    options = {"changeover": START + timedelta(minutes=2000), "load": "load", "setpoint": 104}
    with pytest.raises(InputError, match=r"before the changeover keeps .* below that set point"):
        dosing_sensor(LATE).loop(loop(late=LATE), LIMIT, **options)


def test_a_given_gain_needs_its_lag_too():
    table, rules = loop(1, "none"), {"sign": "-", "gain": GAIN}
    settings = {"blend": LINEAR, "reference": {"every": "1min"}}
    guessed = softgauge_trainer.train(table, "y", tags={"dose": rules}, **settings)
    assert "caution The dead time and lag of dose are a guess" in str(guessed.report)
    with pytest.raises(InputError, match="does not show how fast it acts"):
        guessed.loop(table, LIMIT, **TODAY)
    rules |= {"dead_time": f"{DEAD_TIME}min", "filters": [{"time_constant": "4.5min"}]}
    timed = softgauge_trainer.train(table, "y", tags={"dose": rules}, **settings)
    answer = timed.whatif(table, START + timedelta(minutes=3000), "dose", change=1)
    assert np.interp(60 * (DEAD_TIME + 4), answer.seconds, answer.response) == pytest.approx(
        0.67 * GAIN, rel=0.05
    )
    assert timed.loop(table, LIMIT, **TODAY).proposal.now.gain_margin > 4


def test_the_margins_of_a_pure_delay_are_the_textbooks():
    gain = Gain(input="u", value=2, lower=2, upper=2.5, features=(Feature(input="u", lag=20),), weights=(2,))
    found = margins(Plant(Feature(input="u"), gain, 0), PI(0.1, np.inf))
    assert found.gain == pytest.approx(4, rel=0.01) and found.sensitivity == pytest.approx(4 / 3, rel=0.01)
    unstable = margins(Plant(Feature(input="u"), gain, 0), PI(0.1, 1))
    assert unstable.sensitivity == np.inf and unstable.phase == 0


def test_the_margins_take_in_each_response_that_the_history_leaves_open():
    slow, sharp = Feature(input="u", tau=12), Feature(input="u", lag=3, tau=2)
    gain = Gain(input="u", value=1, lower=1, upper=1, features=(slow,), weights=(1,))
    doubted, tuning = replace(gain, others=(Shape(features=(sharp,), weights=(1,)),)), PI(2.5, 12)
    plant = Plant(Feature(input="u"), gain, 6, mirrored=True)
    assert margins(plant, tuning, DELAY**6 * 0).sensitivity < 2
    assert margins(dataclasses.replace(plant, gain=doubted), tuning, DELAY**6 * 0).sensitivity == np.inf


def test_a_loop_that_would_swing_from_tick_to_tick_has_that_gain_margin():
    tap = Feature(input="u", lag=1, tau=5)
    plant = Plant(
        Feature(input="u"), Gain(input="u", value=1, lower=1, upper=1, features=(tap,), weights=(1,)), 0
    )
    keep = np.exp(-1 / 5)
    assert margins(plant, PI(2, np.inf), DELAY**0 * 0).gain == pytest.approx((1 + keep) / (1 - keep) / 2)


def test_a_set_point_that_is_unknown_and_not_quite_the_mean_hides_no_tuning():
    plant = Dosing(moves="shake")
    plant.hidden, plant.added = plant.hidden + np.linspace(0, 30, ROWS), 0 * plant.added
    tags = {"dose": {"sign": "-", "gain": GAIN, "filters": [{"time_constant": "4.5min", "lag": DEAD_TIME}]}}
    table = plant.run()[0].drop("wanted")
    sensor = softgauge_trainer.train(table, "y", tags=tags, blend=LINEAR, inputs=["dose"])
    found = sensor.loop(table, LIMIT, **TODAY).figures["reproduction"]
    assert (found["kp"], found["ti_s"]) == pytest.approx((KP, 60 * TI), rel=0.05)


@pytest.mark.parametrize("late", [18, 30])
def test_the_phase_margin_is_the_least_angle_from_minus_one_at_any_crossover(late):
    """A quick correction through a late analyser makes the loop's gain ripple about 1."""
    tap = Feature(input="u", lag=1, tau=20)
    gain = Gain(input="u", value=1, lower=0.8, upper=1.35, features=(tap,), weights=(1,))
    found = margins(Plant(Feature(input="u"), gain, late), PI(4, 90), DELAY**late)
    assert np.degrees(2 * np.arcsin(0.5 / found.sensitivity)) - 1 < found.phase < 180


@pytest.mark.parametrize(
    ("unit", "yearly"), [("kg/h", 8.76), ("t/h", 8760), ("lb/h", 3.973469), ("m³/h", 8760), ("L/min", 525.6)]
)
def test_a_flow_is_priced_by_the_tonne_or_the_cubic_metre(unit, yearly):
    assert Reagent.of("dose", unit, priced=True).per_year == pytest.approx(yearly)


def test_the_command_and_its_page(tmp_path):
    files = [str(dosing_sensor(LATE).save(tmp_path / "y.onnx")[0]), str(tmp_path / "y.csv")]
    loop(late=LATE).write_csv(files[1])
    options = f"--kp {KP} --ti {TI}min --limit {LIMIT} --analyser-lag 0s --json".split()
    done = CliRunner().invoke(main, ["loop", *files, *options, "-o", str(tmp_path / "study.html")])
    assert json.loads(done.stdout)["sensor"] == pytest.approx(studied().figures["sensor"])
    with open_page((tmp_path / "study.html").as_uri()) as page:
        page.wait_for_selector("body.drawn")
        assert page.inner_text("#verdict h2") == studied().headline
        assert page.locator(".chart .barlayer .point").count() > 40
        page.hover(".trend")
        assert "On the sensor" in page.inner_text(".readout")
