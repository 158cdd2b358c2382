"""`softgauge-edge trust`."""

from pathlib import Path

import click

from softgauge_edge.errors import InputError


@click.command("trust")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--fingerprint", help="Trust the certificate, without asking, if it has this SHA-256 or SHA-1.")
@click.option("--yes", "-y", is_flag=True, help="Trust whichever certificate is presented, without asking.")
@click.option("--renew", is_flag=True, help="Make a new certificate for the gateway instead.")
def command(config: Path, fingerprint: str | None, yes: bool, renew: bool) -> None:
    """Show the OPC UA server's certificate, and pin it.

    From then on the gateway refuses any other. Compare the fingerprint with the one that the server shows.
    """
    import asyncio
    import re

    from cryptography.hazmat.primitives.hashes import SHA1

    from softgauge_edge.config import load_config
    from softgauge_edge.opcua import certificates
    from softgauge_edge.opcua.connection import discover

    settings = load_config(config)
    opcua, state_dir = settings.opcua, settings.state_dir
    if renew and opcua.certificate_file:
        raise InputError(f"{config} names a certificate_file of your own. Replace that file to renew it.")
    if not renew:
        _, offered = asyncio.run(discover(opcua))
        prints = {
            "SHA-256": certificates.fingerprint(offered),
            "SHA-1": certificates.fingerprint(offered, SHA1()),
        }
        click.echo(f"{opcua.endpoint} presents this certificate:")
        click.echo(f"  Subject  {offered.subject.rfc4514_string()!r}")
        click.echo(
            f"  Valid    {offered.not_valid_before_utc:%Y-%m-%d} to {offered.not_valid_after_utc:%Y-%m-%d}"
        )
        for algorithm, digest in prints.items():
            click.echo(f"  {algorithm:8} {digest}")
        digests = {digest.replace(":", "") for digest in prints.values()}
        if fingerprint is not None and re.sub(r"[\s:-]", "", fingerprint).upper() not in digests:
            raise InputError("That is not the fingerprint that you gave. Nothing was trusted.")
        try:
            pinned = certificates.pinned_certificate(state_dir)
        except InputError:
            pinned = None
        if offered == pinned:
            click.echo("It is already trusted.")
        else:
            if pinned:
                click.echo(f"It would replace the trusted one, {certificates.fingerprint(pinned)}.")
            if not (yes or fingerprint):
                click.confirm("Is that the fingerprint that the server itself shows?", abort=True)
            certificates.pin(state_dir, offered)
            click.echo("Trusted. A running gateway needs no restart.")
    own = certificates.client_identity(opcua, state_dir, renew)
    click.echo(f"The server must trust the gateway's certificate, {own.path}:")
    click.echo(f"  SHA-256  {certificates.fingerprint(own.certificate)}")
    click.echo(f"  SHA-1    {certificates.fingerprint(own.certificate, SHA1())}")
    if renew:
        click.echo("Once it does, reload the gateway.")
