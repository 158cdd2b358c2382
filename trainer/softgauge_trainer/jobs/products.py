"""The files that a training leaves: the sensor, its report and its recipe."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge_edge.disk.files import REPORT, SENSOR, check_output, replacing
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.file import write_recipe
from softgauge_trainer.recipes.recipe import Recipe

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training

KEPT = 10
"""Replaced sensors."""


def check_products(output: Path | None, data: Sequence[Source], force: bool = False) -> Path:
    """The sensor's path, refused before the work starts if it or the report cannot be written."""
    path, inputs = output or Path(), [source.path for source in data]
    check_output(path, SENSOR, inputs, force)
    check_output(path.with_suffix(".html"), REPORT, inputs, force)
    return path


@dataclass(frozen=True)
class Products:
    """Plain data, so that a worker in another process or on another machine can hand it back."""

    onnx: bytes
    page: bytes
    recipe: Recipe
    summary: str

    @staticmethod
    def of(training: "Training") -> "Products":
        from softgauge_trainer.report.document import Report

        report = Report.of(training)
        history, verdict = training.dataset.history, str(report)
        told = [*history.recovered.values(), *(note for note in history.notes if note.startswith("Omitted"))]
        summary = "\n".join([*history.warnings, verdict, *(note for note in told if note not in verdict)])
        return Products(training.onnx, report.html.encode(), training.model.recipe, summary)

    def write(self, sensor: Path) -> list[Path]:
        """Neither the sensor nor its report replaces an older one until both are written and that is kept."""
        report = sensor.with_suffix(".html")
        with replacing(sensor) as new_sensor:
            new_sensor.write_bytes(self.onnx)
            with replacing(report) as new_report:
                new_report.write_bytes(self.page)
                if sensor.read_bytes() != self.onnx if sensor.exists() else report.exists():
                    _keep(sensor, report)
        return [sensor, report, write_recipe(self.recipe, sensor)]

    def describe(self, written: list[Path]) -> str:
        folder = written[0].with_suffix(".replaced")
        kept = f"\nThe sensors that it replaced are in {folder}" if folder.is_dir() else ""
        return f"{self.summary}\nWrote {', '.join(map(str, written))}{kept}"


def _keep(sensor: Path, report: Path) -> None:
    """As `nox.replaced/nox-1.onnx`, `nox-2.onnx` and so on, still dated when they were trained."""
    folder = sensor.with_suffix(".replaced")
    folder.mkdir(exist_ok=True)
    pattern = re.compile(rf"{re.escape(sensor.stem)}-([0-9]+)\.(?:onnx|html)")
    earlier = {path: int(found[1]) for path in folder.iterdir() if (found := pattern.fullmatch(path.name))}
    number = max(earlier.values(), default=0) + 1
    for path in filter(Path.exists, (sensor, report)):
        with replacing(folder / f"{sensor.stem}-{number}{path.suffix.lower()}") as partial:
            shutil.copy2(path, partial)
    for path in (path for path, own in earlier.items() if own <= number - KEPT):
        path.unlink()
