"""Passwords and certificates that come with a change of the configuration.

They lie in the state folder, where only the service can read them. Each has a new name, so a change that is
refused leaves the old one in force.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError

UPLOADS = "uploads"


class Revision(Struct, frozen=True):
    text: str
    """The whole configuration."""
    files: dict[str, bytes] = {}
    """By their names in `UPLOADS`."""


@contextmanager
def uploading(files: Mapping[str, bytes], state_dir: Path, config: Path) -> Iterator[None]:
    """Afterwards, those that the configuration named before, or was to name, and now does not, are gone."""
    folder, before = state_dir / UPLOADS, config.read_bytes().decode()
    for name in files:
        if not re.fullmatch(r"\w[\w.-]*", name) or (folder / name).exists():
            raise InputError(f"{name!r} is no new name for a file in {folder}.")
    try:
        for name, content in files.items():
            write_private(folder / name, content)
        yield
    finally:
        after = config.read_bytes().decode()
        for path in folder.glob("*"):
            if (path.name in files or path.name in before) and path.name not in after:
                path.unlink()
