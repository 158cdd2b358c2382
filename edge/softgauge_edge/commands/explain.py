"""`softgauge-edge explain`."""

from pathlib import Path

import click

from softgauge_edge.commands.recorded import reading_journal, time_option


@click.command("explain")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("name", metavar="SENSOR")
@time_option("--at", required=True, help="Such as 2026-01-31T03:10+08:00, or now.")
@time_option("--since", help="Default: one period before.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(config: Path, name: str, at: int, since: int | None, as_json: bool) -> None:
    """Say what a sensor gave at some time, and split its change among the inputs and the correction.

    It reads the journal, and works whether or not the gateway is running.
    """
    from softgauge_edge.service.account import account_for

    with reading_journal(config, name) as (journal, _, lineage):
        account = account_for(journal, lineage, at, since)
    click.echo(account.json() if as_json else str(account))
