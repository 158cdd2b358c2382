"""What the service asks of a source of plant values. It knows no more of one than this.

A protocol is a folder with a settings table that is a `SourceSettings`, its place in `Config`, and a case
in `adapters.py`. A source writes live values to its `Feed`, and keeps the feed dark whenever it cannot vouch
for them.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from softgauge_edge.arrays import Bools, Floats, Ints
    from softgauge_edge.sources.tags import Feed

DEFAULT_SOURCE = "opcua"
"""The name of `[opcua]`, which is the source of tags that name no other."""


class HistoryPage(NamedTuple):
    """A run of one node's recorded values."""

    times: "Ints"
    values: "Floats"
    """NaN where invalid."""
    doubtful: "Bools"


class NodeValue(NamedTuple):
    """What a node holds now."""

    content: object
    """A number, text, a datetime, or whatever else it is."""
    good: bool
    status: str


class Delay(NamedTuple):
    """How much older than they should be a source's values are, in seconds."""

    transit: float = 0.0
    """On their way, which includes waiting at a server that sends less often than it was asked to."""
    unread: float = 0.0
    """In the gateway's socket until just now, as happens when the process is stopped."""
    overdue: float = 0.0
    """How late a message has come since the last call. The ticks before it could not know."""
    behind: "Floats | None" = None
    """For each column, how far the server has fallen behind its device, if it has for any."""


class ServerReport(Struct, frozen=True, kw_only=True):
    endpoint: str
    state: str
    """`active`, `standby` or `down`."""
    problem: str = ""
    service_level: int | None = None
    """From 0 to 255, for a server of a redundant pair."""


class SourceReport(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    endpoint: str
    """Of the server in use, or the last one that was."""
    connected: bool
    problem: str = ""
    """Why no values come, with the remedy. It makes the gateway unhealthy."""
    warnings: list[str] = []
    security: str = ""
    reconnects: int = 0
    failovers: int = 0
    samples: int = 0
    delay_s: float = 0.0
    """That of its slowest tag."""
    servers: list[ServerReport] = []


class TagSource(Protocol):
    """All is called in the loop that ticks, except where it says otherwise."""

    @property
    def failed(self) -> bool:
        """It has tried to connect in vain, so a first tick need not wait for it."""

    def start(self, feed: "Feed") -> None:
        """Keep the feed fed from now on, through every fault."""

    def want(self, sampling: Mapping[int, float], publishing: float) -> None:
        """Report just these columns, each sampled at its interval and sent every `publishing` seconds."""

    async def delay(self) -> Delay:
        """Called before each tick. It does not wait, and darkens the feed if the source has gone silent."""

    async def read(self, nodes: Sequence[str], /) -> list[NodeValue]:
        """Only while the feed is live. It may raise anything."""

    async def history(self, node: str, start: int, end: int, period: float) -> HistoryPage | None:
        """Values by the gateway's clock up to `end`, which is about now, if there are any. It may raise."""

    def status_name(self, status: int) -> str:
        """Any thread may ask."""

    def report(self) -> SourceReport:
        """Any thread may ask."""

    def same_as(self, other: "TagSource") -> bool:
        """Whether both were made from the same settings and secrets, so that a reload can keep this one."""

    async def close(self) -> None:
        """Darken the feed and leave the server, within a few seconds whatever state it is in."""


class SourceSettings(Protocol):
    @property
    def sampling(self) -> float | None: ...

    @property
    def publishing(self) -> float | None: ...

    @property
    def max_delay(self) -> float: ...

    @property
    def history(self) -> bool: ...


def source_table(name: str) -> str:
    """
    >>> source_table("opcua"), source_table("cems")
    ('[opcua]', '[sources.cems]')
    """
    return f"[{name}]" if name == DEFAULT_SOURCE else f"[sources.{name}]"
