"""The `[status]` table of the gateway's configuration."""

from msgspec import Struct

from softgauge_edge.settings.listening import local_host, parse_listen


class StatusSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:9464"
    """`host:port`, or `off`."""

    def __post_init__(self) -> None:
        if self.enabled:
            parse_listen(self.listen, "127.0.0.1:9464")

    @property
    def enabled(self) -> bool:
        return self.listen != "off"

    @property
    def address(self) -> tuple[str, int]:
        return parse_listen(self.listen) if self.enabled else ("", 0)

    @property
    def local_host(self) -> str:
        """Where a client on this machine finds the server."""
        return local_host(self.address[0])
