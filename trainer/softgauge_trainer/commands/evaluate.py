"""`softgauge evaluate`."""

from pathlib import Path
from typing import Any

import click

from softgauge_edge.disk.files import PAGE, check_output
from softgauge_edge.terminal.commandline import force_option
from softgauge_trainer.commands.reading import read_for, reading_options


@click.command("evaluate")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=Path, metavar="FILE.html", help="Default: SENSOR.evaluation.html.")
@click.option(
    "--tolerance", type=float, help="The error that you accept. Default: the one it was trained with."
)
@force_option
@reading_options
def command(
    sensor: Path,
    data: tuple[Path, ...],
    output: Path | None,
    tolerance: float | None,
    force: bool,
    **reading: Any,
) -> None:
    """Hold a sensor against new data that has its target, and write a report."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.progress import shown

    file = load_sensor(sensor)
    output = output or sensor.with_suffix(".evaluation.html")
    check_output(output, PAGE, [sensor, *data], force)
    with shown() as progress:
        history = read_for(file.spec, data, **reading)
        from softgauge_trainer.report.evaluation import evaluate

        report = evaluate(file, history, tolerance, progress)
        report.save(output, force)
    click.echo(f"{report}\nWrote {output}")
