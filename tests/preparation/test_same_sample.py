"""Further results of the target's own sample are no inputs, however the export lays them out."""

import numpy as np
import polars as pl
import pytest

import softgauge_trainer
from softgauge_trainer.history import Source, read_history
from softgauge_trainer.preparation.leaks import of_the_same_sample
from softgauge_trainer.preparation.tailoring import with_results
from softgauge_trainer.recipes.recipe import Recipe

ROWS = 2400
RANDOM = np.random.default_rng(0)


def furnace(sampled, minutes=10):
    """`Si` and `Mn` are results of one sample, and `Ore` of another, at other times."""
    blast, heat, noise, ore = RANDOM.normal(size=(4, ROWS))
    results = {"Si": blast + heat, "Mn": heat + 0.3 * noise}
    return pl.DataFrame(
        {
            "time": np.datetime64("2026-01-05", "ms") + 60_000 * minutes * np.arange(ROWS),
            "Blast": blast,
            "Ore": np.where(np.arange(ROWS) % 48 == 7, ore, np.nan),
            **{name: np.where(sampled, 9 + own, np.nan) for name, own in results.items()},
        }
    ).fill_nan(None)


def found(table):
    history = with_results(read_history([Source(path="")], frame=table), Recipe(target="Si"))
    return of_the_same_sample(history, "Si", [tag for tag in history.tags if tag != "Si"])


EACH_SHIFT = furnace(np.arange(ROWS) % 24 == 0)


@pytest.mark.parametrize(
    "table",
    [
        EACH_SHIFT,
        EACH_SHIFT.with_columns(pl.col("Si", "Mn").forward_fill()),
        EACH_SHIFT.with_columns(pl.col("Si", "Mn").interpolate()),
        EACH_SHIFT.with_columns(pl.col("Mn").shift(1)),
        EACH_SHIFT.with_columns(pl.col("Mn").interpolate()),
        EACH_SHIFT.with_columns(pl.col("Mn").shift(-2)),
        EACH_SHIFT.with_columns(Si=pl.when(pl.int_range(ROWS) % 72 == 0).then("Si")),
        furnace(RANDOM.random(ROWS) < 0.6, minutes=60),
        furnace(np.arange(ROWS) % 5 == 0, minutes=1),
    ],
    ids=[
        *("blank between", "held", "lines", "stamped later", "lines in it alone", "stamped earlier"),
        *("run more often", "in most rows", "a chromatograph"),
    ],
)
def test_another_result_of_the_sample_is_found(table):
    assert found(table) == ["Mn"]


def test_a_result_with_a_bare_date_is_of_that_days_sample():
    daily = furnace(np.arange(ROWS) % 24 == 12, minutes=60)
    assert found(daily.with_columns(pl.col("Mn").shift(-12))) == ["Mn"]


def test_tags_that_were_only_logged_with_the_target_are_live():
    assert found(furnace(np.arange(ROWS) > 1500)) == []
    hourly = pl.when(pl.int_range(ROWS) % 6 == 0).then(pl.col("Blast") ** 2)
    assert found(EACH_SHIFT.with_columns(Ore=hourly)) == ["Mn"]
    slower = furnace(np.arange(ROWS) % 5 == 0, minutes=1)
    assert found(slower.with_columns(Ore=pl.col("Mn") ** 2)) == []


def test_it_is_left_out_and_fails_a_sensor_that_names_it():
    quick = {"model": "linear", "lags": [0]}
    assert "Mn" not in softgauge_trainer.train(EACH_SHIFT, "Si", **quick).describe()["inputs"]
    named = softgauge_trainer.train(EACH_SHIFT, "Si", inputs=["Blast", "Mn"], **quick)
    assert "another result of the target's own sample" in named.spec.verdict.headline
    known = {"Mn": {"dead_time": "1h"}}
    delayed = softgauge_trainer.train(EACH_SHIFT, "Si", inputs=["Blast", "Mn"], tags=known, **quick)
    assert "own sample" not in delayed.spec.verdict.headline
