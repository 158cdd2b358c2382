"""The `[mqtt]` table of the gateway's configuration."""

import math
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from softgauge_edge.disk.files import file_signature
from softgauge_edge.settings.secrets import Login
from softgauge_edge.settings.tomlfile import Duration
from softgauge_edge.sinks.batch import LONGEST_NAME, check_name

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
UNACKNOWLEDGED_RATE = 50
"""Messages a second. AWS IoT silently discards those over 100, live ones included."""


class MqttSettings(Login, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str
    topic_prefix: str = "softgauge"
    format: Literal["json", "json-batch", "sparkplug"] = "json"
    group: str | None = None
    node: str | None = None
    primary_host: str | None = None
    """The Sparkplug host application that must be online before anything is published."""
    version: Literal["5", "3.1.1"] = "5"
    client_id: Annotated[str, Meta(min_length=1, max_length=LONGEST_NAME)] | None = None
    keepalive: Duration = Duration(5)
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_credential: str | None = None
    references: bool = False
    outbox_mb: Annotated[float, Meta(ge=0.1, le=100_000)] = 256
    backlog_rate: Annotated[float, Meta(ge=1, le=1_000_000)] = 1000
    """Stored estimates sent per second after an outage."""
    backlog_messages: Annotated[float, Meta(ge=1, le=1_000_000)] | None = None
    """The most messages per second that they go in."""

    def __post_init__(self) -> None:
        Login.__post_init__(self)
        self._check_url()
        self._check_security()
        self._check_topics()
        if not 1 <= self.keepalive <= 3600:
            raise ValueError("keepalive must lie between 1s and 1h")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.url)
        return url.hostname or "", url.port or DEFAULT_PORTS[url.scheme]

    @property
    def message_rate(self) -> float:
        return self.backlog_messages or (UNACKNOWLEDGED_RATE if self.format == "sparkplug" else math.inf)

    def fingerprint(self) -> object:
        files = filter(None, (self.ca_file, self.certificate_file, self.key_file))
        return self, self.read_password(), [file_signature(path) for path in files]

    def _check_url(self) -> None:
        # These messages leave the URL out, since it may hold a password.
        if "@" in self.url:
            raise ValueError("url must not hold a user or a password. Use username and password_file")
        try:
            url = urlsplit(self.url)
            sound = url.scheme in DEFAULT_PORTS and url.hostname and url.port != 0 and url.path in ("", "/")
            sound = sound and not url.query and not url.fragment and bool(self.address[0].encode("idna"))
        except ValueError:
            sound = False
        if not sound:
            raise ValueError("url must look like mqtts://host:8883 or mqtt://host:1883")

    def _check_security(self) -> None:
        if self.key_file and self.key_credential:
            raise ValueError("give either key_file or key_credential, not both")
        if (self.key_file or self.key_credential) and not self.certificate_file:
            raise ValueError("a private key needs its certificate_file")
        if self.tls:
            return
        if self.ca_file or self.certificate_file:
            raise ValueError("certificates have no effect on mqtt://. Use an mqtts:// url")
        if self.has_password and not self.allow_clear_password:
            raise ValueError(
                "mqtt:// would send the password in clear. Use mqtts://, or set allow_clear_password = true"
            )

    def _check_topics(self) -> None:
        for level in self.topic_prefix.split("/"):
            check_name(level, "each level of topic_prefix")
        if self.topic_prefix.startswith("$"):
            raise ValueError("topic_prefix must not start with $, which brokers keep for themselves")
        sparkplug = {"group": self.group, "node": self.node, "primary_host": self.primary_host}
        for key, name in sparkplug.items():
            if name is not None and self.format != "sparkplug":
                raise ValueError(f'{key} is only for format = "sparkplug"')
            if name is not None:
                check_name(name, key)
        if self.format == "sparkplug" and not (self.group and self.node):
            raise ValueError('format = "sparkplug" needs group and node')
