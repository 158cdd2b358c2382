"""`softgauge explain`, and the split that both programs share."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import softgauge_trainer
from softgauge_edge.engine.explanation import shapley_values
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.cli import main
from tests.sensors import bias_reference, linear_sensor

WEIGHTS = {"a": 2, Feature(input="a", lag=3): 1, Feature(input="b", tau=2): -4, "c": 5}


@pytest.fixture
def files(tmp_path):
    """`a` steps by 1 at 03:10, `b` by 2 at 03:20, a result at 03:30 is 3 higher, and `c` dies at 03:45."""
    minute = np.arange(60)
    pl.DataFrame(
        {
            "time": [f"2026-01-05 03:{m:02d}:00" for m in minute],
            "a": 1.0 + (minute >= 10),
            "b": 1.0 + 2 * (minute >= 20),
            "c": ["1" if m < 45 else "Bad" for m in minute],
            "y": [2.0 if m == 30 else None for m in minute],
        }
    ).write_csv(tmp_path / "data.csv")
    linear_sensor(tmp_path / "s.onnx", WEIGHTS, period=60.0, reference=bias_reference(every=100))
    return [str(tmp_path / "s.onnx"), str(tmp_path / "data.csv")]


def run(files, at, since=None, *options):
    times = ["--at", f"2026-01-05 {at}", *(["--since", f"2026-01-05 {since}"] if since else [])]
    return CliRunner().invoke(main, ["explain", *files, *times, *options])


@pytest.mark.parametrize(
    ("at", "since", "parts"),
    [
        ("03:10", None, {"a": 2}),
        ("03:13:40", None, {"a": 1}),
        ("03:20", None, {"b": -8 * (1 - np.exp(-0.5))}),
        ("03:44", "03:05", {"a": 3, "b": -8, "correction": 3}),
    ],
)
def test_each_part_is_what_that_input_or_the_references_did(files, at, since, parts):
    result = run(files, at, since, "--json")
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    assert found["parts"] == approx(dict.fromkeys([*"abc", "correction"], 0) | parts, abs=0.05)
    assert sum(found["parts"].values()) == approx(found["change"])


def test_python_gives_the_same_and_it_adds_up_to_what_predict_gives(files):
    sensor = softgauge_trainer.load(files[0])
    explanation = sensor.explain(files[1], "2026-01-05 03:44", since="2026-01-05 03:05")
    values = sensor.predict(files[1])["value"]
    assert explanation.change == approx(values[44] - values[5])
    assert str(explanation) == run(files, "03:44", "03:05").stdout.rstrip("\n")
    assert str(explanation).splitlines()[2].split()[::2] == ["b", "#" * 20, "to"]


@pytest.mark.parametrize(
    ("at", "since", "message"),
    [
        ("03:59", None, "was bad, and has no value to explain. c: The tag has been unavailable"),
        ("05:00", None, "runs from 2026-01-05 03:00 to 2026-01-05 03:59"),
        ("03:00", None, "first tick"),
        ("03:10", "03:20", "--since must be an earlier tick"),
    ],
)
def test_a_time_with_nothing_to_explain_is_refused(files, at, since, message):
    result = run(files, at, since)
    assert (result.exit_code, message in result.output) == (2, True), result.output


@pytest.mark.parametrize("players", [0, 3, 14])
def test_an_interaction_of_two_inputs_is_shared_equally(players):
    weights = np.arange(players, dtype=float)
    shares = shapley_values(lambda joined: joined @ weights + 6 * (joined[:, :2].sum(axis=1) == 2), players)
    assert shares == approx(weights + 3 * (np.arange(players) < 2))
