"""Recipes on disk. One that the trainer wrote carries a checksum, so an edited one is never overwritten."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomli_w
from msgspec.structs import replace

from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.settings.tomlfile import Moment, convert_file, read_table
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.recipe import Recipe

MOST_SENSORS = 1000
_NAME = re.compile(r"\{([\w -]+)\}")
_HEADER = "# Every choice behind this sensor. Edit it and run `softgauge train` on it. Unedited: "


def read_recipes(path: Path) -> dict[str, Recipe]:
    """The file's recipe, or one for each combination in its `for_each`, by its name in messages."""
    return recipes_in(read_table(path), path)


def recipes_in(whole: dict[str, Any], path: Path) -> dict[str, Recipe]:
    """The same for what a file at that path would hold."""
    table, recipes = dict(whole), {}
    for values in _combinations(table.pop("for_each", {}), path):
        recipe = convert_file(_filled(table, values, path) if values else table, Recipe, path)
        if not recipe.data:
            raise InputError(f'{path} names no data. Add a [[data]] table with path = "history.csv".')
        output = path.with_name("-".join([path.stem, *map(file_name, map(str, values.values()))]) + ".onnx")
        which = ", ".join(f"{key} {value}" for key, value in values.items())
        title = f"{path} ({which})" if which else str(path)
        recipes[title] = replace(recipe, output=recipe.output or output)
    if len({recipe.output for recipe in recipes.values()}) < len(recipes):
        raise InputError(f"{path}: its sensors share an `output`. Put each {{name}} of `for_each` in it.")
    return recipes


class _Data(msgspec.Struct):
    data: tuple[Source, ...]


def is_recipe(path: Path) -> bool:
    return path.suffix.lower() == ".toml" and read_table(path).keys() != {"data"}


def read_sources(path: Path) -> list[Source]:
    """The `[[data]]` tables of a recipe, or of a file that has nothing else."""
    return list(convert_file(read_table(path), _Data, path).data)


def file_name(text: str) -> str:
    return "".join(letter if letter.isalnum() else "-" for letter in text).strip("-")


class _ForEach(msgspec.Struct):
    for_each: dict[str, Annotated[list[int | float | str], msgspec.Meta(min_length=1)]]


def _combinations(table: Any, path: Path) -> list[dict[str, Any]]:
    lists = convert_file({"for_each": table}, _ForEach, path).for_each
    if (count := math.prod(map(len, lists.values()))) > MOST_SENSORS:
        raise InputError(f"{path}: `for_each` makes {count:,} sensors, and the limit is {MOST_SENSORS:,}.")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _filled(value: Any, values: dict[str, Any], path: Path) -> Any:
    """With each `{name}` replaced, in keys too."""

    def fill(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise InputError(f"{path}: `for_each` has no {found[1]!r}.{suggest(found[1], values)}")
        return str(values[found[1]])

    if isinstance(value, dict):
        return {_filled(key, values, path): _filled(inner, values, path) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, values, path) for inner in value]
    return _NAME.sub(fill, value) if isinstance(value, str) else value


def as_table(recipe: Recipe, spell_path: Callable[[Path], str]) -> dict[str, Any]:
    def spell(value: Any) -> str:
        if isinstance(value, Moment):
            return str(value)
        return spell_path(value) if isinstance(value, Path) else format_duration(value)

    return msgspec.to_builtins(recipe, enc_hook=spell)


def is_unedited(path: Path) -> bool:
    header, _, body = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    return header == _HEADER + _checksum(body)


def write_recipe(recipe: Recipe, sensor: Path) -> Path:
    """Beside the sensor: `nox.toml`, or `nox.chosen.toml` if that one is the engineer's own."""
    suffixes = itertools.chain([".toml", ".chosen.toml"], (f".chosen{n}.toml" for n in itertools.count(2)))
    path = next(p for p in map(sensor.with_suffix, suffixes) if not p.exists() or is_unedited(p))

    def relative(file: Path) -> str:
        file, folder = file.resolve(), path.resolve().parent
        return Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix()

    body = tomli_w.dumps(as_table(replace(recipe, output=sensor), relative))
    # One line for each list of lags, and none for an empty table.
    body = re.sub(r"= \[\n((?: +\d+,\n)+)\]", lambda found: f"= [{' '.join(found[1].split())[:-1]}]", body)
    body = re.sub(r"\n\[(model|reference)\]\n(?=\n|\Z)", "", body)
    with replacing(path) as partial:
        partial.write_text(f"{_HEADER}{_checksum(body)}\n{body}", encoding="utf-8")
    return path


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
