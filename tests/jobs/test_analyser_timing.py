"""An online analyser that turns late or goes out, on a simulated process with a smooth disturbance."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from tests.training.process import START

ROWS, LATE, FAULT = 6000, 6, 1000


def lag(values, tau):
    return lfilter([1 / tau], [1, 1 / tau - 1], values)


def late(values, rows):
    return np.r_[np.zeros(rows), values[: len(values) - rows]]


FAULTS = {
    "late": lambda true: late(true, 3 * LATE),
    "very late": lambda true: late(true, 7 * LATE),
    "sluggish": lambda true: lag(late(true, LATE), 3 * LATE),
    "early": lambda true: true,
}


def process(seed, fault=None, until=ROWS, moving=1.0, meter=0.05):
    """The table, with a row each 10 s, and the true target."""
    random, rows = np.random.default_rng(seed), np.arange(ROWS)

    def wander(memory, smoothing):
        values = lag(lag(random.normal(size=ROWS), memory), smoothing)
        return values / values.std()

    load, hidden = 6 * wander(100, 3) * moving, wander(100, 25)
    true = lag(load, 3) + hidden
    shown = late(true, LATE)
    if fault:
        shown = np.where((rows >= FAULT) & (rows < until), FAULTS[fault](true), shown)
    columns = {
        "time": [START + timedelta(seconds=10 * row) for row in range(ROWS)],
        "load": 70 + load + random.normal(0, meter, ROWS),
        "y": 100 + shown + random.normal(0, 0.1, ROWS),
    }
    return pl.DataFrame(columns), 100 + true


@cache
def trained(delay="60s", meter=0.05):
    settings = {"blend": [{"kind": "dynamic", "weight": 1}], "tags": {"y": {"ride_through": "30min"}}}
    table = process(0, meter=meter)[0]
    return softgauge_trainer.train(table, "y", reference={"every": "10s"}, analyser_delay=delay, **settings)


def holds(found, true):
    return (found["lower"].to_numpy() <= true) & (true <= found["upper"].to_numpy())


def mistimed(found):
    return found["flags"].fill_null("").str.contains("mistimed:y").to_numpy()


@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_uncertain_from_soon_after_the_change_until_soon_after_the_repair(fault):
    table, true = process(1, fault, until=3000)
    found = trained().predict(table)
    assert not mistimed(found)[:FAULT].any() and not mistimed(found)[3300:].any()
    meanwhile = found[FAULT + 25 * LATE : 3000]
    assert mistimed(meanwhile).all() and (meanwhile["quality"] == "uncertain").all()
    assert holds(found, true)[FAULT + 25 * LATE : 3000].mean() > 0.85


def test_it_is_found_where_no_delay_was_declared():
    found = trained(None).predict(process(1, "late")[0])
    assert not mistimed(found)[:FAULT].any() and (found["quality"][FAULT + 150 :] == "uncertain").all()


@pytest.mark.parametrize("meter", [0.05, 0.6])
def test_a_punctual_analyser_is_not_flagged_however_noisy_the_model_and_calm_the_plant(meter):
    for seed, moving in enumerate((1.0, 0.3, 0.1), 2):
        assert not mistimed(trained(meter=meter).predict(process(seed, moving=moving, meter=meter)[0])).any()


def test_the_doubt_outlasts_a_long_gap_and_ends_when_the_engineer_accepts():
    values, columns = process(1, "late")[0][["load", "y"]].to_numpy(), {"load": 0, "y": 1}
    engine = Engine([Binding("s", trained().file, columns, columns)], 0)

    def doubted(first, rows):
        found = engine.run(Block(first, values[rows], np.zeros(values[rows].shape, dtype=bool)))
        return found.flagged({"mistimed:y"}).tolist()

    assert doubted(0, slice(1500))[-1] and all(doubted(5000, slice(1500, 1600)))
    engine.accept("s")
    assert not any(doubted(5100, slice(1600, 1603)))


@pytest.mark.parametrize(("fault", "words"), [("late", "2 min later"), ("early", "60 s sooner"), (None, "")])
def test_evaluate_says_how_the_delay_has_changed(fault, words):
    table = process(1, fault)[0].with_columns(pl.col("time") + timedelta(days=2))
    checks = trained().evaluate(table).verdict.checks
    said = [check.text for check in checks if check.headline == "the analyser's delay has changed"]
    assert [words in text for text in said] == [True] * bool(fault)


def test_the_interval_holds_at_every_age_of_an_outage():
    age, inside = np.arange(ROWS) % 300 - 130, []
    for seed in range(5, 10):
        table, true = process(seed)
        found = trained().predict(table.with_columns(y=pl.when(pl.Series(age < 0)).then("y")))
        inside.append(holds(found, true))
    for first, last in ((0, 20), (20, 60), (60, 170)):
        assert 0.86 < np.mean(np.array(inside)[:, (age >= first) & (age < last)]) < 0.995
