"""A trial connection for `softgauge-edge check`. It is the gateway's own CONNECT, and publishes nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.sinks.mqtt.connecting import connect
from softgauge_edge.sinks.mqtt.publisher import make_dialect
from softgauge_edge.sinks.mqtt.session import Session
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from softgauge_edge.sinks.mqtt.suspects import Suspects
from softgauge_edge.sinks.mqtt.wire import Dialler
from softgauge_edge.sources.opcua import certificates
from softgauge_edge.terminal.findings import Finding, Level


def findings(settings: MqttSettings, state_dir: Path, channels: Sequence[Channel]) -> Iterator[Finding]:
    nearest = next(path for path in (state_dir, *state_dir.absolute().parents) if os.access(path, os.F_OK))
    if (free := shutil.disk_usage(nearest).free / 1e6) < settings.outbox_mb:
        need = f"It may need {settings.outbox_mb:g} MB, and {free:,.0f} MB are free."
        yield Finding(Level.WARN, "MQTT outbox", f"{need} Free some space, or lower outbox_mb.")
    try:
        if settings.certificate_file:
            yield _certificate(settings.certificate_file)
        yield _connect(settings, state_dir, channels)
    except InputError as error:
        yield Finding(Level.FAIL, "MQTT broker", f"{settings.url}: {error}")


def _certificate(path: Path) -> Finding:
    certificate = certificates.read_certificate(path)
    if warnings := certificates.expiry_warning(str(path), certificate, "Renew it."):
        return Finding(Level.WARN, "MQTT certificate", warnings[0])
    return Finding(
        Level.OK, "MQTT certificate", f"{path} lasts until {certificate.not_valid_after_utc:%Y-%m-%d}."
    )


def _connect(settings: MqttSettings, state_dir: Path, channels: Sequence[Channel]) -> Finding:
    dialect = make_dialect(settings, state_dir)
    dialect.announce(channels)
    will = dialect.will(rehearsal=True)
    # Under the gateway's own identifier, the broker would throw a running gateway off.
    client_id = f"{settings.client_id or 'softgauge'}check{secrets.token_hex(4)}"
    connection = connect(Dialler(settings), client_id, lambda: will, persistent=False)
    connection.part()
    session = Session(connection, Suspects(""))
    if obstacle := dialect.obstacle(session):
        raise InputError(obstacle)
    security = "verified TLS" if settings.tls else "not encrypted"
    login = f", as {settings.username}" if settings.username else ""
    text = f"{settings.url}: MQTT {settings.version}, {settings.format}, {security}{login}."
    if will.retain and not session.retains:
        text += f" It retains nothing, so only clients that are connected at the time get {will.topic}."
        return Finding(Level.WARN, "MQTT broker", text)
    return Finding(Level.OK, "MQTT broker", text)
