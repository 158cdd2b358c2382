"""`softgauge explain`."""

from pathlib import Path
from typing import Any

import click

from softgauge_trainer.commands.reading import read_for, reading_options


@click.command("explain")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--at", required=True, metavar="TIME", help="In plant time, such as '2026-01-31 03:10'.")
@click.option("--since", metavar="TIME", help="Default: one period before.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reading_options
def command(
    sensor: Path, data: tuple[Path, ...], at: str, since: str | None, as_json: bool, **reading: Any
) -> None:
    """Split a change in the estimate among the inputs and the correction."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.preparation.new_data import misfits
    from softgauge_trainer.replaying.explaining import explain_replayed
    from softgauge_trainer.replaying.replay import Replay

    file = load_sensor(sensor)
    history = read_for(file.spec, data, **reading)
    explanation = explain_replayed(Replay(file, history), at, since)
    for misfit in misfits(file.spec, history):
        click.echo(misfit, err=True)
    click.echo(explanation.json() if as_json else str(explanation))
