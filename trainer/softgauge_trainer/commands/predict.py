"""`softgauge predict`."""

from pathlib import Path
from typing import Any

import click

from softgauge_edge.files import check_distinct, check_writable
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
    from softgauge_trainer.new_data import as_trained, misfits, row_period
    from softgauge_trainer.progress import shown
    from softgauge_trainer.replay import Replay

    check_distinct(output, [sensor, *data])
    check_writable(output, "a file of estimates", ".csv", ".txt")
    file = load_sensor(sensor)
    with shown() as progress:
        history = read_history(as_trained(file.spec, sources(data, **reading)), row_period(file.spec))
        counts = Replay(file, history).write_csv(output, progress)
    for misfit in misfits(file.spec, history):
        click.echo(misfit, err=True)
    shares = ", ".join(f"{count:,} {quality}" for quality, count in counts.items())
    zone = f" Plant time was taken to be {history.zone}." if history.zone else ""
    click.echo(f"Wrote {output}: {sum(counts.values()):,} estimates ({shares}).{zone}")
