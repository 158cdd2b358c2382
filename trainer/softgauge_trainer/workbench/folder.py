"""The folder that the workbench works in, and never leaves."""

import os
from collections.abc import Collection
from pathlib import Path

from softgauge_edge.errors import InputError

DEEPEST = 2
"""Folders within folders that are looked into."""


class Folder:
    """A file's name is its path from here, with forward slashes."""

    def __init__(self, path: Path) -> None:
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot work in {path}: {error.strerror}.") from error
        self.root = path.resolve()

    def inside(self, name: str | Path) -> Path:
        """Refuses one that leads out, also by a link."""
        path = Path(os.path.normpath(self.root / name))
        # Its text first, since Windows would log on to a network share in order to resolve it.
        if "\0" in str(name) or not (
            path.is_relative_to(self.root) and path.resolve().is_relative_to(self.root)
        ):
            raise InputError(f"{name} is outside the workbench's folder, {self.root}. Copy it in first.")
        return path

    def existing(self, name: str) -> Path:
        if not (path := self.inside(name)).is_file():
            raise InputError(f"There is no file {name} in {self.root}.")
        return path

    def name(self, path: Path, start: Path | None = None) -> str:
        """From `start`, if that is another folder than this."""
        return Path(os.path.relpath(path, start or self.root)).as_posix()

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """Without hidden ones, and the copies that Excel keeps of open workbooks."""
        found = []
        for place, folders, names in os.walk(self.root):
            deep = len(Path(place).relative_to(self.root).parts) >= DEEPEST
            folders[:] = [] if deep else sorted(name for name in folders if not name.startswith("."))
            paths = (Path(place, name) for name in sorted(names) if not name.startswith((".", "~$")))
            found += [path for path in paths if path.suffix.lower() in suffixes and not path.is_symlink()]
        return found

    def unused(self, name: str, suffixes: Collection[str] = ()) -> Path:
        """The name, with a number if a file has it, or has it with one of the other suffixes."""
        path = wanted = self.inside(name)
        number = 1
        while path.exists() or any(path.with_suffix(suffix).exists() for suffix in suffixes):
            number += 1
            path = wanted.with_stem(f"{wanted.stem}-{number}")
        return path
