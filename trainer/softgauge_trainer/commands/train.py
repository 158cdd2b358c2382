"""`softgauge train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softgauge_edge.errors import InputError
from softgauge_edge.terminal.commandline import Refusal, duration_option, force_option
from softgauge_trainer.commands.reading import is_sensor, reading_options, sources
from softgauge_trainer.settings.kinds import KINDS

if TYPE_CHECKING:
    from softgauge_trainer.history import History
    from softgauge_trainer.recipes.recipe import Recipe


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
@click.argument(
    "files", metavar="DATA... | RECIPE.toml... | SENSOR.onnx DATA...", nargs=-1, required=True, type=Path
)
@click.option("--target", metavar="TAG", help="The tag to estimate.")
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="FILE.onnx",
    help="Default: named after the target, or SENSOR-new.onnx.",
)
@click.option("--model", type=click.Choice(list(KINDS)), help="Default: auto.")
@click.option(
    "--inputs", metavar="A,B", multiple=True, help="Use exactly these tags, or 'auto' to have them chosen."
)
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
@force_option
@reading_options
def command(
    files: tuple[Path, ...], jobs: int | None, cluster: str | None, force: bool, **options: Any
) -> None:
    """Train a sensor from historian data, or from recipes.

    Given a sensor and new data, it keeps the engineer's choices and makes its own afresh.

    Beside the sensor it writes a report, and a recipe with every choice that it made.
    """
    from msgspec.structs import replace

    from softgauge_trainer.history import read_history
    from softgauge_trainer.jobs.fleet import produce
    from softgauge_trainer.jobs.products import check_products
    from softgauge_trainer.progress import shown
    from softgauge_trainer.recipes.file import is_recipe, read_recipes

    if written := any(map(is_recipe, files)):
        recipes = list(read_recipes(files[0]).values()) if len(files) == 1 else []
        alone = len(recipes) == 1 and not cluster
        given = [flag for name, flag in _given(options).items() if not (alone and name == "output")]
        if given or any(file.suffix.lower() != ".toml" for file in files):
            what = given[0] if given else "the data"
            raise InputError(f"A recipe holds all its settings: put {what} in the recipe instead.")
        if not alone:
            return _train_many(files, jobs, cluster, force)
    elif cluster:
        raise InputError("--cluster trains recipes. Give .toml files in place of data.")
    elif any(map(is_sensor, files)):
        return _retrain(files, options, force)

    with shown() as progress:
        recipe = recipes[0] if written else _recipe_from(files, options)
        recipe = replace(recipe, output=options["output"] or recipe.output)
        output = check_products(recipe.output, recipe.data, force)
        history = read_history(recipe.data, recipe.period)
        with _warning_first(history):
            products = produce(replace(recipe, **_lists(options, history)), history, progress)
    click.echo(products.describe(products.write(check_products(output, recipe.data, force))))


@contextmanager
def _warning_first(history: "History") -> Iterator[None]:
    """What the reading dropped or renamed is often why a training stops."""
    try:
        yield
    except InputError as error:
        raise InputError("\n".join([*history.warnings, str(error)])) from error


def _given(options: dict[str, Any]) -> dict[str, str]:
    """The flag of each option that was given."""
    flags = {option.name: max(option.opts, key=len) for option in command.params}
    return {name: flags[name] for name, value in options.items() if value not in (None, ())}


def _train_many(files: tuple[Path, ...], jobs: int | None, cluster: str | None, force: bool) -> None:
    from softgauge_trainer.jobs.fleet import train_fleet

    ends = []
    for end in train_fleet(files, jobs, cluster, force):
        click.echo(f"{end.recipe}: {'failed. ' if end.failed else ''}{end.text}\n", err=end.failed)
        ends.append(end)
    if failed := [end.recipe for end in ends if end.failed]:
        raise Refusal(f"{len(failed)} of {len(ends)} recipes failed: {', '.join(failed)}.")


def _retrain(files: tuple[Path, ...], options: dict[str, Any], force: bool) -> None:
    from softgauge_edge.sensor.file import load_sensor
    from softgauge_trainer.jobs.making import train_tailored
    from softgauge_trainer.jobs.products import Products, check_products
    from softgauge_trainer.jobs.retraining import plan_retraining, read_again
    from softgauge_trainer.preparation.tailoring import tags_read
    from softgauge_trainer.progress import shown

    sensors, data = list(filter(is_sensor, files)), sources([f for f in files if not is_sensor(f)], **options)
    if len(sensors) > 1 or not data:
        raise InputError("To train a sensor again, give that one sensor and the new data.")
    spec = load_sensor(sensors[0]).spec
    output = check_products(options["output"] or sensors[0].with_stem(f"{sensors[0].stem}-new"), data, force)
    with shown() as progress:
        changes = _table(options)
        history = read_again(spec, data, changes)
        with _warning_first(history):
            plan = plan_retraining(spec, history, data, changes | _lists(options, history))
            training = train_tailored(plan.history, plan.recipe, progress, plan.asked)
        products = Products.of(training)
    if further := sorted(tags_read(training.sensor.spec) - tags_read(spec)):
        plan.notes.append(
            f"The gateway must map tags that the old sensor did not read: {', '.join(further)}."
        )
    click.echo(
        "\n".join([*plan.notes, products.describe(products.write(check_products(output, data, force)))])
    )


def _table(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as a recipe's keys. Lists of tags need the data, and come later."""
    from softgauge_edge.settings.tomlfile import Duration

    def durations(names: list[str], prefix: str = "") -> dict[str, Duration]:
        return {
            name: Duration(options[prefix + name]) for name in names if options[prefix + name] is not None
        }

    table = {
        "from": options["start"],
        "to": options["end"],
        **{key: options[key] for key in [*PLAIN, "lags"]},
        **durations(DURATIONS),
        "reference": durations(["every", "delay", "window"], "reference_"),
        "model": options["model"] and {"kind": options["model"]},
    }
    return {key: value for key, value in table.items() if value is not None}


def _recipe_from(files: tuple[Path, ...], options: dict[str, Any]) -> "Recipe":
    from msgspec.structs import replace

    from softgauge_edge.settings.tomlfile import convert
    from softgauge_trainer.recipes.file import file_name
    from softgauge_trainer.recipes.recipe import Recipe

    if options["target"] is None:
        raise InputError("Name the tag to estimate with --target. `softgauge inspect` lists the tags.")
    table = {"output": f"{file_name(options['target']) or 'sensor'}.onnx"} | _table(options)
    return replace(convert(table, Recipe, Path()), data=tuple(sources(files, **options)))


def _lists(options: dict[str, Any], history: "History") -> dict[str, Any]:
    """Those that were given, split at commas, except that a tag's own name may hold some."""

    def names(texts: tuple[str, ...]) -> tuple[str, ...]:
        parts = (part for text in texts for part in ([text] if history.find(text) else text.split(",")))
        return tuple(part.strip() for part in parts if part.strip())

    if options["inputs"] and not names(options["inputs"]):
        raise InputError("--inputs names no tag. Leave it out to have the inputs chosen.")
    lists = {key: names(options[key]) for key in ("inputs", "exclude") if options[key]}
    return (
        {**lists, "inputs": None} if lists.get("inputs") == ("auto",) and not history.find("auto") else lists
    )
