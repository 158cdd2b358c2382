"""`softgauge whatif`."""

from pathlib import Path
from typing import Any

import click

from softgauge_trainer.commands.reading import read_for, reading_options


def _change(text: str) -> tuple[str, float]:
    tag, _, amount = (part.strip() for part in text.rpartition("="))
    # Without its sign, 250 could as well mean the new setting.
    if tag and amount.startswith(("+", "-")):
        try:
            return tag, float(amount)
        except ValueError:
            pass
    raise ValueError(f"write {text!r} as a tag and a signed change, such as 'Ammonia flow=+10'.")


@click.command("whatif")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--at", required=True, metavar="TIME", help="In plant time, such as '2026-01-31 03:10'.")
@click.option("--change", type=_change, multiple=True, metavar="TAG=+10", help="Step this input by so much.")
@click.option("--solve", metavar="TAG", help="Find the setting of this input that meets --for.")
@click.option("--for", "aim", type=float, metavar="VALUE", help="Where the target is to settle.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reading_options
def command(
    sensor: Path,
    data: tuple[Path, ...],
    at: str,
    change: tuple[tuple[str, float], ...],
    solve: str | None,
    aim: float | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Show what a change of an input would do, or find the setting that meets a target."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.gains.whatif import what_if
    from softgauge_trainer.preparation.new_data import misfits
    from softgauge_trainer.replaying.replay import Replay

    if len(change) + (solve is not None) != 1 or (solve is None) != (aim is None):
        raise click.UsageError("Give one --change TAG=+10, or --solve TAG with --for VALUE.")
    file = load_sensor(sensor)
    history = read_for(file.spec, data, **reading)
    tag, step = change[0] if change else (solve or "", None)
    answer = what_if(Replay(file, history), at, tag, step, aim)
    for misfit in misfits(file.spec, history):
        click.echo(misfit, err=True)
    click.echo(answer.json() if as_json else str(answer))
