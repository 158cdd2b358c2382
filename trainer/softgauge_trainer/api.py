"""The trainer's work from a notebook or a script."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile, load_sensor
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.tomlfile import convert
from softgauge_trainer.history import History, Source, from_frame, read_history
from softgauge_trainer.new_data import as_trained, misfits, row_period
from softgauge_trainer.products import Products, check_output
from softgauge_trainer.recipe import Recipe
from softgauge_trainer.replay import Replay

if TYPE_CHECKING:
    from softgauge_trainer.report.document import Report
    from softgauge_trainer.training.pipeline import Training

_FILE = (str, os.PathLike, Source)


class SoftSensor:
    """A sensor, from `train` or `load`. Data is a pandas or polars DataFrame, a path, or a list of paths."""

    def __init__(self, file: SensorFile, training: "Training | None" = None) -> None:
        self.file, self.training = file, training

    @property
    def spec(self) -> Sensor:
        return self.file.spec

    @property
    def figures(self) -> dict[str, float | None]:
        """How it did on the test part of its training data, beside the baselines."""
        return self.spec.figures

    @property
    def report(self) -> "Report":
        """The training's report: print it for the verdict, or `save` the page."""
        if self.training is None:
            raise InputError("A loaded sensor has no training report. Call `evaluate` with data to get one.")
        from softgauge_trainer.report.document import Report

        return Report.of(self.training)

    def evaluate(self, data: Any, tolerance: float | None = None, timezone: str | None = None) -> "Report":
        """The report that `softgauge evaluate` writes, on new data that has the target."""
        from softgauge_trainer.report.evaluation import evaluate

        return evaluate(self.file, self._read(data, timezone), tolerance)

    def predict(self, data: Any, timezone: str | None = None) -> Any:
        """A row for each tick, as `softgauge predict` writes: pandas for pandas data, or else polars."""
        replay = Replay(self.file, self._read(data, timezone))
        for misfit in misfits(self.spec, replay.history):
            warnings.warn(misfit, stacklevel=2)
        frame = pl.concat(map(replay.frame, replay.run()))
        if not type(data).__module__.startswith("pandas"):
            return frame
        table = type(data)({name: frame[name].to_numpy() for name in frame.columns})
        for name in (name for name, kind in frame.schema.items() if kind == pl.Datetime):
            table[name] = table[name].dt.tz_localize("UTC")
        return table

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Writes the sensor file, and its report and recipe beside it. Returns the paths."""
        if self.training is None:
            raise InputError("Only a sensor that has just been trained can be saved. Copy its file instead.")
        return Products.of(self.training).write(check_output(Path(path), self.training.model.recipe.data))

    def _read(self, data: Any, timezone: str | None) -> History:
        frame, *files = as_trained(self.spec, [Source(Path(), timezone), *_sources(data, timezone)])
        return as_history(files or data, row_period(self.spec), frame.timezone)


def train(data: Any, target: str, timezone: str | None = None, **settings: Any) -> SoftSensor:
    """`settings` are a recipe's keys, such as `period="30s"`. `model` may be just the kind's name."""
    from softgauge_trainer.training.pipeline import train_sensor

    if isinstance(settings.get("model"), str):
        settings["model"] = {"kind": settings["model"]}
    recipe = convert(_plain({"target": target, **settings}), Recipe, Path())
    recipe = replace(recipe, data=_sources(data, timezone))
    training = train_sensor(as_history(data, recipe.period, timezone), recipe)
    return SoftSensor(training.sensor, training)


def load(path: str | os.PathLike[str]) -> SoftSensor:
    return SoftSensor(load_sensor(Path(path)))


def as_history(data: Any, period: float | None, timezone: str | None) -> History:
    if isinstance(data, History):
        return data
    sources = _sources(data, timezone)
    return read_history(sources, period) if sources else from_frame(data, period, timezone)


def _plain(setting: Any) -> Any:
    """Lists and numbers in place of a notebook's ranges, arrays, column indexes and NumPy scalars."""
    if isinstance(setting, dict):
        return {key: _plain(value) for key, value in setting.items()}
    if isinstance(setting, list | tuple | range):
        return list(map(_plain, setting))
    return setting.tolist() if hasattr(setting, "tolist") else setting


def _sources(data: Any, timezone: str | None) -> tuple[Source, ...]:
    """None for a DataFrame."""
    files = [data] if isinstance(data, _FILE) else data if isinstance(data, Sequence) else []
    if not all(isinstance(file, _FILE) for file in files):
        raise InputError("A list of data holds paths. Join DataFrames into one first.")
    return tuple(file if isinstance(file, Source) else Source(Path(file), timezone) for file in files)
