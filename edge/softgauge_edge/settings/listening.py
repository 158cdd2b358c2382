"""The `listen` key that the gateway's servers share."""

import errno
import ipaddress
import os
import socket
import subprocess
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path
from urllib.parse import urlsplit

from softgauge_edge.disk.statedir import FolderInUse, holding
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.findings import Finding, Level

_FREE_PORT = "Choose a free port on an address of this machine."
_LOW_PORT = "A port below 1024 needs the three lines that `systemctl edit softgauge` shows for it."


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


def check_apart(listens: Mapping[str, str]) -> None:
    """Raise ValueError if two of these tables would listen on one port."""
    for (table, one), (other_table, other) in combinations(listens.items(), 2):
        hosts, ports = zip(parse_listen(one), parse_listen(other), strict=True)
        if ports[0] == ports[1] != 0 and (hosts[0] == hosts[1] or "0.0.0.0" in hosts):
            raise ValueError(f"[{table}] and [{other_table}] both listen on port {ports[0]}. Change one")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def local_host(host: str) -> str:
    """Where a client on this machine finds a server that listens on `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def bind(listen: str, table: str) -> socket.socket:
    """A listening socket, or InputError. `table` is where the configuration gives `listen`."""
    host, port = parse_listen(listen)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        remedy = _LOW_PORT if isinstance(error, PermissionError) else _FREE_PORT
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(_cannot_listen(listen, table, cause, remedy)) from error


def require_free(listen: str, table: str, replaced: str | None) -> None:
    """Refuse a port that is taken or forbidden, unless by the server that listens on `replaced`.

    An address that the machine lacks passes: its cable may be out, and the other outputs must still start.
    """
    if replaced and parse_listen(replaced)[1] == parse_listen(listen)[1]:
        return
    try:
        bind(listen, table).close()
    except InputError as error:
        if _errno(error) != errno.EADDRNOTAVAIL:
            raise


def check_port(listen: str, table: str, state_dir: Path) -> Finding:
    try:
        bind(listen, table).close()
    except InputError as error:
        if _errno(error) == errno.EACCES and _service_may_use_low_ports():
            if not _answers(listen):
                return Finding(Level.OK, table, f"{listen} is free, and the service may use it.")
        elif _errno(error) != errno.EADDRINUSE:
            return Finding(Level.FAIL, table, str(error))
        if _is_running(state_dir):
            return Finding(Level.OK, table, f"{listen} is in use, and the gateway is running.")
        return Finding(Level.FAIL, table, _cannot_listen(listen, table, os.strerror(errno.EADDRINUSE)))
    return Finding(Level.OK, table, f"{listen} is free.")


def _service_may_use_low_ports() -> bool:
    """`check` runs outside the unit, and so without what the unit is granted."""
    asking = ["systemctl", "show", "softgauge", "--property=AmbientCapabilities,PrivateUsers"]
    try:
        unit = subprocess.run(asking, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return "cap_net_bind_service" in unit and "PrivateUsers=no" in unit


def _answers(listen: str) -> bool:
    host, port = parse_listen(listen)
    try:
        socket.create_connection((local_host(host), port), timeout=2).close()
    except OSError:
        return False
    return True


def _cannot_listen(listen: str, table: str, cause: str, remedy: str = _FREE_PORT) -> str:
    return f"{table}.listen: cannot listen on {listen}: {cause}. {remedy}"


def _is_running(state_dir: Path) -> bool:
    try:
        with holding(state_dir) if state_dir.is_dir() else nullcontext():
            return False
    except InputError as error:
        return isinstance(error, FolderInUse)


def _errno(error: InputError) -> int | None:
    return getattr(error.__cause__, "errno", None)
