"""A trial connection for `softgauge-edge check`. It leaves no will and publishes nothing."""

import secrets

from softgauge_edge.mqtt.session import Session
from softgauge_edge.mqtt.settings import MqttSettings
from softgauge_edge.mqtt.wire import Dialler


def probe(settings: MqttSettings) -> str:
    """What was connected to, or InputError with the remedy."""
    dialler = Dialler(settings)
    # Under the gateway's own identifier, the broker would throw a running gateway off.
    client_id = f"{settings.client_id or 'softgauge'}check{secrets.token_hex(4)}"
    session = Session(dialler, dialler.dial(), client_id)
    try:
        # The session gives up by itself after one keepalive.
        session.wait(lambda: session.accepted, 2 * settings.keepalive + 2)
    finally:
        session.leave()
    security = "verified TLS" if settings.tls else "not encrypted"
    login = f", as {settings.username}" if settings.username else ""
    return f"{settings.url}: MQTT {settings.version}, {security}{login}"
