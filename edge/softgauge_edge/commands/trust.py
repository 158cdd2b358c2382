"""`softgauge-edge trust`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softgauge_edge.errors import InputError

if TYPE_CHECKING:
    from softgauge_edge.commissioning.trusting import Consent
    from softgauge_edge.sources.opcua.settings import OpcuaSettings


@click.command("trust")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--source", metavar="NAME", help="Only this source. `opcua` is the [opcua] table.")
@click.option("--clients", is_flag=True, help="Only the clients of [opcua_server].")
@click.option(
    "--fingerprint", multiple=True, help="Trust, without asking, only what has this SHA-256 or SHA-1."
)
@click.option("--yes", "-y", is_flag=True, help="Trust any server, or with --clients any client, unasked.")
@click.option(
    "--server",
    "server_files",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Trust this certificate, of a server whose discovery is off. Twice for a pair.",
)
@click.option(
    "--client", multiple=True, type=click.Path(path_type=Path), help="Trust this client's certificate."
)
@click.option("--withdraw", multiple=True, metavar="FINGERPRINT", help="Stop trusting this client.")
@click.option("--renew", is_flag=True, help="Make a new certificate for the gateway instead.")
def command(
    config: Path,
    source: str | None,
    clients: bool,
    fingerprint: tuple[str, ...],
    yes: bool,
    server_files: tuple[Path, ...],
    client: tuple[Path, ...],
    withdraw: tuple[str, ...],
    renew: bool,
) -> None:
    """Pin the certificates of OPC UA servers and clients.

    It shows that of each source's server, and of each client that [opcua_server] has turned away. Compare the
    fingerprint with the one that they show themselves. The gateway refuses any that is not pinned.
    """
    from softgauge_edge.commissioning import trusting
    from softgauge_edge.config import load_config
    from softgauge_edge.sinks.opcua_server.trust import Clients, server_identity
    from softgauge_edge.sources.opcua.certificates import read_certificate

    settings, consent = load_config(config), trusting.Consent(fingerprint, yes)
    server, state_dir = settings.opcua_server, settings.state_dir
    server = server if server and server.security != "none" else None
    only_clients = bool(clients or client or withdraw)
    if only_clients and (source or server_files):
        raise click.UsageError("--source and --server cannot go with an option for clients.")
    if renew and server_files:
        raise click.UsageError("--renew cannot go with --server.")
    if only_clients and not server:
        raise InputError(f"{config} has no [opcua_server] with security, so there are no clients to trust.")
    if not only_clients:
        sources = settings.chosen_inputs(source)
        # Without security, a pin serves only to encrypt a password.
        secured = {
            name: each for name, each in sources.items() if each.security != "none" or each.has_password
        }
        if secured or source or server_files or renew or not server:
            _for_sources(secured or sources, state_dir, consent, renew, server_files)
    if server and (only_clients or not (source or server_files or renew)):
        store = Clients(state_dir)
        if renew and server.certificate_file:
            raise InputError(_OWN_FILE)
        for certificate in [read_certificate(path) for path in client]:
            store.trust(certificate)
            trusting.show("This client is now trusted:", certificate)
        trusting.withdraw_clients(store, withdraw)
        if yes and not fingerprint and not clients:
            # Anyone may have knocked, at any time, so a word that was meant for servers does not let them in.
            click.echo(f"Clients that were turned away: {len(store.refused())}. To see them, give --clients.")
        elif not (client or withdraw or renew):
            trusting.trust_clients(store, consent)
        own = server_identity(server, state_dir, renew)
        trusting.show(
            f"Clients must trust the certificate of the gateway's server, {own.path}:", own.certificate
        )
        if renew:
            click.echo("Once they do, restart the gateway.")
    consent.conclude()


_OWN_FILE = "The configuration names a certificate_file of your own. Replace that file to renew it."


def _for_sources(
    sources: dict[str, "OpcuaSettings"],
    state_dir: Path,
    consent: "Consent",
    renew: bool,
    files: Sequence[Path],
) -> None:
    from softgauge_edge.commissioning import trusting
    from softgauge_edge.sources.opcua.certificates import client_identity

    servers = [server for name, each in sources.items() for server in each.servers(name)]
    if files:
        trusting.trust_files(servers, files, state_dir, consent)
    elif not renew:
        trusting.trust_servers(servers, state_dir, consent)
    elif all(each.certificate_file for each in sources.values()):
        raise InputError(_OWN_FILE)
    for each in {each.certificate_file: each for each in sources.values()}.values():
        own = client_identity(each, state_dir, renew)
        trusting.show(f"Servers must trust the gateway's certificate, {own.path}:", own.certificate)
    if renew:
        click.echo("Once they do, reload the gateway.")
