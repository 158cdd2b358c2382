"""`softgauge-edge reload`."""

from pathlib import Path

import click

from softgauge_edge.commands.changing import config_argument, order_reload
from softgauge_edge.errors import InputError


@click.command("reload")
@config_argument
def command(config: Path) -> None:
    """Have the running gateway take up its configuration and sensor files, and wait for it.

    Exits with 1 and the cause if it refuses. It then runs on as before.
    """
    from softgauge_edge.config import load_config
    from softgauge_edge.disk.statedir import in_use

    try:
        state_dir = load_config(config).state_dir
    except InputError as error:
        raise click.ClickException(f"The reload was refused, and nothing has changed. {error}") from error
    if not in_use(state_dir):
        raise click.ClickException(f"No gateway is running on {state_dir}. A new state_dir needs a restart.")
    if refusal := order_reload(state_dir, ""):
        raise click.ClickException(refusal)
    click.echo(f"The gateway runs {config} as it now is.")
