"""A sensor's recipe, made over for another unit or side."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.file import recipes_in
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.catalogue import CatalogueEntry, same
from softgauge_trainer.workbench.documents import plain
from softgauge_trainer.workbench.exports import RECORDS, tags_of
from softgauge_trainer.workbench.recipes import editable, new_path


class Repetition(NamedTuple):
    path: Path
    text: str
    recipe: Recipe


def repeated(bench: Bench, entry: CatalogueEntry, name: str, old: str, new: str) -> Repetition:
    """With `new` for `old` in its tags and files.

    How a file is read, and what is omitted of it, belong to that file. So another file brings its own.
    """
    path, table = new_path(bench, name), editable(entry).unwrap()
    omitted, declared = table.pop("omit", []), table.pop("data")
    table.pop("output", None)
    other, data, shared = _respelt(table, lambda text: text.replace(old, new)), [], list[Path]()
    for source, keys in zip(entry.data, declared, strict=True):
        keys["path"] = bench.folder.name(Path(os.path.normpath(source.path)))
        respelt = _respelt(keys, lambda text: text.replace(old, new))
        for file in _counterparts(bench, source, old, new):
            if same(file, source.path):
                reading, shared = respelt, [*shared, file]
            else:
                own = {key: respelt[key] for key in keys if key == "map" or respelt[key] != keys[key]}
                reading = plain(bench.exports.source(file)) | own
            if (reading := reading | {"path": bench.folder.name(file)}) not in data:
                data.append(reading)
    if other == table and data == declared:
        raise InputError(f"No tag or file that {entry.name} names has {old!r} in its name.")
    if len(shared) == len(data):
        omit = [one for one in omitted if not any(old in tag for tag in one.get("tags", ()))]
    else:
        omit = bench.exports.chosen_omissions([bench.folder.inside(keys["path"]) for keys in data])
    other |= {"data": data} | ({"omit": omit} if omit else {})
    [recipe] = recipes_in(other, path).values()
    return Repetition(path, tomli_w.dumps(other), recipe)


def _counterparts(bench: Bench, source: Source, old: str, new: str) -> list[Path]:
    """The files that are to the other unit what this one is to its own: by name, or else by their tags."""
    name = bench.folder.name(source.path)
    named = bench.folder.inside(name.replace(old, new))
    if old in name and named.is_file():
        return [named]
    tags = tags_of(source)
    wanted = {tag.replace(old, new) for tag in tags if old in tag}
    if old not in name and (not wanted or wanted & tags.keys()):
        return [named]
    holding = []
    for path in bench.exports.paths():
        if path.parent.name == RECORDS:
            continue
        with suppress(InputError):
            if 2 * len(wanted & tags_of(bench.exports.source(path)).keys()) > len(wanted):
                holding.append(path)
    if not holding:
        lacking = f"no file has tags such as {min(wanted)}" if wanted else f"there is no {named.name}"
        raise InputError(f"Nothing is to {new} what {name} is to {old}: {lacking}. Drop it in under Data.")
    return holding


_NAMING = {"target", "inputs", "exclude", "watch", "states", "running", "path", "sheet", "tag", "tags", "map"}
_NAMING |= {"secondary", "expression", "probes", "valid_when", "setpoint", "automatic"}
"""The keys that hold the names of tags or files."""


def _respelt(value: Any, spell: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, list):
        return [_respelt(inner, spell, key) for inner in value]
    if isinstance(value, Mapping):
        if key == "map":
            return {name: spell(column) for name, column in value.items()}
        if key == "tags":
            return {spell(name): _respelt(rules, spell) for name, rules in value.items()}
        return {name: _respelt(inner, spell, name) for name, inner in value.items()}
    return spell(value) if isinstance(value, str) and key in _NAMING else value
