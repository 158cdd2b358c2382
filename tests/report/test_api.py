"""The Python API and the commands do the same work."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import softgauge_trainer
from softgauge_edge.sensor.file import open_sensor
from softgauge_trainer import InputError
from softgauge_trainer.cli import main
from tests.report.boiler import SETTINGS, readings


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_dataframe_gives_the_sensor_that_the_command_does(sensor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readings().write_csv("unit.csv")
    options = ["--model=pls", "--inputs=Load,Ammonia", "--lags=0,1,2,3", "--tolerance=2", "--unit=mg/m³"]
    assert str(sensor.report) in run("train", "unit.csv", "--target=nox", *options).stdout
    later = readings(500, "2026-02-01", seed=1)
    assert softgauge_trainer.load("nox.onnx").predict(later).equals(sensor.predict(later))

    later.write_csv("later.csv")
    assert str(sensor.evaluate(later)) in run("evaluate", "nox.onnx", "later.csv").stdout
    written = {path.name for path in tmp_path.glob("nox.*")}
    assert written == {"nox.onnx", "nox.html", "nox.toml", "nox.evaluation.html"}


def test_pandas_in_gives_pandas_out(sensor):
    later = readings(100, "2026-02-01", seed=1)
    frame = pd.DataFrame(later.to_dict(as_series=False)).set_index("time").tz_localize("Asia/Shanghai")
    estimates = sensor.predict(frame.drop(columns="NOx"))
    assert list(estimates.columns) == [
        "time",
        "value",
        "lower",
        "upper",
        "quality",
        "reason",
        "flags",
        "uncorrected",
    ]
    assert list(estimates["time"]) == list(frame.index)
    np.testing.assert_allclose(estimates["value"], sensor.predict(later)["value"])


def test_settings_may_be_a_notebooks_own_types(sensor):
    own = {"inputs": pd.Index(["Load", "Ammonia"]), "lags": range(4), "tolerance": np.int64(2)}
    assert softgauge_trainer.train(readings(), "NOx", **SETTINGS | own).file.id == sensor.file.id
    with pytest.raises(InputError, match="Join DataFrames"):
        sensor.predict([readings(10), readings(10)])


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("NOy", {}, "Did you mean 'NOx'"),
        ("NOx", {"tolerence": 1}, "Did you mean 'tolerance'"),
        ("NOx", {"period": "fast"}, "period"),
    ],
)
def test_a_mistake_is_named(target, settings, message):
    with pytest.raises(InputError, match=message):
        softgauge_trainer.train(readings(100), target, **SETTINGS | settings)


def test_an_evaluation_needs_the_target_and_overwrites_no_input(sensor, tmp_path):
    model, *_ = sensor.save(tmp_path / "nox.onnx")
    readings(100).select(pl.exclude("NOx")).write_csv(data := tmp_path / "later.csv")
    for options, message in [([], "needs the target"), (["-o", data], "one of the files to read")]:
        result = run("evaluate", model, data, *options)
        assert result.exit_code == 2
        assert message in result.stderr
    assert not (tmp_path / "nox.evaluation.html").exists()


def test_no_flipped_bit_changes_a_sensor_unseen(sensor):
    draw, whole = random.Random(0), sensor.training.onnx
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[draw.randrange(whole.index(b"softgauge.sha256"))] ^= 1 << draw.randrange(8)
        with pytest.raises(InputError, match="not a usable sensor file"):
            open_sensor(bytes(damaged), "nox.onnx")
