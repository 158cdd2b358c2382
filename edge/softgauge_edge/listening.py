"""The `listen` key that the gateway's servers share."""

import ipaddress
import socket
from urllib.parse import urlsplit

from softgauge_edge.errors import InputError


def parse_listen(listen: str, example: str = "127.0.0.1:5020") -> tuple[str, int]:
    """The host and the port, or ValueError.

    >>> parse_listen("[::1]:502")
    ('::1', 502)
    """
    try:
        url = urlsplit(f"//{listen}")
        if url.hostname and url.port is not None and url.netloc == listen and not url.username:
            return url.hostname, url.port
    except ValueError:
        pass
    raise ValueError(f'listen must look like "{example}"; got {listen!r}')


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def bind(listen: str, table: str) -> socket.socket:
    """A listening socket, or InputError. `table` is where the configuration gives `listen`."""
    host, port = parse_listen(listen)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        remedy = (
            "A port below 1024 needs a privilege that the service does not have."
            if isinstance(error, PermissionError)
            else "Choose a free port on an address of this machine."
        )
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"{table}.listen: cannot listen on {listen}: {cause}. {remedy}") from error
