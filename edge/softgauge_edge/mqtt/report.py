"""What the publisher says about itself."""

from msgspec import Struct


class OutboxReport(Struct, frozen=True, kw_only=True):
    estimates: int = 0
    """Stored and not yet acknowledged."""
    size: int = 0
    capacity: int = 0
    """Both in bytes."""
    dropped: int = 0
    problem: str = ""


class BrokerReport(Struct, frozen=True, kw_only=True):
    """Counts are of estimates, since the publisher started."""

    url: str
    format: str = "json"
    connected: bool = False
    """The broker has accepted the gateway, and so has Sparkplug's primary host where there is one."""
    problem: str = ""
    reconnects: int = 0
    delivered: int = 0
    refused: int = 0
    backlog: int = 0
    """In the outbox, and not on their way as live values."""
    outbox: OutboxReport = OutboxReport()
