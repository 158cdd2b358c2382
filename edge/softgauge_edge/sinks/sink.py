"""What the service asks of an output. It knows no more of one than this.

A protocol is a folder with a settings table, a field in `Config`, and its cases in `adapters.py`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from softgauge_edge.sinks.batch import Batch, Channel

OnReference = Callable[[str, int, float, bool], None]
"""Takes the sensor's name, the sampling time in UTC nanoseconds, the value, and whether it was left over from
before the connection. Any thread may call it."""


class OutboxReport(Struct, frozen=True, kw_only=True):
    estimates: int = 0
    """Stored and not yet acknowledged."""
    size: int = 0
    capacity: int = 0
    """Both in bytes."""
    dropped: int = 0
    problem: str = ""


class SinkReport(Struct, frozen=True, kw_only=True):
    """What an output says about itself. Counts run from its start, and are None where they do not apply."""

    title: str
    url: str
    format: str = ""
    connected: bool = False
    """Estimates can go out: the other side has accepted the gateway, or the server listens."""
    problem: str = ""
    """Why estimates do not go out, with the remedy. It makes the gateway unhealthy."""
    warning: str = ""
    clients: int | None = None
    requests: int | None = None
    delivered: int | None = None
    refused: int | None = None
    """Estimates that the other side refused, or clients and requests that a server refused."""
    reconnects: int | None = None
    backlog: int = 0
    """Estimates in the outbox that are not on their way as live values."""
    outbox: OutboxReport | None = None


class Sink(Protocol):
    """`start`, `announce` and `publish` are called in the loop that ticks, so they never wait or raise."""

    def start(self, channels: Sequence[Channel]) -> None: ...

    def announce(self, channels: Sequence[Channel]) -> None:
        """These are all the gateway's sensors from now on."""

    def publish(self, batch: Batch) -> None:
        """Every output gets the same batch, so none may change it."""

    def report(self) -> SinkReport:
        """Any thread may ask."""

    def close(self) -> None:
        """May block for a few seconds. Afterwards its port and its files are free for a successor."""


class SinkContext(NamedTuple):
    """What the gateway lends to an output."""

    state_dir: Path
    on_reference: OnReference | None = None
    replaces: "SinkSettings | None" = None
    """At a reload, the settings of the output that runs until this one starts, and may hold its port."""


class SinkSettings(Protocol):
    def fingerprint(self) -> object:
        """A reload replaces the output when this changes: the settings, and the secrets that they name."""
