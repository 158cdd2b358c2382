"""The `[status]` table of the gateway's configuration."""

from urllib.parse import urlsplit

from msgspec import Struct


class StatusSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:9464"
    """`host:port`, or `off`."""

    def __post_init__(self) -> None:
        try:
            url = urlsplit(f"//{self.listen}")
            sound = url.hostname and url.port is not None and url.netloc == self.listen and not url.username
        except ValueError:
            sound = False
        if self.enabled and not sound:
            raise ValueError(f'listen must look like "127.0.0.1:9464", or be "off"; got {self.listen!r}')

    @property
    def enabled(self) -> bool:
        return self.listen != "off"

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(f"//{self.listen}")
        return url.hostname or "", url.port or 0

    @property
    def local_host(self) -> str:
        """Where a client on this machine finds the server."""
        host = self.address[0]
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
