"""The files that a training leaves: the sensor, its report and its recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge_edge.files import check_distinct, check_writable, replacing
from softgauge_trainer.history import Source
from softgauge_trainer.recipe import Recipe
from softgauge_trainer.recipe_file import write_recipe

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training


def check_output(output: Path | None, data: Sequence[Source]) -> Path:
    """The sensor's path, refused before the work starts if it cannot be written."""
    path = output or Path()
    check_writable(path, "a sensor file", ".onnx")
    for written in (path, path.with_suffix(".html")):
        check_distinct(written, [source.path for source in data])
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
        return Products(training.onnx, report.html.encode(), training.model.recipe, str(report))

    def write(self, sensor: Path) -> list[Path]:
        """Neither the sensor nor its report replaces an older one until both are written."""
        report = sensor.with_suffix(".html")
        with replacing(sensor) as new_sensor:
            new_sensor.write_bytes(self.onnx)
            with replacing(report) as new_report:
                new_report.write_bytes(self.page)
        return [sensor, report, write_recipe(self.recipe, sensor)]

    def describe(self, written: list[Path]) -> str:
        return f"{self.summary}\nWrote {', '.join(map(str, written))}"
