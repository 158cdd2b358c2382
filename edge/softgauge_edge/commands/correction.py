"""`softgauge-edge correction`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from softgauge_edge.errors import InputError

if TYPE_CHECKING:
    from softgauge_edge.service.orders import Action


@click.command("correction")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("sensors", nargs=-1, metavar="[SENSOR]...")
@click.option("--freeze", is_flag=True, help="Hold the correction where it is, and ignore references.")
@click.option("--unfreeze", is_flag=True, help="Follow references again.")
@click.option("--reset", is_flag=True, help="Set the correction to zero, and forget past references.")
@click.option(
    "--accept", is_flag=True, help="The references are right: clear the alarm, keep the correction."
)
@click.option("--all", "every", is_flag=True, help="Change every sensor that has a reference.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(config: Path, sensors: tuple[str, ...], every: bool, as_json: bool, **flags: bool) -> None:
    """Show, freeze, accept or reset what sensors have learnt from references.

    It works whether or not the gateway is running.
    """
    import msgspec

    from softgauge_edge.commands.ordering import give
    from softgauge_edge.service.orders import Order

    actions: list[Action] = [action for action in ("freeze", "unfreeze", "reset", "accept") if flags[action]]
    if len(actions) > 1:
        raise InputError("Give only one of --freeze, --unfreeze, --reset and --accept.")
    if actions and bool(sensors) == every:
        raise InputError(f"Name the sensors to {actions[0]}, or give --all.")
    reply, _ = give(config, Order(actions[0] if actions else "show", sensors))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(reply.standings)))
        return
    if not reply.standings:
        click.echo("No sensor has a correction: none was trained with a reference or has had a spot check.")
    for each in reply.standings:
        last = f", the last {each.last_value:.6g} sampled at {each.last_time}" if each.last_time else ""
        click.echo(
            f"{each.sensor}: {f'{each.correction:+.4g} {each.unit}'.strip()} (limit ±{each.limit:.4g}), "
            f"{'frozen' if each.frozen else 'following'}; references applied: {each.applied}{last}"
            + (". ALARM: its references and its model disagree" if each.alarm else "")
        )
