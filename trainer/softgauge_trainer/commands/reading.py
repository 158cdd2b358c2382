"""The options of every command that reads data."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from softgauge_trainer.history import Source

Command = TypeVar("Command", bound=Callable[..., Any])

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
        "--change-only/--sampled",
        default=None,
        help="Whether a tag without a new value is unchanged, or missing. Default: told from its spacing.",
    ),
]


def reading_options(command: Command) -> Command:
    """Adds the options. The command takes them as `**reading`, and passes them to `sources`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def sources(paths: Iterable[str | Path], **options: Any) -> list["Source"]:
    from softgauge_trainer.history import Source

    return [Source(Path(path), **options) for path in paths]
