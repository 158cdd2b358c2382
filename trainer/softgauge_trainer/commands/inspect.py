"""`softgauge inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softgauge_edge.disk.files import PAGE, check_output, replacing
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.terminal.commandline import duration_option, force_option
from softgauge_trainer.commands.reading import is_sensor, read_data, reading_options

if TYPE_CHECKING:
    from softgauge_trainer.history import History
    from softgauge_trainer.preparation.dataset import Dataset

_HEADINGS = ["Tag", "Unit", "Valid", "Invalid", "Blank", "Min", "Mean", "Max", "Spacing", "Straight"]


@click.command("inspect")
@click.argument("data", metavar="DATA... | SENSOR.onnx", nargs=-1, required=True)
@duration_option("--period", help="Time between the rows of a table that has no time column.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("-o", "--output", type=Path, metavar="FILE.html", help="Write a page with every tag's trend.")
@click.option("--target", metavar="TAG", help="Mark on that page where this follows the others differently.")
@force_option
@reading_options
def command(
    data: tuple[str, ...],
    period: float | None,
    as_json: bool,
    output: Path | None,
    target: str | None,
    force: bool,
    **reading: Any,
) -> None:
    """Show how historian exports are read, and what is dropped. Or describe a sensor file."""
    from softgauge_trainer.inspection.summary import summarise

    if any(map(is_sensor, data)):
        if len(data) > 1 or output:
            raise InputError(
                "A sensor is described alone, and without -o. `evaluate` reports on it with data."
            )
        return _describe(Path(data[0]), as_json)
    if target and not output:
        raise InputError("--target marks the page of trends. Give -o look.html too.")
    if output:
        check_output(output, PAGE, data, force)
    history = read_data(data, period, **reading)
    summary = summarise(history)
    if output:
        from softgauge_trainer.report.look import look

        dataset = _prepared(history, target) if target else None
        name = Path(data[0]).name + f" and {len(data) - 1} more" * (len(data) > 1)
        with replacing(output) as partial:
            partial.write_bytes(look(history, name, _overview(history), summary, dataset).encode())
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    lines = [*history.warnings, _overview(history), "", *_table(summary["tags"])]
    suspicions = summary["warnings"][len(history.warnings) :]
    for heading, remarks in (("How it was read", summary["notes"]), ("Worth a look", suspicions)):
        lines += ["", f"{heading}:", *(f"  - {remark}" for remark in remarks)] if remarks else []
    lines += [
        "",
        "To read it otherwise, edit this and put it in a recipe, or in a .toml file given as the data:",
    ]
    lines += ["", summary["declaration"]]
    click.echo("\n".join([*lines, "", f"Wrote {output}"] if output else lines))


def _prepared(history: "History", target: str) -> "Dataset":
    """As `train` with no other option would have it."""
    from softgauge_trainer.preparation.dataset import prepare
    from softgauge_trainer.preparation.tailoring import with_results, with_window
    from softgauge_trainer.recipes.recipe import Recipe

    recipe = Recipe(target=target)
    return prepare(with_results(history, recipe), with_window(recipe, history))


def _describe(path: Path, as_json: bool) -> None:
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.inspection.description import as_text, describe

    about = describe(load_sensor(path))
    click.echo(json.dumps(about, indent=2) if as_json else as_text(about))


def _overview(history: "History") -> str:
    from softgauge_trainer.inspection.summary import plant_time

    size = f"{history.rows:,} rows, {len(history.tags):,} tags"
    if not history.timed:
        return f"{size}, no times"
    span = f"{plant_time(history, history.start)} to {plant_time(history, history.end)}"
    spacing = f", usually {format_duration(history.period)} apart" if history.period else ""
    return f"{size}, {span} ({history.zone or 'no time zone given'}){spacing}"


def _table(tags: dict[str, dict[str, Any]]) -> list[str]:
    from rich.cells import cell_len

    rows = [_HEADINGS]
    for name, tag in tags.items():
        spacing = format_duration(tag["spacing_s"]) if tag["spacing_s"] else ""
        rows.append(
            [
                name,
                tag["unit"] or "",
                *(f"{tag[key]:,}" for key in ("count", "invalid", "blank")),
                *("" if tag[key] is None else f"{tag[key]:.6g}" for key in ("min", "mean", "max")),
                f"held, {spacing}" if tag["on_change"] and spacing else spacing,
                f"{tag['straight_share']:.0%}",
            ]
        )
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index < 2 else padding + cell

    return ["  ".join(padded(index, cell) for index, cell in enumerate(row)) for row in rows]
