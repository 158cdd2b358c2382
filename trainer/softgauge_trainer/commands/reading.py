"""The options of every command that reads data."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from softgauge_edge.sensor.spec import Sensor
    from softgauge_trainer.history import History, Source

Command = TypeVar("Command", bound=Callable[..., Any])


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    if option.name != "map" and [text.lower() for text in texts] == ["none"]:
        return {}
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(f"write {text!r} as {option.metavar}.")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice.")
    return pairs or None


def _good_entries(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[str, ...]] | None:
    pairs = _pairs(context, option, texts)
    return None if pairs is None else {column: tuple(good.split(",")) for column, good in pairs.items()}


def _columns(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...] | None:
    return () if [text.lower() for text in texts] == ["none"] else texts or None


def _time_of_day(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    from softgauge_trainer.history.source import DAY_START

    if not re.fullmatch(DAY_START, text):
        raise click.BadParameter(f"write {text!r} as a time of day, such as 08:00.")
    return text


_OPTIONS = [
    click.option("--timezone", metavar="ZONE", help="Zone of times that name none, such as Asia/Shanghai."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/2024."),
    click.option("--encoding", metavar="NAME", help="Text encoding, such as gbk or cp1251."),
    click.option(
        "--missing", metavar="VALUE", multiple=True, help="Stands for no value, such as -200. Repeatable."
    ),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read 1,234 and 1.234."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read. Default: all with data."),
    click.option("--time-column", metavar="NAME", help="The column of times, or 'none'."),
    click.option(
        "--day-start",
        metavar="HH:MM",
        callback=_time_of_day,
        help="When a date's day begins, such as 08:00, or -02:00 for the evening before.",
    ),
    click.option(
        "--series",
        "series_columns",
        metavar="COLUMN",
        multiple=True,
        callback=_columns,
        help="A column whose entries name each row's series. Repeatable; or 'none'.",
    ),
    click.option(
        "--quality",
        metavar="COLUMN=GOOD,GOOD",
        multiple=True,
        callback=_good_entries,
        help="A quality column, and its entries that mean good. Repeatable; or 'none'.",
    ),
    click.option(
        "--suffix", metavar="TEXT", help="Added to each tag's name. Empty joins files that disagree."
    ),
    click.option(
        "--change-only/--sampled",
        default=None,
        help="Whether a tag without a new value is unchanged, or missing. Default: told from its spacing.",
    ),
    click.option("--from", "start", metavar="TIME", help="Leave out the rows before this plant time."),
    click.option("--to", "end", metavar="TIME", help="Leave out the rows from this plant time on."),
    click.option(
        "--map",
        metavar="TAG=COLUMN",
        multiple=True,
        callback=_pairs,
        help="The sensor's name for a tag, then the file's. Repeatable.",
    ),
    click.option(
        "--shift",
        "shifts",
        metavar="NAME=00:00-08:00",
        multiple=True,
        callback=_pairs,
        help="The hours of a shift that the file names. Repeatable; or 'none'.",
    ),
]


def reading_options(command: Command) -> Command:
    """Adds the options, which the command passes as `**reading` to `read_data` or `read_for`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def is_sensor(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def read_data(paths: Iterable[str | Path], period: float | None = None, **reading: Any) -> "History":
    from softgauge_trainer.history import read_history

    return read_history(sources(paths, **reading), period).between(reading["start"], reading["end"])


def read_for(spec: "Sensor", paths: Iterable[str | Path], **reading: Any) -> "History":
    """As the sensor's training data was read."""
    from softgauge_trainer.preparation.new_data import read_new

    return read_new(spec, sources(paths, **reading), reading["start"], reading["end"])


def sources(paths: Iterable[str | Path], **options: Any) -> list["Source"]:
    """With those of the options that say how to read a file. A .toml file stands for its [[data]] tables."""
    from msgspec.structs import replace

    from softgauge_trainer.history import Source
    from softgauge_trainer.recipes.file import read_sources

    given = {key: options[key] for key in Source.__struct_fields__ if options.get(key) is not None}
    given = {key: value for key, value in given.items() if value or key != "missing"}
    files = [read_sources(p) if p.suffix.lower() == ".toml" else [Source(p)] for p in map(Path, paths)]
    return [replace(source, **given) for declared in files for source in declared]
