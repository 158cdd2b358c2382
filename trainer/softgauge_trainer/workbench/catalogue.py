"""The folder's sensors: each recipe with the file that it trains, and that file's earlier versions."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from softgauge_edge.commissioning.inventory import ListedModel
from softgauge_edge.disk.files import file_signature
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.tomlfile import read_table
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.file import is_unedited, read_recipes
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.workbench import site
from softgauge_trainer.workbench.folder import Folder

REMEMBERED = 4096
"""Files."""


@dataclass(frozen=True)
class Version:
    path: Path
    written: float
    """In seconds since 1970."""
    spec: Sensor
    model: ListedModel

    @property
    def report(self) -> Path | None:
        return page if (page := self.path.with_suffix(".html")).is_file() else None


@dataclass(frozen=True)
class CatalogueEntry:
    """Named as its sensor file is, without the suffix. One that came as a file alone has no recipe."""

    name: str
    output: Path
    recipe_path: Path | None = None
    recipe: Recipe | None = None
    problem: str = ""
    """Why its recipe cannot be read."""
    of_several: bool = False
    """Its recipe has `for_each`."""
    recorded: bool = False
    """Its recipe is the trainer's record of every choice, which nobody has edited."""

    @property
    def data(self) -> tuple[Source, ...]:
        return self.recipe.data if self.recipe else ()

    def trained(self) -> Version | None:
        return _version(self.output, file_signature(self.output))

    def versions(self) -> list[Version]:
        """The newest first."""
        kept = sorted(
            self.output.with_suffix(".replaced").glob("*.onnx"), key=lambda p: (len(p.name), p.name)
        )
        found = (_version(path, file_signature(path)) for path in [self.output, *reversed(kept)])
        return [version for version in found if version]

    def version(self, model: str) -> Version:
        """By its model's id, or the latest without one."""
        for version in self.versions() if model else [self.trained()]:
            if version and model in ("", version.model.id):
                return version
        raise InputError(f"{self.name} has no version {model}." if model else f"Train {self.name} first.")

    @property
    def outdated(self) -> bool:
        """Its recipe has changed since it was trained."""
        trained = self.trained()
        if not (trained and self.recipe_path) or self.recorded:
            return False
        return self.recipe_path.stat().st_mtime > trained.written


class Catalogue:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def entries(self) -> list[CatalogueEntry]:
        files = self._folder.files({".toml", ".onnx"})
        recipes = [path for path in files if path.suffix.lower() == ".toml" and path.name != site.NAME]
        found = [entry for path in recipes for entry in _entries(self._folder, path, file_signature(path))]
        by_name: dict[str, CatalogueEntry] = {}
        # The engineer's own recipe goes before the trainer's record of the same sensor.
        for entry in sorted(found, key=lambda entry: entry.recorded):
            by_name.setdefault(entry.name, entry)
        for path in files:
            if path.suffix.lower() == ".onnx" and path.parent == self._folder.root:
                by_name.setdefault(path.stem, CatalogueEntry(path.stem, path))
        return sorted(by_name.values(), key=lambda entry: entry.name.casefold())

    def entry(self, name: str) -> CatalogueEntry:
        for entry in self.entries():
            if entry.name == name:
                return entry
        raise InputError(f"There is no sensor {name!r} in {self._folder.root}.")

    def reading(self, export: Path) -> list[CatalogueEntry]:
        """Those whose recipes name the file."""
        return [entry for entry in self.entries() if any(same(s.path, export) for s in entry.data)]


def same(one: Path, other: Path) -> bool:
    return os.path.normcase(os.path.normpath(one)) == os.path.normcase(os.path.normpath(other))


@functools.lru_cache(REMEMBERED)
def _entries(folder: Folder, path: Path, signature: object) -> list[CatalogueEntry]:
    """Nothing for a file that is no recipe, such as a gateway's configuration."""
    try:
        table = read_table(path)
        if "target" not in table:
            return []
        outputs = {folder.inside(recipe.output or ""): recipe for recipe in read_recipes(path).values()}
    except InputError as error:
        return [
            CatalogueEntry(
                folder.name(path.with_suffix("")), path.with_suffix(".onnx"), path, problem=str(error)
            )
        ]
    several, recorded = "for_each" in table, is_unedited(path)
    return [
        CatalogueEntry(folder.name(output.with_suffix("")), output, path, recipe, "", several, recorded)
        for output, recipe in outputs.items()
    ]


@functools.lru_cache(REMEMBERED)
def _version(path: Path, signature: object) -> Version | None:
    try:
        file = load_sensor(path)
    except InputError:
        return None
    return Version(path, path.stat().st_mtime, file.spec, ListedModel.of(file))
