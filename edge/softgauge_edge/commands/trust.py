"""`softgauge-edge trust`."""

from pathlib import Path

import click

from softgauge_edge.errors import InputError


@click.command("trust")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--source", metavar="NAME", help="Only this source. `opcua` is the [opcua] table.")
@click.option(
    "--fingerprint",
    multiple=True,
    help="Trust, without asking, only what has this SHA-256 or SHA-1. Repeats.",
)
@click.option(
    "--yes", "-y", is_flag=True, help="Trust whichever certificates servers present, without asking."
)
@click.option("--renew", is_flag=True, help="Make a new certificate for the gateway instead.")
def command(config: Path, source: str | None, fingerprint: tuple[str, ...], yes: bool, renew: bool) -> None:
    """Show each OPC UA server's certificate, and pin it.

    From then on the gateway refuses any other. Compare the fingerprint with the one that the server shows.
    """
    from softgauge_edge.commissioning import trusting
    from softgauge_edge.config import load_config
    from softgauge_edge.opcua import certificates

    settings = load_config(config)
    sources, state_dir = settings.chosen_inputs(source), settings.state_dir
    # Without security, a pin serves only to encrypt a password.
    secured = {name: each for name, each in sources.items() if each.security != "none" or each.has_password}
    sources = secured or sources
    consent = trusting.Consent(fingerprint, yes)
    if not renew:
        servers = [server for name, each in sources.items() for server in each.servers(name)]
        trusting.trust_servers(servers, state_dir, consent)
    elif all(each.certificate_file for each in sources.values()):
        raise InputError(f"{config} names a certificate_file of your own. Replace that file to renew it.")
    for each in {each.certificate_file: each for each in sources.values()}.values():
        own = certificates.client_identity(each, state_dir, renew)
        trusting.show(f"Servers must trust the gateway's certificate, {own.path}:", own.certificate)
    if renew:
        click.echo("Once they do, reload the gateway.")
    consent.conclude()
