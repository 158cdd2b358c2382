"""What `check` tries apart from the plant: folders, ports, certificates and the broker."""

import os
import shutil
import socket
from collections.abc import Iterator
from datetime import UTC, datetime

from softgauge_edge.commissioning.findings import Finding, Level
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.mqtt.probe import probe
from softgauge_edge.mqtt.settings import MqttSettings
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
    text = f"{folder}, {free:,.0f} MB free."
    if free < config.mqtt.outbox_mb:
        remedy = f"The outbox may need {config.mqtt.outbox_mb:g} MB. Free some space, or lower outbox_mb."
        return Finding(Level.WARN, subject, f"{text} {remedy}")
    return Finding(Level.OK, subject, text)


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


def check_broker(settings: MqttSettings) -> Iterator[Finding]:
    try:
        if settings.certificate_file:
            end = certificates.read_certificate(settings.certificate_file).not_valid_after_utc
            soon = end - datetime.now(UTC) < certificates.NOTICE
            text = f"{settings.certificate_file} lasts until {end:%Y-%m-%d}.{' Renew it.' if soon else ''}"
            yield Finding(Level.WARN if soon else Level.OK, "MQTT certificate", text)
        yield Finding(Level.OK, "MQTT broker", f"{probe(settings)}.")
    except InputError as error:
        yield Finding(Level.FAIL, "MQTT broker", f"{settings.url}: {error}")
