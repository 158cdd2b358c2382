"""`softgauge-edge explain`."""

from pathlib import Path

import click

from softgauge_edge.commands.recorded import open_record, time_option


@click.command("explain")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("name", metavar="SENSOR")
@time_option("--at", required=True, help="Such as 2026-01-31T03:10+08:00, or now. UTC without an offset.")
@time_option("--since", help="Default: one period before.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(config: Path, name: str, at: int, since: int | None, as_json: bool) -> None:
    """Split a change in a published estimate among the inputs and the correction.

    It reads the record, and works whether or not the gateway is running.
    """
    from softgauge_edge.service.explaining import explain_recorded

    explanation = explain_recorded(*open_record(config, name), at, since)
    click.echo(explanation.json() if as_json else str(explanation))
