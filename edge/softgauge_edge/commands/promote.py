"""`softgauge-edge promote`."""

from pathlib import Path

import click

from softgauge_edge.commands.changing import config_argument, put_in_force
from softgauge_edge.errors import InputError


@click.command("promote")
@config_argument
@click.argument("name", metavar="SENSOR")
@click.option(
    "--despite", default="", metavar="WHY", help="Overrule a refusal. The audit log keeps the reason."
)
@click.option("--dry-run", is_flag=True, help="Only tell whether it would be refused.")
def command(config: Path, name: str, despite: str, dry_run: bool) -> None:
    """Make a sensor's candidate its model.

    Exits with 1, and changes nothing, if the candidate failed its verdict or is not giving values.
    """
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.editing import with_file, written_file
    from softgauge_edge.sensor.file import load_sensor

    present = Configuration(config)
    settings = present.sensor(name)
    model, candidate = load_sensor(settings.model), load_sensor(settings.candidate or settings.model)
    if candidate.id == model.id:
        raise InputError(f"{name} has no candidate. Give it one with `softgauge-edge try`.")
    objections = []
    if candidate.spec.verdict.failed:
        objections.append(f"It failed its verdict. {candidate.spec.verdict.headline}")
    if trouble := _trouble(present.config.state_dir, name, candidate.id):
        objections.append(f"It is not giving values: {trouble}")
    if objections and not despite.strip():
        raise click.ClickException(
            f"The candidate of {name} is not promoted. {' '.join(objections)} "
            'To promote it all the same, give --despite "why".'
        )
    if dry_run:
        click.echo(
            " ".join([f"{name} would have the model {candidate.id} in place of {model.id}.", *objections])
        )
        return
    text = with_file(present.text, name, "model", written_file(present.text, name, "candidate"))
    note = " ".join([f"promote despite: {despite.strip()}.", *objections]) if despite.strip() else "promote"
    done = f"{name} has the model {candidate.id} in place of {model.id}."
    put_in_force(present, with_file(text, name, "candidate", None), note, done)


def _trouble(state_dir: Path, name: str, model: str) -> str:
    """Why the candidate has no value now, or nothing."""
    from softgauge_edge.disk.statedir import in_use
    from softgauge_edge.engine.quality import meaning
    from softgauge_edge.service.orders import Order, send

    if not in_use(state_dir):
        return "the gateway is not running."
    trial = send(state_dir, Order("trial", (name,))).trial
    if trial is None or trial.model != model:
        return "the gateway has not loaded it, so reload first."
    if trial.quality == "waiting":
        return "it has made no estimate yet."
    return f"its estimate is bad. {meaning(trial.reason)}" if trial.quality == "bad" else ""
