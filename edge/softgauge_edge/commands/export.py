"""`softgauge-edge export`."""

import dataclasses
from functools import partial
from pathlib import Path

import click

from softgauge_edge.commands.recorded import reading_journal, time_option
from softgauge_edge.disk.files import ESTIMATES, HISTORY, check_output, replacing, write_receipt
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.commandline import force_option


@click.command("export")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("name", metavar="SENSOR")
@click.option("-o", "--output", type=Path, required=True, metavar="FILE.csv", help="Where to write.")
@time_option("--from", "start", help="Such as 2026-01-31T13:30+08:00.")
@time_option("--to", "stop", help="The first instant that is left out.")
@click.option("--estimates", is_flag=True, help="Write what was published, in the form of `predict`.")
@click.option(
    "--all-mappings", is_flag=True, help="Keep what was read before a change of node, scale or offset."
)
@force_option
def command(
    config: Path,
    name: str,
    output: Path,
    start: int | None,
    stop: int | None,
    estimates: bool,
    all_mappings: bool,
    force: bool,
) -> None:
    """Write a sensor's tags and references from the record, for `train` and `predict`.

    It works whether or not the gateway is running.
    """
    from softgauge_edge.record.segments import LATEST
    from softgauge_edge.service.deployment import deploy_sensor
    from softgauge_edge.service.explaining import coverage
    from softgauge_edge.service.exporting import write_estimates, write_history

    check_output(output, ESTIMATES if estimates else HISTORY._replace(suffixes=(".csv",)), [config], force)
    if start and stop and start >= stop:
        raise InputError("--to is not after --from.")
    write = write_estimates if estimates else partial(write_history, all_mappings=all_mappings)
    with reading_journal(config, name) as (journal, settings, lineage):
        if not (table := next((each for each in settings.sensors if each.name == name), None)):
            raise InputError(f"{config} no longer has the sensor {name!r}. Put it back to export it.")
        sensor = dataclasses.replace(deploy_sensor(settings, table)[0], lineage=lineage)
        with replacing(output) as draft, draft.open("wb") as file:
            written = write(journal, sensor, start or 0, stop - 1 if stop else LATEST, file)
            left_out = _left_out(written.remapped, written.rows_left_out)
            if not written.rows and written.rows_left_out:
                raise InputError(f"The record has no tick of {name!r} as it is now mapped. {left_out}")
            if not written.rows:
                span = " in that span" if start or stop else ""
                raise InputError(f"The record has no tick of {name!r}{span}. {coverage(journal, lineage)}")
    if not estimates:
        write_receipt(output)
    references = "" if estimates else f", {written.references:,} with a reference"
    click.echo(f"Wrote {output}: {written.rows:,} ticks from {written.first} to {written.last}{references}.")
    if left_out:
        click.echo(left_out, err=True)


def _left_out(tags: frozenset[str], rows: int) -> str:
    if not tags:
        return ""
    what = f"{rows:,} ticks are" if rows else "What was read then is"
    return (
        f"The node, scale or offset of {', '.join(sorted(tags))} was another for a time. {what} left out. "
        "If that mapping was right in its time, give --all-mappings."
    )
