"""`softgauge compare`."""

import json
from pathlib import Path
from typing import Any

import click

from softgauge_edge.disk.files import PAGE, check_output
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.commandline import force_option
from softgauge_trainer.commands.reading import is_sensor, reading_options, sources


@click.command("compare")
@click.argument("files", metavar="OLD.onnx NEW.onnx DATA...", nargs=-1, required=True)
@click.option("-o", "--output", type=Path, metavar="FILE.html", help="Write a report.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@force_option
@reading_options
def command(files: tuple[str, ...], output: Path | None, as_json: bool, force: bool, **reading: Any) -> None:
    """Score sensors on the same measurements, and say whether one is better by more than chance."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.preparation.new_data import read_for_each
    from softgauge_trainer.progress import shown

    names, data = list(filter(is_sensor, files)), [file for file in files if not is_sensor(file)]
    if len(names) < 2 or not data:
        raise InputError("Give two or more .onnx sensors, and data that has their target.")
    if output:
        check_output(output, PAGE, files, force)
    sensors = [load_sensor(Path(name)) for name in names]
    with shown() as progress:
        specs = [sensor.spec for sensor in sensors]
        histories = read_for_each(specs, sources(data, **reading), reading["start"], reading["end"])
        from softgauge_trainer.report.comparison import compare

        comparison = compare(names, sensors, histories, list(map(Path, data)), progress)
        if output:
            comparison.save(output, force)
    if as_json:
        click.echo(json.dumps(comparison.figures, indent=2))
        for warning in comparison.warnings:
            click.echo(warning, err=True)
    else:
        click.echo(f"{comparison}\nWrote {output}" if output else comparison)
