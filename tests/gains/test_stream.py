"""`sensor.stream()`."""

import math
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import softgauge_trainer
from softgauge_edge.errors import InputError
from tests.gains.dosing import loop
from tests.training.process import START

KINDS = {
    "blind": {},
    "analyser": {"reference": {"every": "1min"}, "analyser_delay": "2min"},
    "thinned": {"reference": {"every": "7min", "delay": "3min"}},
    "own past": {"target_lags": [2, 3]},
}
TAGS = {"load": 70.0, "dose": 50.0}


@cache
def trained(kind):
    table = loop()[:600].select("time", "dose", "load", "y")
    return softgauge_trainer.train(table, "y", model="linear", lags=[0, 3], refit=False, **KINDS[kind])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    start=st.integers(600, 3000),
    faults=st.lists(
        st.tuples(
            st.sampled_from(["dose", "load"]), st.integers(1, 70), st.integers(1, 25), st.floats(-50, 50)
        ),
        max_size=3,
    ),
    blank=st.tuples(st.integers(1, 70), st.integers(0, 5)),
)
def test_it_gives_what_predict_gives(kind, start, faults, blank):
    table, sensor = loop()[start : start + 90], trained(kind)
    columns = {name: table[name].to_numpy().copy() for name in ("dose", "load", "y")}
    for tag, first, length, offset in faults:
        columns[tag][first : first + length] = columns[tag][first] + offset
    columns["y"][blank[0] : sum(blank)] = np.nan
    table, stream = table.with_columns(**columns).fill_nan(None), sensor.stream()
    rows = table.to_dicts()
    streamed = pl.DataFrame([stream.step(row["time"], row)._asdict() | {"flags": ""} for row in rows])
    predicted = sensor.predict(table).with_columns(pl.col("reason").fill_null(""))
    for name in ("value", "lower", "upper", "uncorrected"):
        np.testing.assert_allclose(streamed[name], predicted[name], rtol=1e-6)
    for name in ("time", "quality", "reason"):
        assert streamed[name].to_list() == predicted[name].to_list()


def test_a_lost_tag_and_skipped_ticks_are_gaps():
    stream = trained("blind").stream()
    estimates = [stream.step(START + timedelta(minutes=row), TAGS) for row in range(5)]
    assert estimates[-1].reason == "" and estimates[-1].lower < estimates[-1].value < estimates[-1].upper
    assert "held:load" in stream.step(START + timedelta(minutes=5), TAGS | {"load": None}).flags
    late = stream.step(START + timedelta(hours=5), {"load": math.nan, "dose": math.inf})
    assert late.quality == "bad" and math.isnan(late.value)


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([(START.replace(tzinfo=None), TAGS)], "with a time zone"),
        ([(START, TAGS), (START, TAGS)], "has already run"),
        ([(START, {"Load": 70.0, "dose": 50.0})], "reads 'load', and the first step lacks it"),
        ([(START, TAGS | {"load": "Bad"})], "'load' must be a number"),
    ],
)
def test_a_wrong_step_is_refused(steps, complaint):
    stream = trained("blind").stream()
    with pytest.raises(InputError, match=complaint):
        for time, tags in steps:
            stream.step(time, tags)
