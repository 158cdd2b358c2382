"""`softgauge-edge rollback`."""

from pathlib import Path

import click

from softgauge_edge.commands.changing import config_argument, put_in_force
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.printing import printable


@click.command("rollback")
@config_argument
@click.argument("name", metavar="SENSOR")
@click.option("--dry-run", is_flag=True, help="Only say which model it would go back to.")
@click.option("--keep-tags", is_flag=True, help="Go back even if its tags were mapped otherwise since.")
def command(config: Path, name: str, dry_run: bool, keep_tags: bool) -> None:
    """Give a sensor the model that it ran before. Rolling back again undoes that."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.displaced import differences
    from softgauge_edge.commissioning.earlier import earlier_model, rollback_to
    from softgauge_edge.commissioning.editing import with_file

    present = Configuration(config)
    earlier = earlier_model(present, name)
    plan = rollback_to(present, name, earlier)
    if plan.tags and not keep_tags:
        raise InputError(
            f"The model {earlier.id} read {'; '.join(differences(plan.tags, present.tags(name)))}. "
            f"Put that back in {config} and roll back without a reload, or give --keep-tags."
        )
    if dry_run:
        click.echo(printable(plan.told))
        return
    copy, _ = present.keep_copy(name, earlier.file.read_bytes(), str(earlier.file))
    text = with_file(present.text, name, "model", copy)
    put_in_force(present, text, "rollback", f"{name} has the model {earlier.id} again.")
