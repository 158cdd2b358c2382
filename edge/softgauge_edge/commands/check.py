"""`softgauge-edge check`."""

from collections import Counter
from pathlib import Path

import click


@click.command("check")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--quiet", "-q", is_flag=True, help="Print only warnings and failures.")
def command(config: Path, quiet: bool) -> None:
    """Try the configuration, sensors, links and tags, publishing nothing.

    Prints a line for each item, with a remedy where one is needed, and exits with 1 if any failed. It is safe
    beside a running gateway.
    """
    from softgauge_edge.commissioning.checklist import checklist
    from softgauge_edge.commissioning.findings import Level
    from softgauge_edge.config import load_config
    from softgauge_edge.printing import printable

    marks = {Level.OK: ("ok  ", "green"), Level.WARN: ("WARN", "yellow"), Level.FAIL: ("FAIL", "red")}
    counts: Counter[Level] = Counter()
    for level, subject, text in checklist(load_config(config)):
        counts[level] += 1
        if level > Level.OK or not quiet:
            click.echo(f"{click.style(*marks[level])}  {printable(f'{subject}: {text}')}")
    click.echo(f"{counts[Level.OK]} ok, {counts[Level.WARN]} to look at, {counts[Level.FAIL]} failed.")
    raise SystemExit(1 if counts[Level.FAIL] else 0)
