"""What the commands that edit the configuration share."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softgauge_edge.disk.statedir import in_use
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.printing import printable

if TYPE_CHECKING:
    from softgauge_edge.commissioning.configuration import Configuration

WATCHED = 10
"""Seconds."""

config_argument = click.argument("config", type=click.Path(path_type=Path))


def order_reload(state_dir: Path, note: str) -> str:
    """Why the running gateway refused its configuration, or nothing."""
    from softgauge_edge.commands.ordering import signed
    from softgauge_edge.service.orders import Order, send

    return send(state_dir, signed(Order("reload", note=note))).refusal


def put_in_force(present: "Configuration", text: str, note: str, done: str) -> None:
    state_dir, running = present.config.state_dir, False

    def take_up() -> str:
        nonlocal running
        running = in_use(state_dir)
        try:
            return order_reload(state_dir, note) if running else ""
        except InputError as error:
            # A service that cannot start holds the folder for a moment at each of systemd's attempts.
            if running := _stays_in_use(state_dir):
                raise InputError(f"{present.path} is changed. {error}") from error
            return ""

    present.replace(text, take_up)
    stopped = "" if running else " The gateway is not running, and takes that up when it starts."
    click.echo(printable(done + stopped))


def _stays_in_use(state_dir: Path) -> bool:
    for _ in range(WATCHED):
        if not in_use(state_dir):
            return False
        time.sleep(1)
    return True
