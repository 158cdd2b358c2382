"""Making and changing recipes."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w
import tomlkit

from softgauge_edge.errors import InputError
from softgauge_trainer.recipes.file import file_name, recipes_in
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.catalogue import Entry, same
from softgauge_trainer.workbench.documents import Table, append, digest, parse, plain, save, text_of

PRODUCTS = (".toml", ".onnx", ".html")


def start(bench: Bench, name: str, target: str, exports: list[Path]) -> str:
    """Returns the new sensor's name."""
    path, document = _new_path(bench, name), tomlkit.document()
    document["target"] = target
    take_data(bench, document, path, exports)
    write(bench, path, document.as_string(), digest(""))
    return path.stem


def editable(entry: Entry) -> tomlkit.TOMLDocument:
    """Of the trainer's record of every choice, only the engineer's, so that the rest are made afresh."""
    if entry.recipe_path is None:
        raise InputError(f"{entry.name} came without its recipe.")
    document, trained = parse(text_of(entry.recipe_path), entry.recipe_path.name), entry.trained()
    if not (entry.recorded and trained and trained.spec.asked):
        return document
    own = {key: value for key, value in document.unwrap().items() if key in ("output", "from", "to", "data")}
    asked = {key: value for key, value in trained.spec.asked.items() if key != "map" and value != {}}
    return parse(tomli_w.dumps(asked | own), entry.name)


def proposals(entry: Entry) -> dict[str, list[dict[str, Any]]]:
    """The stretches that its verdict offers to omit and its recipe does not, by the finding's text."""
    trained = entry.trained()
    if not (trained and entry.recipe) or entry.of_several:
        return {}
    taken, found = [plain(omission) for omission in entry.recipe.omit], {}
    for check in trained.spec.verdict.checks:
        offered = parse(check.lines, "A finding").unwrap().get("omit", [])
        if fresh := [omission for omission in offered if omission not in taken]:
            found[check.text] = fresh
    return found


def take_data(bench: Bench, table: Table, recipe: Path, exports: list[Path]) -> None:
    """Makes these its files. One that it takes on comes with how it is read, and with what is omitted."""
    if not exports:
        raise InputError("Tick at least one file to learn from.")
    present = [recipe.parent / entry["path"] for entry in table.get("data", [])]
    added = [path for path in exports if not any(same(path, own) for own in present)]
    for path in added:
        spelt = bench.folder.name(path, recipe.parent)
        append(table, "data", plain(bench.exports.source(path)) | {"path": spelt})
    for place, path in reversed(list(enumerate(present))):
        if not any(same(path, wanted) for wanted in exports):
            del table["data"][place]
    for omission in bench.exports.chosen_omissions(added):
        if omission not in table.get("omit", []):
            append(table, "omit", omission)


def write(bench: Bench, path: Path, text: str, was: str) -> None:
    """Only one that `train` would take."""
    for recipe in recipes_in(parse(text, path.name).unwrap(), path).values():
        confine(bench, recipe)
    if text != text_of(path):
        save(path, text, was)


def confine(bench: Bench, recipe: Recipe) -> None:
    for path in [recipe.output or Path(), *(source.path for source in recipe.data)]:
        bench.folder.inside(path)


def repeated(bench: Bench, entry: Entry, name: str, old: str, new: str) -> tuple[Path, str, Recipe]:
    """A recipe like this one, with its path and text, with `new` for `old` in its tags and files.

    Stretches that were omitted are this unit's, so the new recipe has those of its own files.
    """
    path, table = _new_path(bench, name), editable(entry).unwrap()
    assert entry.recipe_path
    omitted = table.pop("omit", [])
    table.pop("output", None)
    for source in table["data"]:
        source["path"] = bench.folder.name(Path(os.path.normpath(entry.recipe_path.parent / source["path"])))
    other = _respelt(table, lambda text: text.replace(old, new))
    if other == table:
        raise InputError(f"No tag or file that {entry.name} names has {old!r} in its name.")
    files = [bench.folder.existing(source["path"]) for source in other["data"]]
    if other["data"] == table["data"]:
        other["omit"] = [one for one in omitted if not any(old in tag for tag in one.get("tags", ()))]
    else:
        other["omit"] = bench.exports.chosen_omissions(files)
    text = tomli_w.dumps({key: value for key, value in other.items() if value != [] or key != "omit"})
    [recipe] = recipes_in(other, path).values()
    return path, text, recipe


_NAMING = {"target", "inputs", "exclude", "watch", "states", "running", "path", "sheet", "tag", "tags", "map"}
_NAMING |= {"expression", "probes", "valid_when", "setpoint", "automatic"}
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


def _new_path(bench: Bench, name: str) -> Path:
    if not (stem := file_name(name)[:80]):
        raise InputError("Give the sensor a name with letters or digits in it.")
    path = bench.folder.inside(f"{stem}.toml")
    if stem.casefold() == "workbench" or any(path.with_suffix(suffix).exists() for suffix in PRODUCTS):
        raise InputError(f"There is a {stem} already. Give this sensor another name.")
    return path
