"""`softgauge loop`."""

from pathlib import Path
from typing import Any

import click

from softgauge_edge.disk.files import PAGE, check_output
from softgauge_edge.terminal.commandline import duration_option, force_option
from softgauge_trainer.commands.reading import read_for, reading_options


def _number_or_tag(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@click.command("loop")
@click.argument("sensor", type=Path)
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--limit", type=float, required=True, help="The value that the target should not pass.")
@click.option(
    "--kp", type=float, help="Today's gain on the analyser, in the input's unit for one of the target's."
)
@duration_option("--ti", help="Today's integral time. Default: none.")
@click.option("--price", type=float, help="Of a tonne or a cubic metre of the reagent.")
@click.option("--changeover", metavar="TIME", help="Compare before and after this plant time.")
@click.option(
    "--load", metavar="TAG", help="Match before and after by this. Default: what the reagent goes with."
)
@click.option("--input", metavar="TAG", help="The input that the controller moves, if several have a sign.")
@click.option("--setpoint", type=_number_or_tag, metavar="TAG|VALUE", help="Default: as in training.")
@duration_option("--analyser-lag", help="The time constant in the analyser's delay. Default: a fifth of it.")
@click.option("-o", "--output", type=Path, metavar="FILE.html", help="Write the study's page.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@force_option
@reading_options
def command(
    sensor: Path, data: tuple[Path, ...], output: Path | None, as_json: bool, force: bool, **options: Any
) -> None:
    """Tune a control loop on the sensor and say what it would save, or compare before and after."""
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.loop.study import LoopSettings, study_loop
    from softgauge_trainer.progress import shown

    settings = LoopSettings(**{name: options.pop(name) for name in LoopSettings.__dataclass_fields__})
    if output:
        check_output(output, PAGE, [sensor, *data], force)
    file = load_sensor(sensor)
    with shown() as progress:
        study = study_loop(file, read_for(file.spec, data, **options), settings, progress)
        if output:
            study.save(output, force)
    if as_json:
        click.echo(study.json())
    else:
        click.echo(f"{study}\nWrote {output}" if output else study)
