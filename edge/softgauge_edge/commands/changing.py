"""What the commands that edit the configuration share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from softgauge_edge.printing import printable

if TYPE_CHECKING:
    from softgauge_edge.commissioning.configuration import Configuration

config_argument = click.argument("config", type=click.Path(path_type=Path))


def order_reload(state_dir: Path, note: str) -> str:
    """Why the running gateway refused its configuration, or nothing."""
    from softgauge_edge.commands.ordering import signed
    from softgauge_edge.service.orders import Order, send

    return send(state_dir, signed(Order("reload", note=note))).refusal


def put_in_force(present: "Configuration", text: str, note: str, done: str) -> None:
    from softgauge_edge.statedir import in_use

    running = in_use(present.config.state_dir)
    present.replace(text, lambda: order_reload(present.config.state_dir, note) if running else "")
    click.echo(
        printable(done if running else f"{done} The gateway is not running, and will start with that.")
    )
