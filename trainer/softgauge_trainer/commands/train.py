"""`softgauge train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softgauge_edge.commandline import Refusal, duration_option
from softgauge_edge.errors import InputError
from softgauge_trainer.commands.reading import reading_options, sources
from softgauge_trainer.settings.kinds import KINDS

if TYPE_CHECKING:
    from softgauge_trainer.history import History
    from softgauge_trainer.recipe import Recipe


DURATIONS = ["period", "horizon", "analyser_delay"]
PLAIN = [
    "target",
    "output",
    "median",
    "running",
    "minimum",
    "maximum",
    "tolerance",
    "aggregate",
    "seed",
    "unit",
]


def _lags(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise ValueError(f"{text!r} is not a list of periods ago, such as 0,1,2.")
    return [int(part) for part in text.split(",")]


@click.command("train")
@click.argument("files", metavar="DATA... | RECIPE.toml...", nargs=-1, required=True, type=Path)
@click.option("--target", metavar="TAG", help="The tag to estimate.")
@click.option("-o", "--output", type=Path, metavar="FILE.onnx", help="Default: named after the target.")
@click.option("--model", type=click.Choice(list(KINDS)), help="Default: auto.")
@click.option("--inputs", metavar="A,B", multiple=True, help="Use exactly these tags.")
@click.option("--exclude", metavar="A,B", multiple=True, help="Never use these tags.")
@duration_option("--period", help="Time between estimates. Default: that of the rows.")
@click.option("--aggregate", type=click.Choice(["last", "mean"]), help="Use mean if the rows are averages.")
@click.option("--median", type=int, metavar="N", help="Median filter on the inputs, over N periods.")
@click.option("--lags", type=_lags, metavar="0,1,2", help="Periods ago at which the model sees each input.")
@duration_option("--horizon", help="Estimate this far ahead.")
@duration_option("--analyser-delay", help="How long the target's reading trails the process.")
@duration_option("--reference-every", help="How often the target will be measured, to correct the sensor.")
@duration_option("--reference-delay", help="How long after its timestamp a measurement is known.")
@duration_option("--reference-window", help="A measurement is the mean over this window, up to its time.")
@click.option("--running", metavar="CONDITION", help='When the unit runs, such as "load > 100".')
@click.option("--minimum", type=float, help="The least that the target can physically be.")
@click.option("--maximum", type=float, help="The most that it can be.")
@click.option("--tolerance", type=float, help="The error that you accept, in the target's unit.")
@click.option("--unit", help="The target's unit, if the data does not give it.")
@click.option("--seed", type=int, help="Default: 0.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Recipes at a time. Default: one a core.")
@click.option("--cluster", metavar="ADDRESS", help="Train the recipes on this Dask scheduler.")
@reading_options
def command(files: tuple[Path, ...], jobs: int | None, cluster: str | None, **options: Any) -> None:
    """Train a sensor from historian data, or from recipes.

    Beside the sensor it writes a report, and a recipe with every choice that it made.
    """
    from softgauge_trainer.fleet import produce, train_fleet
    from softgauge_trainer.history import read_history
    from softgauge_trainer.products import check_output
    from softgauge_trainer.progress import shown
    from softgauge_trainer.recipe_file import read_recipe

    recipes = [file for file in files if file.suffix.lower() == ".toml"]
    if recipes:
        given = [name for name, value in options.items() if value not in (None, ())]
        if len(files) == 1 and given == ["output"] and not cluster:
            given = []
        if given or any(file.suffix.lower() != ".toml" for file in files):
            what = f"--{given[0].replace('_', '-')}" if given else "the data"
            raise InputError(f"A recipe holds all its settings: put {what} in the recipe instead.")
    elif cluster:
        raise InputError("--cluster trains recipes. Give .toml files in place of data.")
    if recipes and (len(files) > 1 or cluster):
        ends = []
        for end in train_fleet(files, jobs, cluster):
            click.echo(f"{end.recipe}: {'failed. ' * end.failed}{end.text}\n", err=end.failed)
            ends.append(end)
        if failed := [str(end.recipe) for end in ends if end.failed]:
            raise Refusal(f"{len(failed)} of {len(ends)} recipes failed: {', '.join(failed)}.")
        return

    with shown() as progress:
        recipe = read_recipe(files[0], options["output"]) if recipes else _recipe_from(files, options)
        output, history = check_output(recipe.output, recipe.data), read_history(recipe.data, recipe.period)
        products = produce(recipe if recipes else _with_lists(recipe, options, history), history, progress)
    click.echo(products.describe(products.write(output)))


def _recipe_from(files: tuple[Path, ...], options: dict[str, Any]) -> "Recipe":
    from msgspec.structs import replace

    from softgauge_edge.tomlfile import Duration, convert
    from softgauge_trainer.history import Source
    from softgauge_trainer.recipe import Recipe

    def durations(names: list[str], prefix: str = "") -> dict[str, Duration]:
        return {
            name: Duration(options[prefix + name]) for name in names if options[prefix + name] is not None
        }

    if options["target"] is None:
        raise InputError("Name the tag to estimate with --target. `softgauge inspect` lists the tags.")
    name = "".join(letter if letter.isalnum() else "-" for letter in options["target"]).strip("-")
    table = {
        "output": f"{name or 'sensor'}.onnx",
        **{key: options[key] for key in [*PLAIN, "lags"] if options[key] is not None},
        **durations(DURATIONS),
        "reference": durations(["every", "delay", "window"], "reference_"),
        "model": {"kind": options["model"] or "auto"},
    }
    reading = {key: options[key] for key in Source.__struct_fields__ if key in options}
    return replace(convert(table, Recipe, Path()), data=tuple(sources(files, **reading)))


def _with_lists(recipe: "Recipe", options: dict[str, Any], history: "History") -> "Recipe":
    """Lists are split at commas, except that a tag's own name may hold some."""
    from msgspec.structs import replace

    def names(texts: tuple[str, ...]) -> tuple[str, ...]:
        parts = (part for text in texts for part in ([text] if history.find(text) else text.split(",")))
        return tuple(part.strip() for part in parts if part.strip())

    inputs = names(options["inputs"])
    if options["inputs"] and not inputs:
        raise InputError("--inputs names no tag. Leave it out to have the inputs chosen.")
    return replace(recipe, inputs=inputs or None, exclude=names(options["exclude"]))
