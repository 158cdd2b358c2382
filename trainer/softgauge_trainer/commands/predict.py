"""`softgauge predict`."""

from pathlib import Path
from typing import Any

import click

from softgauge_edge.files import check_distinct
from softgauge_trainer.commands.reading import reading_options, sources


@click.command("predict")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=Path, required=True, metavar="FILE.csv", help="Where to write.")
@reading_options
def command(sensor: Path, data: tuple[Path, ...], output: Path, **reading: Any) -> None:
    """Write the estimates that a gateway would have given for this data."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.history import read_history
    from softgauge_trainer.progress import shown
    from softgauge_trainer.replay import Replay, row_period

    check_distinct(output, [sensor, *data])
    file = load_sensor(sensor)
    with shown() as progress:
        history = read_history(sources(data, **reading), row_period(file.spec))
        counts = Replay(file, history).write_csv(output, progress)
    shares = ", ".join(f"{count:,} {quality}" for quality, count in counts.items())
    click.echo(f"Wrote {output}: {sum(counts.values()):,} estimates ({shares}).")
