"""The table of an OPC UA source, and how a node is written. Importing this does not import asyncua."""

import base64
import re
import uuid
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from softgauge_edge.settings.secrets import Login
from softgauge_edge.settings.tomlfile import Duration
from softgauge_edge.sources.source import DEFAULT_SOURCE, source_table

_NODE = re.compile(r"(?:nsu=([^;]+);|ns=(\d{1,5});)?([isgb])=(.+)", re.DOTALL)


class OpcuaSettings(Login, frozen=True, kw_only=True):
    endpoint: str | tuple[str, ...]
    """One address, or the two of a redundant pair."""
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
        for endpoint in self.endpoints:
            if "@" in endpoint:
                raise ValueError("the endpoint must hold no user or password: use username and password_file")
            url = urlsplit(endpoint)
            if url.scheme != "opc.tcp" or not url.hostname or not url.port:
                raise ValueError(f"endpoint {endpoint!r} should look like opc.tcp://plc.example:4840")
        if not 1 <= len(set(self.endpoints)) == len(self.endpoints) <= 2:
            raise ValueError("endpoint must be one address, or the two different ones of a redundant pair")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("give both certificate_file and key_file, or neither")
        limits = {"sampling": (0.001, 3600), "publishing": (0.01, 1), "timeout": (1, 60)}
        for key, (low, high) in limits.items():
            if (seconds := getattr(self, key)) is not None and not low <= seconds <= high:
                raise ValueError(f"{key} must be from {low:g}s to {high:g}s")

    @property
    def endpoints(self) -> tuple[str, ...]:
        return (self.endpoint,) if isinstance(self.endpoint, str) else self.endpoint

    def servers(self, name: str) -> list["Server"]:
        return [Server(self, name, place) for place in range(len(self.endpoints))]


class Server(NamedTuple):
    """One address of a source."""

    settings: OpcuaSettings
    source: str = DEFAULT_SOURCE
    place: int = 0

    @property
    def endpoint(self) -> str:
        return self.settings.endpoints[self.place]

    @property
    def paired(self) -> bool:
        return len(self.settings.endpoints) > 1

    @property
    def table(self) -> str:
        return source_table(self.source)


class NodeAddress(NamedTuple):
    namespace: str | int
    """A URI, or an index."""
    identifier: str | int | bytes | uuid.UUID


def parse_node(text: str) -> NodeAddress:
    """Raises ValueError.

    >>> parse_node("nsu=urn:plant;s=Boiler;Load"), parse_node("ns=2;i=7").identifier
    (NodeAddress(namespace='urn:plant', identifier='Boiler;Load'), 7)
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
    return NodeAddress(unquote(uri) if uri else int(index or 0), identifier)
