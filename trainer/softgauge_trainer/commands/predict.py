"""`softgauge predict`."""

from pathlib import Path
from typing import Any

import click

from softgauge_edge.disk.files import ESTIMATES, check_output
from softgauge_edge.terminal.commandline import force_option
from softgauge_trainer.commands.reading import read_for, reading_options


@click.command("predict")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=Path, required=True, metavar="FILE.csv", help="Where to write.")
@click.option("--all-references", is_flag=True, help="Use every value of the target, however dense.")
@force_option
@reading_options
def command(
    sensor: Path, data: tuple[Path, ...], output: Path, force: bool, all_references: bool, **reading: Any
) -> None:
    """Write the estimates that a gateway would have given for this data."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.preparation.new_data import misfits
    from softgauge_trainer.progress import shown
    from softgauge_trainer.replaying.replay import Replay

    check_output(output, ESTIMATES, [sensor, *data], force)
    file = load_sensor(sensor)
    with shown() as progress:
        history = read_for(file.spec, data, **reading)
        replay = Replay(file, history, all_references)
        counts = replay.write_csv(output, progress)
    for misfit in misfits(file.spec, history):
        click.echo(misfit, err=True)
    if replay.thinned:
        click.echo(
            f"{replay.thinned:,} values of {file.spec.target} were left out, to keep references as seldom as "
            "the sensor was trained for. --all-references uses them.",
            err=True,
        )
    shares = ", ".join(f"{count:,} {quality}" for quality, count in counts.items())
    zone = f" Plant time was taken to be {history.zone}." if history.zone else ""
    click.echo(f"Wrote {output}: {sum(counts.values()):,} estimates ({shares}).{zone}")
