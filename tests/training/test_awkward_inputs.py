"""Honest but awkward uses of the commands: each gives a right result, or one clear refusal."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from softgauge_trainer import load, train
from softgauge_trainer.cli import main
from tests.training.process import changed, error, process

TABLE = process(200, idle=0)
TRAIN = ["train", "old.csv", "--target", "nox", "--model", "pls"]


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def export(table, name):
    table.write_csv(name, datetime_format="%F %T")
    return name


def lags_of(path):
    return sorted({feature.lag for feature in load(path).spec.features})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(TABLE, "old.csv")
    run(*TRAIN, "--inputs", "fuel,air", "--lags", "9,2", "--timezone", "Asia/Kolkata", "--missing", "-200")


@pytest.mark.parametrize("kind", ["pls", "svr", "kelm", "linear"])
def test_twenty_five_rows_train(kind):
    table = TABLE[:25].drop("time").with_columns(nox=2 * pl.col("fuel") + 0.01 * pl.col("air"))
    assert error(train(table, "nox", model=kind).predict(table), table) < 0.3 * table["nox"].std()


def test_units_do_not_change_the_estimates():
    rescaled = TABLE.with_columns(pl.col("nox") * 1e-9, pl.col("fuel") * 1e9)
    plain, scaled = (
        train(t, "nox", model="kelm", lags=[0, 9]).predict(t)["value"] for t in (TABLE, rescaled)
    )
    np.testing.assert_allclose(scaled * 1e9, plain, rtol=1e-3)


def test_references_may_be_rarer_than_the_history_is_long():
    run(*TRAIN, "--lags", "0,9", "--reference-every", "1d")
    assert load("nox.onnx").spec.reference.every == 1440


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lags", "0-3"], "such as 0,1,2"),
        (["--lags", "0,400"], "looks 400 periods back"),
        (["--inputs", ""], "names no tag"),
        (["--tolerance", "inf"], "tolerance"),
    ],
)
def test_senseless_options_are_refused(options, cause):
    assert cause in run(*TRAIN, *options, status=2)


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            ["predict", "nox.onnx", "old.csv", "-o", name]
            for name in ("old.csv", "nox.toml", "e.parquet", ".")
        ),
        ["train", "export.html", "--target", "nox", "-o", "export.onnx"],
    ],
)
def test_an_output_replaces_no_file_of_another_kind(arguments):
    shutil.copy("old.csv", "export.html")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run(*arguments, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_new_data_is_read_as_the_training_data_was():
    new = export(changed(TABLE, "fuel", slice(50, 70), lambda _: -200), "new.csv")
    assert "Asia/Kolkata" in run("predict", "nox.onnx", new, "-o", "e.csv")
    estimates = pl.read_csv("e.csv")
    assert (estimates["time"][0], estimates["quality"][69]) == ("2026-02-28T18:30:00Z", "bad")
    naive = TABLE.with_columns(pl.col("time").dt.replace_time_zone(None))
    assert {load("nox.onnx").predict(data)["time"][0].minute for data in (new, naive)} == {30}
    run("predict", "nox.onnx", new, "-o", "e.csv", "--timezone", "UTC")
    assert pl.read_csv("e.csv")["time"][0] == "2026-03-01T00:00:00Z"


def test_rows_further_apart_than_the_period_are_remarked_on():
    assert "apart" not in run("predict", "nox.onnx", "old.csv", "-o", "e.csv")
    assert "10min apart" in run("predict", "nox.onnx", export(TABLE[::10], "new.csv"), "-o", "e.csv")
    assert "10min apart" in run("evaluate", "nox.onnx", "new.csv")


def test_one_measurement_decides_nothing():
    assert "Undecided" in run("evaluate", "nox.onnx", export(TABLE[:1], "new.csv"))


def test_edited_lags_are_obeyed_or_refused():
    recipe = Path("nox.toml")
    recipe.write_text(recipe.read_text().replace("lags = [9, 2]", "lags = [1, 12]"))
    run("train", "nox.toml")
    assert lags_of("nox.onnx") == [1, 12]
    recipe.write_text(recipe.read_text() + "[tags]\nfuel = { lags = [3] }\nair = { lags = [4] }\n")
    assert "would change nothing" in run("train", "nox.toml", status=2)
