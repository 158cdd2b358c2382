"""The example recipes, trained and replayed on simulated runs through the `softgauge` command."""

import dataclasses
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from click.testing import CliRunner

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.cli import main
from softgauge_trainer.plant.exports import write_exports
from softgauge_trainer.plant.lab import LabResults
from softgauge_trainer.plant.unit import START, UnitRun, table

EXAMPLES = Path(__file__).parents[2] / "examples"
LINEAR = {"model": {"kind": "linear"}, "lags": [0, 1, 2, 4, 6, 9], "refit": False}
"""In place of a search, where the model is not the point."""


def softgauge(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def example(name):
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text(encoding="utf-8"))


def examples_in(folder):
    """Without the records of choices that training them leaves."""
    return sorted(path.stem for path in (EXAMPLES / folder).glob("*.toml") if ".chosen" not in path.name)


def part(run, start, end=np.inf):
    """The rows and lab results from `start` up to `end`, in seconds of the run."""

    def inside(times):
        return (times - START >= start * 1e9) & (times - START < end * 1e9)

    rows, results = inside(run.times), inside(run.lab.times)
    return UnitRun(
        run.times[rows],
        {tag: values[rows] for tag, values in run.readings.items()},
        {tag: values[rows] for tag, values in run.truth.items()},
        LabResults(*(column[results] for column in dataclasses.astuple(run.lab))),
    )


def train(recipe, run, folder):
    """The sensor file, and what `train` printed. The recipe reads the run's exports in place of its own."""
    write_exports(run, folder)
    data = [{"path": Path(source["path"]).name} for source in recipe["data"]]
    path = folder / "sensor.toml"
    path.write_text(tomli_w.dumps(recipe | {"data": data}), encoding="utf-8")
    return path.with_suffix(".onnx"), softgauge("train", path)


def predict(sensor, *data):
    """With `time` in nanoseconds."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "estimates.csv")
        softgauge("predict", sensor, *data, "-o", output)
        estimates = pl.read_csv(output, try_parse_dates=True, infer_schema_length=None)
    return estimates.with_columns(
        pl.col("time").dt.epoch("ns"), pl.col("reason").cast(pl.String).fill_null("")
    )


def replay(sensor, run, lab=False):
    """One row for each tick, with `row`, the run's row at that time."""
    with tempfile.TemporaryDirectory() as folder:
        readings, workbook, _ = write_exports(run, Path(folder))
        estimates = predict(sensor, readings, *[workbook] * lab)
    return estimates.join(pl.DataFrame({"time": run.times}).with_row_index("row"), on="time").sort("time")


def rmse(errors):
    """Of the errors that are numbers."""
    return float(np.sqrt(np.nanmean(np.square(errors))))


def with_readings(run, changes):
    return dataclasses.replace(run, readings=run.readings | changes)


def gain(sensor, run, tag, step):
    """The estimate's mean change for each unit of the tag, with the target's reading taken away."""
    target = load_sensor(sensor).spec.target
    blind = {name: values for name, values in run.readings.items() if name != target}
    values = []
    for change in (-step, step):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.parquet")
            table(run.times, blind | {tag: blind[tag] + change}).write_parquet(path)
            values.append(predict(sensor, path)["value"].cast(pl.Float64))
    return ((values[1] - values[0]).mean() or 0.0) / (2 * step)


def received(subscriber, sensor):
    """What a gateway published for the sensor, live or late, in the form that `predict` above gives."""
    messages = [m for kind in ("value", "history") for m in subscriber.json(f"plant/{kind}/{sensor}")]
    columns = {"time": pl.String, **dict.fromkeys(["value", "lower", "upper"], pl.Float64)}
    frame = pl.DataFrame(messages, schema=columns | {"quality": pl.String, "reason": pl.String})
    time = pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ").dt.epoch("ns")
    return frame.with_columns(time).unique("time").sort("time")


def agreement(live, replayed):
    """The ticks that both have, with `difference` in the value and its interval, and `same_flag`."""
    gaps = [(pl.col(name) - pl.col(f"{name}_right")).abs() for name in ("value", "lower", "upper")]
    return live.join(replayed, on="time").select(
        "time",
        "quality",
        "reason",
        difference=pl.max_horizontal(gaps),
        same_flag=(pl.col("quality") == pl.col("quality_right"))
        & (pl.col("reason") == pl.col("reason_right")),
    )
