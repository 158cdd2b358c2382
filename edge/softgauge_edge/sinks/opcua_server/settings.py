"""The `[opcua_server]` table of the gateway's configuration."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from softgauge_edge.disk.files import file_signature
from softgauge_edge.settings.listening import parse_listen

TABLE = "opcua_server"
NAMESPACE = "urn:softgauge"


class OpcuaServerSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    certificate_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        parse_listen(self.listen, "10.0.0.5:4841")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("give both certificate_file and key_file, or neither")

    @property
    def url(self) -> str:
        return f"opc.tcp://{self.listen}"

    def fingerprint(self) -> object:
        return self, [file_signature(path) for path in (self.certificate_file, self.key_file) if path]
