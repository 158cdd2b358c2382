"""Making and changing recipes."""

from pathlib import Path
from typing import Any

import tomli_w
import tomlkit

from softgauge_edge.errors import InputError
from softgauge_trainer.recipes.file import file_name, recipes_in
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.catalogue import CatalogueEntry, same
from softgauge_trainer.workbench.documents import Table, append, digest, parse, plain, save, text_of

PRODUCTS = (".toml", ".onnx", ".html")


def start(bench: Bench, name: str, target: str, exports: list[Path]) -> str:
    """Returns the new sensor's name."""
    path, document = new_path(bench, name), tomlkit.document()
    document["target"] = target
    take_data(bench, document, path, exports)
    write(bench, path, document.as_string(), digest(""))
    return path.stem


def editable(entry: CatalogueEntry) -> tomlkit.TOMLDocument:
    """Of the trainer's record of every choice, only the engineer's, so that the rest are made afresh."""
    if entry.recipe_path is None:
        raise InputError(f"{entry.name} came without its recipe.")
    document, trained = parse(text_of(entry.recipe_path), entry.recipe_path.name), entry.trained()
    if not (entry.recorded and trained and trained.spec.asked):
        return document
    own = {key: value for key, value in document.unwrap().items() if key in ("output", "from", "to", "data")}
    asked = {key: value for key, value in trained.spec.asked.items() if key != "map" and value != {}}
    return parse(tomli_w.dumps(asked | own), entry.name)


def proposals(entry: CatalogueEntry) -> dict[str, list[dict[str, Any]]]:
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


def new_path(bench: Bench, name: str) -> Path:
    if not (stem := file_name(name)[:80]):
        raise InputError("Give the sensor a name with letters or digits in it.")
    path = bench.folder.inside(f"{stem}.toml")
    if stem.casefold() == "workbench" or any(path.with_suffix(suffix).exists() for suffix in PRODUCTS):
        raise InputError(f"There is a {stem} already. Give this sensor another name.")
    return path
