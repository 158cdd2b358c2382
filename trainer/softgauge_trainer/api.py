"""The trainer's work from a notebook or a script."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from msgspec.structs import replace

from softgauge_edge.engine.explanation import Explanation
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile, load_sensor
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.gains.whatif import WhatIf, what_if
from softgauge_trainer.history import History, Source, read_history
from softgauge_trainer.inspection.description import as_text, describe
from softgauge_trainer.jobs.making import train_tailored
from softgauge_trainer.jobs.products import Products, check_products
from softgauge_trainer.jobs.retraining import plan_retraining, read_again
from softgauge_trainer.preparation.new_data import misfits, read_for_each, read_new
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.replaying.explaining import explain_replayed
from softgauge_trainer.replaying.replay import Replay
from softgauge_trainer.replaying.streaming import Stream

if TYPE_CHECKING:
    from softgauge_trainer.loop.document import LoopStudy
    from softgauge_trainer.report.comparison import Comparison
    from softgauge_trainer.report.document import Report
    from softgauge_trainer.training.pipeline import Training

_RECIPE_KEYS = {"start": "from", "end": "to"}
_FILE = (str, os.PathLike, Source)
_READING = [option for option in Source.__struct_fields__ if option not in ("path", "timezone")]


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

    def evaluate(
        self, data: Any, tolerance: float | None = None, timezone: str | None = None, **reading: Any
    ) -> "Report":
        """The report that `softgauge evaluate` writes, on new data that has the target."""
        from softgauge_trainer.report.evaluation import evaluate

        return evaluate(self.file, self._read(data, timezone, **reading), tolerance)

    def predict(
        self, data: Any, timezone: str | None = None, all_references: bool = False, **reading: Any
    ) -> Any:
        """A row for each tick, as `softgauge predict` writes: pandas for pandas data, or else polars."""
        replay = Replay(self.file, self._read(data, timezone, **reading), all_references)
        for misfit in misfits(self.spec, replay.history):
            warnings.warn(misfit, stacklevel=2)
        frame = pl.concat(map(replay.frame, replay.run()))
        if not type(data).__module__.startswith("pandas"):
            return frame
        table = type(data)({name: frame[name].to_numpy() for name in frame.columns})
        for name in (name for name, kind in frame.schema.items() if kind == pl.Datetime):
            table[name] = table[name].dt.tz_localize("UTC")
        return table

    def stream(self) -> Stream:
        """The gateway's engine a tick at a time, to close a loop in a simulator of your own."""
        return Stream(self.file)

    def explain(
        self, data: Any, at: Any, since: Any = None, timezone: str | None = None, **reading: Any
    ) -> Explanation:
        """The estimate's `change` up to a time, and its `parts`. `since` defaults to one period before."""
        replay = Replay(self.file, self._read(data, timezone, **reading))
        return explain_replayed(replay, str(at), None if since is None else str(since))

    def retrain(self, data: Any, timezone: str | None = None, **settings: Any) -> "SoftSensor":
        """A new sensor from the engineer's choices for this one, changed by any `settings` as for `train`."""
        sources, frame, changes = _parted(data, timezone, settings)
        history = read_again(self.spec, sources, changes, frame)
        plan = plan_retraining(self.spec, history, sources if frame is None else (), changes)
        for note in (*history.warnings, *plan.notes):
            warnings.warn(note, stacklevel=2)
        training = train_tailored(plan.history, plan.recipe, asked=plan.asked)
        return SoftSensor(training.sensor, training)

    def describe(self) -> dict[str, Any]:
        """What `softgauge inspect --json` prints. Printing the sensor gives the text."""
        return describe(self.file)

    def __str__(self) -> str:
        return as_text(self.describe())

    def whatif(
        self,
        data: Any,
        at: Any,
        tag: str,
        change: float | None = None,
        aim: float | None = None,
        timezone: str | None = None,
        **reading: Any,
    ) -> WhatIf:
        """What a `change` of the input `tag` would do, or the `setting` of it that meets an `aim`."""
        return what_if(Replay(self.file, self._read(data, timezone, **reading)), str(at), tag, change, aim)

    def loop(
        self, data: Any, limit: float, timezone: str | None = None, progress: Progress = quiet, **options: Any
    ) -> "LoopStudy":
        """The study of `softgauge loop`. `options` are the command's, such as `kp=0.03, ti="300s"`."""
        from softgauge_trainer.loop.study import LoopSettings, study_loop

        given = {name: options.pop(name) for name in LoopSettings.__dataclass_fields__ if name in options}
        given = {
            name: str(value) if name == "changeover" else value
            for name, value in given.items()
            if value is not None
        }
        settings = convert(_plain(given | {"limit": limit}), LoopSettings, Path())
        return study_loop(self.file, self._read(data, timezone, **options), settings, progress)

    def save(self, path: str | os.PathLike[str], force: bool = False) -> list[Path]:
        """Writes the sensor file, and its report and recipe beside it. Returns the paths."""
        if self.training is None:
            raise InputError("Only a sensor that has just been trained can be saved. Copy its file instead.")
        return Products.of(self.training).write(
            check_products(Path(path), self.training.model.recipe.data, force)
        )

    def _read(
        self, data: Any, timezone: str | None, start: Any = None, end: Any = None, **options: Any
    ) -> History:
        sources, frame = _sources(data, timezone=timezone, **options)
        return read_new(self.spec, sources, start and str(start), end and str(end), frame)


def train(data: Any, target: str, timezone: str | None = None, **settings: Any) -> SoftSensor:
    """`settings` are a recipe's keys, such as `period="30s"`. `model` may be just the kind's name."""
    sources, frame, table = _parted(data, timezone, settings)
    recipe = convert({"target": target, **table}, Recipe, Path())
    recipe = replace(recipe, data=sources if frame is None else ())
    history = frame if isinstance(frame, History) else read_history(sources, recipe.period, frame=frame)
    for warning in history.warnings:
        warnings.warn(warning, stacklevel=2)
    training = train_tailored(history, recipe)
    return SoftSensor(training.sensor, training)


def load(path: str | os.PathLike[str]) -> SoftSensor:
    return SoftSensor(load_sensor(Path(path)))


def compare(
    sensors: Mapping[str, SoftSensor] | Sequence[str | os.PathLike[str]],
    data: Any,
    timezone: str | None = None,
    start: Any = None,
    end: Any = None,
    **reading: Any,
) -> "Comparison":
    """Scores sensors on the same measurements. They are paths, or a dict such as `{"old": a, "new": b}`."""
    from softgauge_trainer.report import comparison

    if not isinstance(sensors, Mapping) and not all(isinstance(one, str | os.PathLike) for one in sensors):
        raise InputError('Give the sensors as paths, or by name, as in {"old": a, "new": b}.')
    named = sensors.items() if isinstance(sensors, Mapping) else [(str(path), load(path)) for path in sensors]
    files = [sensor.file for _, sensor in named]
    sources, frame = _sources(data, timezone=timezone, **reading)
    histories = read_for_each(
        [file.spec for file in files], sources, start and str(start), end and str(end), frame
    )
    return comparison.compare(
        [name for name, _ in named], files, histories, [source.path for source in sources]
    )


def _parted(
    data: Any, timezone: str | None, settings: dict[str, Any]
) -> tuple[tuple[Source, ...], Any, dict[str, Any]]:
    """The data as `_sources` gives it, and the other settings as a recipe's table."""
    sources, frame = _sources(data, timezone=timezone, **{k: v for k, v in settings.items() if k in _READING})
    table = {_RECIPE_KEYS.get(key, key): value for key, value in settings.items() if key not in _READING}
    if isinstance(table.get("model"), str):
        table["model"] = {"kind": table["model"]}
    return sources, frame, _plain(table)


def _plain(setting: Any) -> Any:
    """Lists and numbers in place of a notebook's ranges, arrays, column indexes and NumPy scalars."""
    if isinstance(setting, dict):
        return {key: _plain(value) for key, value in setting.items()}
    if isinstance(setting, list | tuple | range):
        return list(map(_plain, setting))
    return setting.tolist() if hasattr(setting, "tolist") else setting


def _sources(data: Any, **options: Any) -> tuple[tuple[Source, ...], Any]:
    """Files and None, or else the one source that says how to read the DataFrame, and that."""
    how = convert(_plain(options) | {"path": ""}, Source, Path())
    files = [data] if isinstance(data, _FILE) else data if isinstance(data, Sequence) else []
    if not all(isinstance(file, _FILE) for file in files):
        raise InputError("A list of data holds paths. Join DataFrames into one first.")
    if not files:
        return (how,), data
    return tuple(f if isinstance(f, Source) else replace(how, path=Path(f)) for f in files), None
