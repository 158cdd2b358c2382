"""The files that a training leaves: the sensor, its report and its recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge_edge.errors import InputError
from softgauge_edge.files import replacing
from softgauge_trainer.recipe import Recipe
from softgauge_trainer.recipe_file import write_recipe

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training


def check_output(output: Path | None) -> Path:
    """The sensor's path, refused before the work starts if it cannot be written."""
    path = output or Path()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"A sensor file's name ends in .onnx, and {path} does not.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


@dataclass(frozen=True)
class Products:
    onnx: bytes
    recipe: Recipe
    summary: str

    @staticmethod
    def of(training: "Training") -> "Products":
        figures = {
            name: value for name, value in training.sensor.spec.figures.items() if name.endswith("rmse")
        }
        return Products(training.onnx, training.design.recipe, "\n".join([str(figures), *training.warnings]))

    def write(self, sensor: Path) -> list[Path]:
        with replacing(sensor) as partial:
            partial.write_bytes(self.onnx)
        return [sensor, write_recipe(self.recipe, sensor)]

    def describe(self, written: list[Path]) -> str:
        return f"{self.summary}\nWrote {', '.join(map(str, written))}"
