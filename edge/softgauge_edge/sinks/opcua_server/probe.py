"""The server's lines in `softgauge-edge check`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_edge.settings.listening import check_port
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.sinks.opcua_server import trust
from softgauge_edge.sinks.opcua_server.settings import NAMESPACE, TABLE, OpcuaServerSettings
from softgauge_edge.terminal.findings import Finding, Level


def findings(
    settings: OpcuaServerSettings, state_dir: Path, channels: Sequence[Channel]
) -> Iterator[Finding]:
    """Makes the server's certificate if there is none, as a first run would."""
    yield check_port(settings.listen, TABLE, state_dir)
    if channels:
        example = f"nsu={NAMESPACE};s={channels[0].name}.Value"
        yield Finding(Level.OK, f"{TABLE} nodes", f"Such as {example}, at {settings.url}.")
    if settings.security == "none":
        text = f"Anyone who can reach {settings.listen} may read, and nothing is signed or encrypted."
        yield Finding(Level.WARN, f"{TABLE} clients", f"{text} Remove `security` from [{TABLE}] if they can.")
        return
    try:
        yield _check_identity(settings, state_dir)
        yield _check_clients(trust.Clients(state_dir))
    except InputError as error:
        yield Finding(Level.FAIL, f"{TABLE} certificate", str(error))


def _check_identity(settings: OpcuaServerSettings, state_dir: Path) -> Finding:
    identity = trust.server_identity(settings, state_dir)
    warnings = trust.identity_warnings(settings, identity)
    text = f"{identity.path} lasts until {identity.certificate.not_valid_after_utc:%Y-%m-%d}."
    return Finding(Level.WARN if warnings else Level.OK, f"{TABLE} certificate", " ".join([text, *warnings]))


def _check_clients(clients: trust.Clients) -> Finding:
    trusted, refused = len(clients.trusted()), len(clients.refused())
    text = f"{trusted} trusted" + (f", and {refused} turned away." if refused else ".")
    if not trusted:
        text += " Let a client try to connect, then run `softgauge-edge trust --clients`."
    return Finding(Level.OK if trusted else Level.WARN, f"{TABLE} clients", text)
