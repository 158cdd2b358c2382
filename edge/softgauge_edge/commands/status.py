"""`softgauge-edge status`."""

from pathlib import Path

import click

from softgauge_edge.errors import InputError


@click.command("status")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def command(config: Path, as_json: bool) -> None:
    """Show a running gateway's links, outbox and latest estimates.

    Exits with 0 if the gateway is healthy, and with 1 if it has a problem or is not running.
    """
    import msgspec

    from softgauge_edge.config import load_config
    from softgauge_edge.status.terminal import describe, fetch

    settings = load_config(config).status
    if not settings.enabled or not settings.address[1]:
        raise InputError(f'{config}: this command needs a fixed port. Set status.listen = "127.0.0.1:9464".')
    try:
        snapshot = fetch(settings)
    except OSError as error:
        raise click.ClickException(
            f"No gateway answers at {settings.listen}: {error.strerror or error}. "
            f"Start it with: softgauge-edge run {config}"
        ) from error
    click.echo(msgspec.json.format(msgspec.json.encode(snapshot)) if as_json else describe(snapshot))
    raise SystemExit(1 if snapshot.problems else 0)
