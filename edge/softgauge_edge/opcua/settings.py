"""The `[opcua]` table, and how a node is written. Importing this does not import asyncua."""

import base64
import re
import uuid
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from softgauge_edge.secrets import Login
from softgauge_edge.tomlfile import Duration

_NODE = re.compile(r"(?:nsu=([^;]+);|ns=(\d{1,5});)?([isgb])=(.+)", re.DOTALL)


class OpcuaSettings(Login, frozen=True, kw_only=True):
    endpoint: str
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    sampling: Duration | None = None
    publishing: Duration | None = None
    timeout: Duration = Duration(5)
    max_delay: Duration = Duration(1)
    history: bool = True
    certificate_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        Login.__post_init__(self)
        if "@" in self.endpoint:
            raise ValueError("the endpoint must hold no user or password: use username and password_file")
        url = urlsplit(self.endpoint)
        if url.scheme != "opc.tcp" or not url.hostname or not url.port:
            raise ValueError(f"endpoint {self.endpoint!r} should look like opc.tcp://plc.example:4840")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("give both certificate_file and key_file, or neither")
        limits = {"sampling": (0.001, 3600), "publishing": (0.01, 1), "timeout": (1, 60)}
        for key, (low, high) in limits.items():
            if (seconds := getattr(self, key)) is not None and not low <= seconds <= high:
                raise ValueError(f"{key} must be from {low:g}s to {high:g}s")


class Address(NamedTuple):
    namespace: str | int
    """A URI, or an index."""
    identifier: str | int | bytes | uuid.UUID


def parse_node(text: str) -> Address:
    """Raises ValueError.

    >>> parse_node("nsu=urn:plant;s=Boiler;Load"), parse_node("ns=2;i=7").identifier
    (Address(namespace='urn:plant', identifier='Boiler;Load'), 7)
    """
    problem = ValueError(f"{text!r} is not a node. Write it like nsu=urn:plant;s=Boiler.Load or ns=2;i=1001")
    if not (match := _NODE.fullmatch(text)):
        raise problem
    uri, index, kind, name = match.groups()
    try:
        if kind == "b":
            identifier = base64.b64decode(name, validate=True)
        else:
            identifier = {"s": str, "i": int, "g": uuid.UUID}[kind](name)
    except ValueError:
        raise problem from None
    if int(index or 0) >= 2**16 or (isinstance(identifier, int) and not 0 <= identifier < 2**32):
        raise problem
    return Address(unquote(uri) if uri else int(index or 0), identifier)
