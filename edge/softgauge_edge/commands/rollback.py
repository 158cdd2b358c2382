"""`softgauge-edge rollback`."""

from pathlib import Path

import click

from softgauge_edge.commands.changing import config_argument, put_in_force
from softgauge_edge.printing import printable


@click.command("rollback")
@config_argument
@click.argument("name", metavar="SENSOR")
@click.option("--dry-run", is_flag=True, help="Only say which model it would go back to.")
def command(config: Path, name: str, dry_run: bool) -> None:
    """Give a sensor the model that it ran before. Rolling back again undoes that."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.earlier import earlier_model
    from softgauge_edge.commissioning.editing import with_file
    from softgauge_edge.sensor.file import load_sensor

    present = Configuration(config)
    earlier = earlier_model(present, name)
    if dry_run:
        until = f", which it ran until {earlier.until}" if earlier.until else ""
        verdict = load_sensor(earlier.file).spec.verdict.headline
        click.echo(printable(f"{name} goes back to the model {earlier.id}{until}. {verdict}"))
        return
    copy, _ = present.keep_copy(name, earlier.file.read_bytes(), str(earlier.file))
    text = with_file(present.text, name, "model", copy)
    put_in_force(present, text, "rollback", f"{name} has the model {earlier.id} again.")
