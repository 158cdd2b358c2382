"""Recipes on disk. One that the trainer wrote carries a checksum, so an edited one is never overwritten."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from softgauge_edge.durations import format_duration
from softgauge_edge.errors import InputError
from softgauge_edge.files import replacing
from softgauge_edge.tomlfile import read_toml
from softgauge_trainer.recipe import Recipe

_HEADER = "# Every choice behind this sensor. Edit it and run `softgauge train` on it. Unedited: "


def read_recipe(path: Path, output: Path | None = None) -> Recipe:
    recipe = read_toml(path, Recipe)
    if not recipe.data:
        raise InputError(f'{path} names no data. Add a [[data]] table with path = "history.csv".')
    return msgspec.structs.replace(recipe, output=output or recipe.output or path.with_suffix(".onnx"))


def as_table(recipe: Recipe, spell_path: Callable[[Path], str]) -> dict[str, Any]:
    def spell(value: Any) -> str:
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

    body = tomli_w.dumps(as_table(msgspec.structs.replace(recipe, output=sensor), relative))
    # One line for each list of lags, and none for an empty table.
    body = re.sub(r"= \[\n((?: +\d+,\n)+)\]", lambda found: f"= [{' '.join(found[1].split())[:-1]}]", body)
    body = re.sub(r"\n\[(model|reference)\]\n(?=\n|\Z)", "", body)
    with replacing(path) as partial:
        partial.write_text(f"{_HEADER}{_checksum(body)}\n{body}", encoding="utf-8")
    return path


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
