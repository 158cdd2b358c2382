"""A tag that mirrors the target sooner than its analyser, in a simulated loop."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_edge.commissioning.trial import TrialRun, check_estimates
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.vouching import witnesses_of
from softgauge_edge.terminal.findings import Level
from tests.gains.dosing import LATE, LINEAR, ROWS, Dosing

SETTINGS = {"blend": LINEAR, "reference": {"every": "1min"}, "analyser_delay": f"{LATE}min"}
TAGS = {"dose": {"sign": "-"}, "load": {"filters": [{"time_constant": "4.5min"}]}}
BRISK = {"kp": 0.4, "ti": 8, "rows": 1200}


def plant(seed=0, fault=lambda now, reading: reading):
    """`trace` grows as the target falls. `valve` and `heater` only follow the dose."""
    made, random = Dosing(seed, late=LATE), np.random.default_rng(100 + seed)
    made.hidden = lfilter([0.8], [1, -0.95], random.normal(size=ROWS))
    noise = random.normal(size=(4, ROWS))
    made.further = {
        "ambient": lambda now, true, dose: 20 + np.sin(now / 50) + 0.1 * noise[3, now],
        "trace": lambda now, true, dose: fault(now, 2 * np.exp(-0.1 * true[now - 1]) + 0.05 * noise[0, now]),
        "valve": lambda now, true, dose: 40 + 0.8 * dose[now] + 0.05 * noise[1, now],
        "heater": lambda now, true, dose: 90 - dose[max(now - 4, 0) : now + 1].mean() + 0.1 * noise[2, now],
    }
    return made


@cache
def history():
    return plant().run()[0]


@cache
def trained(*exclude):
    return softgauge_trainer.train(history(), "y", tags=TAGS, exclude=list(exclude), **SETTINGS)


def judged(sensor, made):
    """In open loop, against the true process: the errors, the half-widths, and which are good."""
    table, distance = made.run()
    found = sensor.predict(table)[500:]
    errors = found["value"].to_numpy() - (100 + distance + made.wanted)[500:]
    return errors, (found["upper"] - found["lower"]).to_numpy() / 2, (found["quality"] == "good").to_numpy()


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_it_is_found_and_makes_the_estimate_and_the_loop_better():
    sensor, plain = trained(), trained("trace")
    assert sensor.describe()["secondary"] == "trace" and "trace" not in sensor.describe()["inputs"]
    errors, half_widths, _ = judged(sensor, plant(1))
    assert rms(errors) < 0.75 * rms(judged(plain, plant(1))[0])
    assert 0.85 < np.mean(np.abs(errors) <= half_widths) < 0.98
    with_it, without = (plant(1).run(stream=each.stream(), **BRISK)[1][200:1200] for each in (sensor, plain))
    assert rms(with_it) < 0.95 * rms(without)


def test_a_reading_that_the_loop_holds_still_is_not_taken_for_stuck():
    made, stream, found = plant(3), trained().stream(), []
    made.wanted, step = 0 * made.wanted, stream.step
    stream.step = lambda *given: found.append(step(*given)) or found[-1]
    made.run(kp=0.8, ti=5, stream=stream, rows=2000)
    assert not any("frozen:y" in estimate.flags for estimate in found)


def test_a_reading_that_sticks_with_its_noise_on_still_is():
    made = plant(3)
    made.wanted = 0 * made.wanted
    table = made.run()[0]
    stuck = table.with_columns(y=np.where(np.arange(ROWS) < 1000, table["y"], table["y"][1000] + made.noise))
    assert (trained().predict(stuck)["reason"][1150:] == "frozen:y").all()


def test_a_tag_that_only_follows_the_moved_input_is_none():
    assert trained("trace").spec.secondary is None


def test_no_tag_of_the_loop_witnesses_an_input():
    heard = {tag for input in trained().spec.inputs for tag in witnesses_of(input)}
    assert heard.isdisjoint({"trace", "valve", "heater", "slip", "wanted"})


def test_it_changes_neither_the_models_own_value_nor_where_the_estimate_settles():
    table = history()[:1500].with_columns(y=None)
    stepped = table.with_columns(pl.col("trace") * np.where(np.arange(1500) < 1000, 1, 1.3))
    before, after = trained().predict(table), trained().predict(stepped)
    assert before["uncorrected"].equals(after["uncorrected"])
    moved = (after["value"] - before["value"]).abs().to_numpy()
    assert moved[1000:1010].max() > 0.5 and moved[1200:].mean() < 0.1


FAULTS = {
    "lost": lambda now, reading: np.nan,
    "dead": lambda now, reading: 0.0,
    "stuck with its noise on": lambda now, reading: 2 + 0.05 * np.sin(now * now),
    "noisy": lambda now, reading: reading + np.sin(now * now),
    "spiking": lambda now, reading: reading + 4 * (now % 37 == 0),
    "switching its range": lambda now, reading: reading * (1 + now // 50 % 2),
    "reversed": lambda now, reading: 4 / max(reading, 0.5),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_its_fault_misleads_nobody_and_costs_little_more_than_doing_without(fault):
    made = plant(2, lambda now, reading: FAULTS[fault](now, reading) if now > 1000 else reading)
    errors, half_widths, good = (each[500:] for each in judged(trained(), made))
    assert np.mean(good & (np.abs(errors) > 2 * half_widths)) < 0.005 and good.mean() > 0.9
    assert rms(errors) < 1.2 * rms(judged(trained("trace"), made)[0][500:])


@pytest.mark.parametrize("fault", ["lost", "reversed"])
def test_its_failure_is_flagged_and_leaves_the_interval_as_wide_as_doing_without(fault):
    made = plant(2, lambda now, reading: FAULTS[fault](now, reading) if now > 1000 else reading)
    flagged = trained().predict(made.run()[0])["flags"].fill_null("").str.contains("unverified:trace")
    assert not flagged[100:1000].any() and flagged[1500:].all()
    errors, half_widths, _ = (each[1000:] for each in judged(trained(), made))
    assert np.mean(np.abs(errors) <= half_widths) > 0.88


def test_distrust_outlasts_a_long_gap_and_ends_when_the_engineer_accepts():
    table = plant(2, FAULTS["reversed"]).run()[0]
    tags = [tag for tag in table.columns if tag != "time"]
    values, columns = table[tags].to_numpy(), {tag: at for at, tag in enumerate(tags)}
    engine = Engine([Binding("s", trained().file, columns, columns)], 0)

    def doubted(first, rows):
        found = engine.run(Block(first, values[rows], np.zeros(values[rows].shape, dtype=bool)))
        return "unverified:trace" in found.flags[-1, 0]

    assert doubted(0, slice(1000)) and doubted(5000, slice(1000, 1003))
    engine.accept("s")
    assert not doubted(5003, slice(1003, 1006))


def test_what_it_shows_stays_in_the_interval_while_no_reference_can_settle_it():
    made = plant(4)
    made.hidden = made.hidden + 12 * (np.arange(ROWS) > 1010)
    table, distance = made.run()
    lost = table[:1040].with_columns(y=pl.when(pl.int_range(1040) < 1000).then("y"))
    found, truth = trained().predict(lost)[1012:1028], (100 + distance + made.wanted)[1012:1028]
    assert (np.abs(found["value"] - truth) < 1.3 * (found["upper"] - found["value"])).all()


def test_an_analyser_that_turns_late_makes_the_estimate_uncertain_and_the_tag_is_not_blamed():
    table = history().with_columns(
        y=pl.when(pl.int_range(ROWS) < 2000).then("y").otherwise(pl.col("y").shift(14))
    )
    found = trained().predict(table)
    flags = found["flags"].fill_null("")
    assert not flags[:2000].str.contains("mistimed").any()
    assert (found["quality"][2300:] == "uncertain").all() and flags[2300:].str.contains("mistimed:y").all()
    assert not flags[2300:].str.contains("trace").any()


def test_check_can_run_it_without_its_references():
    file = trained().file
    live = {tag.name: (tag.mean, False) for tag in (*file.spec.tags, *file.spec.witnesses)}
    [finding] = check_estimates([TrialRun(name="s", file=file, live=live)])
    assert finding.level == Level.OK


def test_the_chosen_recipe_names_it_and_given_inputs_leave_it_out():
    assert trained().spec.recipe["secondary"] == "trace"
    options = SETTINGS | {"inputs": ["dose", "load"], "tags": TAGS, "refit": False}
    assert softgauge_trainer.train(history(), "y", **options).spec.secondary is None
    assert softgauge_trainer.train(history(), "y", secondary="trace", **options).spec.secondary
    unhelpful = softgauge_trainer.train(history(), "y", secondary="ambient", **options)
    assert unhelpful.spec.secondary is None and "ambient is not used" in " ".join(unhelpful.training.warnings)
    for name, why in (
        ("load", "it is among"),
        ("valve", "it moves with the controller"),
        ("wanted", "it moves with the controller"),
    ):
        with pytest.raises(InputError, match=f"'{name}' cannot be the `secondary`, since {why}"):
            softgauge_trainer.train(history(), "y", secondary=name, **options)
