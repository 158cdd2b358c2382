"""What `check` tries apart from the plant: the state folder and the status page."""

import os
import shutil
import socket

from softgauge_edge.config import Config
from softgauge_edge.record.store import RESERVE
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.terminal import fetch
from softgauge_edge.terminal.findings import Finding, Level


def check_state_folder(config: Config) -> Finding:
    subject, folder = "state folder", config.state_dir.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        remedy = "Run as the service's user, or change state_dir."
        return Finding(Level.FAIL, subject, f"Cannot write in {nearest}. {remedy}")
    free = shutil.disk_usage(nearest).free
    facts = f"{folder}, {free / 1e6:,.0f} MB free."
    if free < RESERVE:
        return Finding(
            Level.FAIL, subject, f"{facts} The record needs over {RESERVE / 1e6:g}. Free some space."
        )
    return Finding(Level.OK, subject, facts)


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
