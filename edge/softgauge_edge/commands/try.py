"""`softgauge-edge try`."""

from pathlib import Path
from typing import IO

import click

from softgauge_edge.commands.changing import config_argument, put_in_force
from softgauge_edge.errors import InputError


@click.command("try")
@config_argument
@click.argument("name", metavar="SENSOR")
@click.argument("new", metavar="NEW.onnx", type=click.File("rb"))
def command(config: Path, name: str, new: IO[bytes]) -> None:
    """Run a copy of a sensor file beside the sensor, as its candidate.

    The candidate is scored on the same references, and is not published. `-` reads it from standard input.
    """
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.editing import with_file
    from softgauge_edge.sensor.file import MAX_BYTES, load_sensor

    present = Configuration(config)
    model = load_sensor(present.sensor(name).model)
    copy, file = present.keep_copy(name, new.read(MAX_BYTES + 1), getattr(new, "name", "That"))
    if file.id == model.id:
        raise InputError(f"{name} runs that very model, {file.id}, already.")
    done = f"{file.id} is the candidate of {name}. {file.spec.verdict.headline}"
    put_in_force(present, with_file(present.text, name, "candidate", copy), "try", done)
