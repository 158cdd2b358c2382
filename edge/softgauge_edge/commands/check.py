"""`softgauge-edge check`."""

import json
from collections import Counter
from pathlib import Path

import click


@click.command("check")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--quiet", "-q", is_flag=True, help="Print only warnings and failures.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(config: Path, quiet: bool, as_json: bool) -> None:
    """Try the configuration, sensors, links and tags, publishing nothing.

    Prints a line for each item, with a remedy where one is needed, and exits with 1 if any failed. It is safe
    beside a running gateway.
    """
    from softgauge_edge.commissioning.checklist import checklist
    from softgauge_edge.config import load_config
    from softgauge_edge.terminal.findings import Level
    from softgauge_edge.terminal.printing import printable

    marks = {Level.OK: ("ok  ", "green"), Level.WARN: ("WARN", "yellow"), Level.FAIL: ("FAIL", "red")}
    counts: Counter[Level] = Counter()
    listed = []
    for level, subject, text in checklist(load_config(config)):
        counts[level] += 1
        if quiet and level == Level.OK:
            continue
        listed.append({"level": level.name.lower(), "subject": subject, "text": text})
        if not as_json:
            click.echo(f"{click.style(*marks[level])}  {printable(f'{subject}: {text}')}")
    total = f"{counts[Level.OK]} ok, {counts[Level.WARN]} to look at, {counts[Level.FAIL]} failed."
    click.echo(json.dumps(listed, indent=2) if as_json else total)
    raise SystemExit(1 if counts[Level.FAIL] else 0)
