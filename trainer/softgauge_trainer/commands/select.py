"""`softgauge select`: which tags explain a target."""

from typing import TYPE_CHECKING, Any

import click

from softgauge_edge.terminal.commandline import duration_option
from softgauge_trainer.commands.reading import read_data, reading_options

if TYPE_CHECKING:
    from softgauge_trainer.selection import Selection


@click.command("select")
@click.argument("data", nargs=-1, required=True)
@click.option("--target", required=True, metavar="TAG", help="The tag to explain.")
@click.option("--method", type=click.Choice(["ipmi", "pmi", "mi"]), default="ipmi", show_default=True)
@click.option("--inputs", metavar="A,B", multiple=True, help="The candidates. Default: every other tag.")
@click.option("--exclude", metavar="A,B", multiple=True, help="Tags that are not candidates.")
@click.option("--max-inputs", type=click.IntRange(1, 1000), metavar="N", help="Choose no more than this.")
@click.option(
    "--slope",
    type=click.Choice(["local", "distant"]),
    default="local",
    show_default=True,
    help="Where IPMI takes its slopes from.",
)
@click.option(
    "--stop",
    type=click.Choice(["evidence", "aic"]),
    default="evidence",
    show_default=True,
    help="The stopping rule of IPMI and PMI.",
)
@duration_option("--period", help="The time between rows, for a table with no time column.")
@click.option("--json", "as_json", is_flag=True, help="Print the choice and its trace as JSON.")
@reading_options
def command(
    data: tuple[str, ...],
    target: str,
    method: Any,
    inputs: tuple[str, ...],
    exclude: tuple[str, ...],
    max_inputs: int | None,
    slope: Any,
    stop: Any,
    period: float | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Choose the tags that explain a target.

    Tags are judged as they stand at the target's times, without lags or filters.
    """
    import json

    import msgspec

    from softgauge_trainer.preparation.tailoring import with_results
    from softgauge_trainer.recipes.recipe import Recipe
    from softgauge_trainer.selection import SelectionSettings
    from softgauge_trainer.selection.tags import select_tags

    history = with_results(read_data(data, period, **reading), Recipe(target=target))
    for note in (*history.warnings, *history.recovered.values()):
        click.echo(note, err=True)
    settings = SelectionSettings(method=method, slope=slope, stop=stop, max_inputs=max_inputs)
    selection = select_tags(history, target, settings, inputs, exclude)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(selection), indent=2))
    else:
        _show(selection, history.resolve(target), screening=method == "mi")


def _show(selection: "Selection", target: str, screening: bool) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    table = Table("Step", box=None, pad_edge=False)
    table.add_column("Tag", overflow="fold")
    for heading in ("Information", "Needed") if screening else ("Information", "Gain", "Needed", "RMSE"):
        table.add_column(heading, justify="right")
    for step in selection.trace:
        figures = [f"{step.gain:.1f}", f"{step.penalty:.1f}", f"{step.rmse or 0:.4g}"]
        figures = [f"{step.penalty:.3f}"] if screening else figures
        style = None if step.action == "add" else "dim"
        table.add_row(step.action, step.name, f"{step.information:.3f}", *figures, style=style)
    if selection.trace:
        console.print(table, "")
    for name, reason in selection.skipped.items():
        click.echo(f"Left out {name}: {reason}.")
    if selection.selected:
        click.echo(f"Selected for {target}: {', '.join(selection.selected)}")
    else:
        click.echo(
            f"No tag explains {target} better than chance. If it follows its inputs with a delay, "
            "`softgauge train` searches for that."
        )
