"""`softgauge pull`."""

from pathlib import Path

import click

from softgauge_edge.disk.files import HISTORY, check_output, write_receipt
from softgauge_edge.errors import InputError
from softgauge_edge.terminal.commandline import force_option


@click.command("pull")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--start", required=True, metavar="TIME", help="Such as 2024-01-31 or 2024-01-31T13:30+08:00.")
@click.option("--end", required=True, metavar="TIME", help="The first instant that is left out.")
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="A .parquet or .csv file."
)
@click.option("--tags", default="", metavar="A,B", help="Default: every tag in the configuration.")
@click.option("--timezone", metavar="ZONE", help="Zone of a --start or --end that names none. Default: UTC.")
@click.option("--initial", is_flag=True, help="Begin each tag with the value that it had at --start.")
@force_option
def command(
    config: Path,
    start: str,
    end: str,
    output: Path,
    tags: str,
    timezone: str | None,
    initial: bool,
    force: bool,
) -> None:
    """Fetch the history of a gateway's tags from its OPC UA servers."""
    import asyncio
    import logging

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    from softgauge_edge.config import load_config
    from softgauge_trainer.history import pulling
    from softgauge_trainer.history.table import MOST_ROWS
    from softgauge_trainer.history.zones import read_instant

    check_output(output, HISTORY, force=force)
    first, last = (read_instant(text, timezone) for text in (start, end))
    if first >= last:
        raise InputError(f"--end {end} is not after --start {start}.")
    settings = load_config(config)
    wanted = [name.strip() for name in tags.split(",") if name.strip()]
    request = pulling.Request(pulling.mapped_tags(settings, wanted), first, last, initial)

    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # its faults come back as one InputError
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Connecting", total=1)

        def progress(tag: str, share: float) -> None:
            if not console.is_terminal and int(share * 10) > int(bar.tasks[0].completed * 10):
                click.echo(f"{share:4.0%} {tag}", err=True)
            bar.update(task, description=tag, completed=share)

        pulled = asyncio.run(pulling.pull(settings, request, output, progress))
    write_receipt(output)

    for tag, reason in pulled.skipped.items():
        click.echo(f"Left out {tag}: {reason}.", err=True)
    total = sum(pulled.counts.values())
    click.echo(f"Wrote {total:,} samples of {len(pulled.counts):,} tags to {output}.")
    if total > MOST_ROWS:
        click.echo(f"A file may have {MOST_ROWS:,} rows to be read. Pull it in parts with --tags.", err=True)
