"""`[[omit]]`, `--from` and `--to`."""

import json
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import softgauge_trainer as api
from softgauge_trainer.history import Cut, from_frame
from tests.data.unit import QUICK, QUICKLY, error_of, softgauge, unit
from tests.history.exports import load, ns

DAY = {"from": "2026-01-06", "to": "2026-01-07"}


def faulty(tag, day="2026-01-06"):
    table = unit()
    table.loc[day, tag] += 30
    return table


@pytest.mark.parametrize("tags", [[], ["a"], ["y"]])
def test_an_omitted_fault_is_not_learned_and_the_input_stays(tags):
    sensor = api.train(faulty((tags or ["a"])[0]), "y", omit=[DAY | {"tags": tags}], **QUICK)
    assert len(sensor.training.dataset.labels) == 600 - 144
    assert error_of(sensor, unit(seed=1)) < 0.15


def test_an_omitted_input_at_the_end_moves_the_test_and_is_not_evaluated_later():
    table, omit = faulty("a", slice("2026-01-08", None)), {"from": "2026-01-08", "to": "2026-02-01"}
    sensor = api.train(table, "y", omit=[omit | {"tags": ["a"], "why": "probe leak"}], **QUICK)
    assert sensor.figures["test_answered"] == 1 and sensor.figures["test_rmse"] < 0.15
    assert "probe leak" in sensor.report.html
    assert sensor.evaluate(table).figures["rows"] == 3 * 144


@pytest.mark.parametrize(
    "chosen", [{"inputs": ["a", "b"]}, {"selection": {"method": "pmi", "max_inputs": 2}}]
)
def test_omitting_a_tag_that_the_sensor_does_not_read_costs_no_measurement(chosen):
    sensor = api.train(unit(), "y", omit=[DAY | {"tags": ["idle"]}], **QUICK, **chosen)
    assert len(sensor.training.dataset.labels) == 600


@pytest.mark.parametrize(
    ("omit", "cause"),
    [
        (DAY | {"tags": ["idel"]}, "Did you mean 'idle'"),
        (DAY | {"to": "2026-01-06"}, "omits nothing"),
        (DAY | {"to": "07/01/2026"}, "is not a time"),
        ({"from": "2026-01-06"}, "missing key 'to'"),
    ],
)
def test_a_faulty_omission_is_refused(omit, cause):
    with pytest.raises(api.InputError, match=cause):
        api.train(unit(), "y", omit=[omit], **QUICK)


def test_a_recipe_may_write_its_dates_without_quotes_and_they_are_plant_time(tmp_path):
    faulty("a").to_csv(tmp_path / "unit.csv")
    (recipe := tmp_path / "y.toml").write_text(
        'target = "y"\nlags = [0]\nmodel.kind = "linear"\nto = 2026-01-09\n'
        'data = [{ path = "unit.csv", timezone = "Asia/Shanghai" }]\n'
        "[[omit]]\nfrom = 2026-01-06\nto = 2026-01-07T00:00:00\n"
    )
    assert "Omitted: every tag, from 2026-01-06 00:00 to 2026-01-07 00:00." in softgauge("train", recipe)
    assert error_of(api.load(tmp_path / "y.onnx"), unit(seed=1)) < 0.15
    assert tomllib.loads((tmp_path / "y.chosen.toml").read_text())["omit"][0]["from"] == "2026-01-06"


def test_from_and_to_hold_for_every_command(tmp_path):
    faulty("a", "2026-01-05").to_csv(data := tmp_path / "unit.csv")
    stretch, sensor = ["--from", "2026-01-06", "--to", "2026-01-08"], tmp_path / "y.onnx"
    found = json.loads(softgauge("inspect", data, "--json", *stretch))
    assert (found["rows"], found["tags"]["a"]["count"], found["end"]) == (288, 288, "2026-01-07T23:50:00Z")
    softgauge("train", data, "--target", "y", "-o", sensor, *QUICKLY, *stretch)
    assert error_of(api.load(sensor), unit(seed=1)) < 0.15
    assert "288 estimates" in softgauge("predict", sensor, data, "-o", tmp_path / "out.csv", *stretch)
    assert api.load(sensor).evaluate(data, start="2026-01-08").figures["rows"] == 168
    assert "It runs from 2026-01-05 00:00" in softgauge("inspect", data, "--from", "2027-01-01", code=2)


def test_a_value_written_on_change_still_holds_after_a_cut(tmp_path):
    rows = [f"2026-01-05 00:{minute:02},load,{minute}" for minute in range(60)]
    rows += ["2026-01-05 00:01,mill,1", "2026-01-05 00:50,mill,0"]
    history = load(tmp_path, "\n".join(["time,tag,value", *rows]))
    later = history.between("2026-01-05 00:10", None)
    assert (later.signal("mill").times[0], later.signal("mill").values[0]) == (ns("2026-01-05 00:10"), 1)
    assert list(later.samples("mill").values) == [0]
    cut = history.without([Cut(ns("2026-01-05 00:10"), ns("2026-01-05 00:20"))])
    np.testing.assert_array_equal(cut.signal("mill").values[:4], [1, np.nan, 1, 0])


HISTORY = from_frame(unit(50).mask(lambda table: table > 57), timezone="Europe/Berlin")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-20, 520), st.integers(1, 200)), max_size=3))
def test_cuts_blank_their_own_stretches_and_nothing_else(stretches):
    def held(history):
        times, values = history.signal("a")
        assert (np.diff(times) > 0).all()
        return np.append(np.nan, values)[times.searchsorted(minutes, "right")]

    minutes = HISTORY.start + np.arange(520) * 60 * 10**9
    cuts = [Cut(*(HISTORY.start + m * 60 * 10**9 for m in (at, at + length))) for at, length in stretches]
    expected = held(HISTORY)
    for cut in cuts:
        expected[(minutes >= cut.start) & (minutes < cut.end)] = np.nan
    np.testing.assert_array_equal(held(HISTORY.without(cuts)), expected)


def test_proposed_lines_read_back_even_in_the_repeated_hour():
    start, end = ns("2026-10-25 00:30"), ns("2026-10-25 01:30")
    (table,) = tomllib.loads(HISTORY.omit_lines(start, end, ['O₂ "A"'], "leak"))["omit"]
    assert (HISTORY.instant(table["from"]), HISTORY.instant(table["to"])) == (start, end)
    assert table["tags"] == ['O₂ "A"']
