"""The folder's exports: how each is read, and which of its stretches are omitted.

Each recipe says that for itself. So a change made here goes into every recipe that reads the file, and into
`workbench.toml` for the recipes to come.
"""

import dataclasses
import filecmp
import functools
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from softgauge_edge.disk.files import file_signature, replacing
from softgauge_edge.errors import InputError
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.history import History, Omission, Source, read_history
from softgauge_trainer.inspection.summary import summarise
from softgauge_trainer.report.tag_trend import TagTrend
from softgauge_trainer.workbench.catalogue import Catalogue, same
from softgauge_trainer.workbench.documents import Table, append, assign, editing, plain
from softgauge_trainer.workbench.folder import Folder
from softgauge_trainer.workbench.retiming import Retiming
from softgauge_trainer.workbench.site import SiteFile

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
HISTORIES_HELD = 3
RECORDS = "records"
"""The folder for what is fetched from gateways."""


class Correction(NamedTuple):
    """New keys of a file's `[[data]]`, and what they do to its omitted stretches."""

    path: Path
    keys: dict[str, Any]
    moved: dict[Omission, Omission]
    """Those that were marked on its rows, and go with them."""
    astray: list[Omission]
    """Those that stay at their times, and so cover other rows than they did."""


class Exports:
    def __init__(self, folder: Folder, site: SiteFile, catalogue: Catalogue) -> None:
        self._folder, self._site, self._catalogue = folder, site, catalogue

    def paths(self) -> list[Path]:
        return self._folder.files(SUFFIXES)

    def add(self, name: str, content: IO[bytes]) -> Path:
        """Under a name of its own, unless the very same file is there already."""
        wanted = self._folder.inside(PureWindowsPath(name).name.lstrip("."))
        if wanted.suffix.lower() not in SUFFIXES:
            raise InputError(f"{name} is no export. Their names end in {', '.join(SUFFIXES)}.")
        path = self._folder.unused(wanted.name)
        with replacing(path) as partial, partial.open("wb") as file:
            shutil.copyfileobj(content, file)
        if path != wanted and filecmp.cmp(path, wanted, shallow=False):
            path.unlink()
            return wanted
        return path

    def source(self, path: Path) -> Source:
        """As it was declared here, or else in a recipe. A recipe's `map` is its own."""
        site = self._site.read()
        in_recipes = (source for entry in self._catalogue.entries() for source in entry.data)
        for sources in (site.data, in_recipes):
            if declared := next((source for source in sources if same(source.path, path)), None):
                return replace(declared, path=path, map={}, timezone=declared.timezone or site.timezone)
        return Source(path, timezone=site.timezone)

    def corrected(self, path: Path, keys: dict[str, Any]) -> Source:
        table = plain(self.source(path)) | keys
        return convert({key: value for key, value in table.items() if value is not None}, Source, Path())

    def correction(self, path: Path, keys: dict[str, Any]) -> Correction:
        """Nothing is changed yet. A stretch that was marked on another file is that file's affair."""
        correction, marked = Correction(path, keys, {}, []), self._marked([path])
        elsewhere = set(self._marked(self.paths())) - set(marked)
        if not (omissions := [one for one in self.omissions(path) if one not in elsewhere]):
            return correction
        try:
            retiming = Retiming(read(self.source(path)).history, read(self.corrected(path, keys)).history)
            displaced = [one for one in omissions if not retiming.keeps(one)]
        except InputError:
            return correction._replace(astray=omissions)
        for omission in displaced:
            if omission in marked and (moved := retiming.moved(omission)):
                correction.moved[omission] = moved
            else:
                correction.astray.append(omission)
        return correction

    def declare(self, correction: Correction) -> list[str]:
        """Returns the names of the recipes that were changed."""
        path, keys, moved, _ = correction
        whole = plain(self.source(path)) | keys | {"path": self._folder.name(path)}
        with self._site.editing() as site:
            if not list(_naming(site, path, self._folder.root)):
                append(site, "data", whole)
            _declare(site, path, self._folder.root, keys)
            self._move(site, path, moved)
        for recipe in (recipes := self._recipes(path)):
            with editing(recipe) as table:
                _declare(table, path, recipe.parent, keys)
                self._move(table, path, moved)
        return [self._folder.name(recipe) for recipe in recipes]

    def omissions(self, path: Path) -> list[Omission]:
        """Those chosen here, and those of the recipes that read the file."""
        own = self._marked([path])
        recipes = [entry.recipe for entry in self._catalogue.reading(path) if entry.recipe]
        return list(dict.fromkeys([*own, *(omission for recipe in recipes for omission in recipe.omit)]))

    def chosen_omissions(self, paths: list[Path]) -> list[dict[str, Any]]:
        """What a recipe that takes these files on starts with."""
        return list(map(plain, self._marked(paths)))

    def omit(self, path: Path, omission: Omission) -> list[str]:
        """Returns the names of the recipes that were changed."""
        with self._site.editing() as site:
            append(site, "omit", {"file": self._folder.name(path)} | plain(omission))
        for recipe in (recipes := self._recipes(path)):
            with editing(recipe) as table:
                append(table, "omit", plain(omission))
        return [self._folder.name(recipe) for recipe in recipes]

    def restore(self, path: Path, omission: Omission) -> None:
        for file in [self._site.path, *self._recipes(path)]:
            with editing(file) as table:
                for place in reversed(self._places(table, path, omission)):
                    del table["omit"][place]

    def _marked(self, paths: list[Path]) -> list[Omission]:
        chosen = [o for o in self._site.read().omit if any(same(o.file, path) for path in paths)]
        return [Omission(o.start, o.end, o.tags, o.why) for o in chosen]

    def _move(self, table: Table, path: Path, moved: dict[Omission, Omission]) -> None:
        places = {place: new for old, new in moved.items() for place in self._places(table, path, old)}
        for place, new in places.items():
            table["omit"][place].update({"from": new.start, "to": new.end})

    def _places(self, table: Table, path: Path, omission: Omission) -> list[int]:
        """Among the `[[omit]]` of a recipe, or of `workbench.toml`, where each names its file."""
        found = []
        for place, entry in enumerate(table.get("omit", [])):
            keys = entry.unwrap()
            export = self._folder.root / keys.pop("file", path)
            if same(export, path) and convert(keys, Omission, Path()) == omission:
                found.append(place)
        return found

    def _recipes(self, path: Path) -> list[Path]:
        """One that makes several sensors is left alone, unless all of them read the file."""
        reading = self._catalogue.reading(path)
        others = {entry.recipe_path for entry in self._catalogue.entries() if entry not in reading}
        paths = (entry.recipe_path for entry in reading if entry.recipe_path not in others)
        return [path for path in dict.fromkeys(paths) if path]


def _naming(table: Table, path: Path, start: Path) -> Iterator[Table]:
    return (entry for entry in table.get("data", []) if same(start / entry["path"], path))


def _declare(table: Table, path: Path, start: Path, keys: dict[str, Any]) -> None:
    for entry in _naming(table, path, start):
        for key, value in keys.items():
            assign(entry, (key,), value)


class ReadExport:
    """An export as it was read. It is worked out once, and only as far as a page asks."""

    def __init__(self, source: Source) -> None:
        self.history: History = read_history([source])
        self.trend = functools.lru_cache(64)(lambda tag: TagTrend(self.history, tag))

    def shown_in(self, zone: str | None) -> History:
        """The same instants, by the plant's clock, whatever zone the file is written in."""
        return dataclasses.replace(self.history, zone=zone) if zone and self.history.zone else self.history

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self.history)


_READING = threading.Lock()
_readings: dict[object, ReadExport] = {}
_tags: dict[object, dict[str, str]] = {}


def read(source: Source) -> ReadExport:
    """One file at a time, since a large one takes much memory."""
    key = repr(source), file_signature(source.path)
    if reading := _readings.get(key):
        return reading
    with _READING:
        reading = _readings[key] = _readings.get(key) or ReadExport(source)
        while len(_readings) > HISTORIES_HELD:
            del _readings[next(iter(_readings))]
        return reading


def tags_of(source: Source) -> dict[str, str]:
    """Each with its unit. They are remembered for longer than their samples."""
    key = repr(source), file_signature(source.path)
    if key not in _tags:
        history = read(source).history
        _tags[key] = {tag: history.unit(tag) or "" for tag in history.tags}
    return _tags[key]
