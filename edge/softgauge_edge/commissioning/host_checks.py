"""What `check` tries apart from the plant: folders, ports and certificates."""

import os
import shutil
import socket
from collections.abc import Iterator

from softgauge_edge.commissioning.findings import Finding, Level
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.opcua import certificates
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.terminal import fetch


def check_state_folder(config: Config) -> Finding:
    subject, folder = "state folder", config.state_dir.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        remedy = "Run as the service's user, or change state_dir."
        return Finding(Level.FAIL, subject, f"Cannot write in {nearest}. {remedy}")
    free = shutil.disk_usage(nearest).free / 1e6
    return Finding(Level.OK, subject, f"{folder}, {free:,.0f} MB free.")


def check_status_port(settings: StatusSettings) -> Finding:
    subject = "status page"
    if not settings.enabled:
        return Finding(Level.OK, subject, "Off.")
    family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET
    try:
        socket.create_server(settings.address, family=family).close()
    except OSError as error:
        try:
            fetch(settings)
        except OSError:
            cause = str(error.strerror).partition(" (")[0]
            remedy = 'Set [status] listen to a free port on this machine, or "off".'
            return Finding(Level.FAIL, subject, f"Cannot listen on {settings.listen}: {cause}. {remedy}")
        return Finding(Level.OK, subject, f"A gateway is already running at {settings.listen}.")
    return Finding(Level.OK, subject, f"{settings.listen} is free.")


def check_opcua_certificates(config: Config) -> Iterator[Finding]:
    """Makes the gateway's certificate if there is none, as a first run would."""
    subject = "OPC UA certificates"
    if config.opcua.security == "none":
        remedy = "Remove `security` from [opcua] if the server can encrypt."
        yield Finding(Level.WARN, subject, f"None: plant values are neither signed nor encrypted. {remedy}")
        return
    try:
        own = certificates.client_identity(config.opcua, config.state_dir)
        pinned = certificates.pinned_certificate(config.state_dir)
        warnings = certificates.expiry_warnings(config.opcua, config.state_dir)
    except InputError as error:
        yield Finding(Level.FAIL, subject, str(error))
        return
    yield from (Finding(Level.WARN, subject, warning) for warning in warnings)
    if pinned is None:
        yield Finding(Level.FAIL, subject, "No server is trusted yet. Run `softgauge-edge trust`.")
    elif not warnings:
        ours, theirs = (f"{each.not_valid_after_utc:%Y-%m-%d}" for each in (own.certificate, pinned))
        yield Finding(Level.OK, subject, f"{own.path} lasts until {ours}, and the server's until {theirs}.")
