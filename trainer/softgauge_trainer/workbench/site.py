"""`workbench.toml`: the plant's time zone, its gateways, and what new recipes are to say of each export."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomlkit
from msgspec import Struct

from softgauge_edge.settings.tomlfile import convert_file, read_toml
from softgauge_trainer.history import Omission, Source
from softgauge_trainer.workbench.documents import editing
from softgauge_trainer.workbench.folder import Folder

NAME = "workbench.toml"


class GatewayAddress(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`[[gateways]]`. One without a `host` is on this computer."""

    name: str
    config: str = "/etc/softgauge/gateway.toml"
    host: str = ""
    port: int = 22
    user: str = ""
    host_key: str = ""
    """Pinned: its kind, a space, and the key in Base64."""
    key_file: str = ""
    program: str = "softgauge-edge"


class FileOmission(Omission, frozen=True, kw_only=True):
    file: Path


class Site(Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str | None = None
    data: tuple[Source, ...] = ()
    omit: tuple[FileOmission, ...] = ()
    gateways: tuple[GatewayAddress, ...] = ()


class SiteFile:
    def __init__(self, folder: Folder) -> None:
        self.path = folder.root / NAME

    def read(self) -> Site:
        return read_toml(self.path, Site) if self.path.exists() else Site()

    @contextmanager
    def editing(self) -> Iterator[tomlkit.TOMLDocument]:
        with editing(self.path) as document:
            yield document
            convert_file(document.unwrap(), Site, self.path)
