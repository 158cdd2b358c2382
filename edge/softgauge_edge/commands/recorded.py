"""What the commands that read a sensor's record share."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from softgauge_edge.errors import InputError, suggest
from softgauge_edge.settings.durations import instant

if TYPE_CHECKING:
    from softgauge_edge.config import Config
    from softgauge_edge.journal.journal import Journal

Command = TypeVar("Command", bound=Callable[..., Any])


def time_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option in ISO 8601 with its zone, or `now`, passed on as UTC nanoseconds."""

    def parse(text: str) -> int:
        try:
            time = datetime.now(UTC) if text.strip() == "now" else datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError(
                f"{text!r} is not a time. Write it like 2026-01-31T13:30+08:00, or now."
            ) from None
        if not 1970 < time.year < 2200:
            raise ValueError(f"the year {time.year} is out of range.")
        if not time.tzinfo:
            raise ValueError(
                f"{text!r} names no zone. Give the plant's, as in 2026-01-31T00:00+08:00, or Z for UTC."
            )
        return instant(time)

    return click.option(*names, type=parse, metavar="TIME", **settings)


@contextmanager
def reading_journal(path: Path, name: str) -> Iterator[tuple["Journal", "Config", str]]:
    """With the sensor's lineage. A running gateway is first asked to write what it has in hand."""
    from softgauge_edge.config import load_config
    from softgauge_edge.disk.statedir import in_use
    from softgauge_edge.journal.journal import Journal
    from softgauge_edge.migration import migrate_if_idle
    from softgauge_edge.service.orders import Order, send

    config = load_config(path)
    if in_use(config.state_dir):
        try:
            send(config.state_dir, Order("flush"))
        except InputError as error:
            click.echo(f"The last minute may be missing. {error}", err=True)
    else:
        migrate_if_idle(config)
    with closing(Journal(config.state_dir, config.record.size)) as journal:
        yield journal, config, _lineage(journal, config, path, name)


def _lineage(journal: "Journal", config: "Config", path: Path, name: str) -> str:
    """Of the sensor that last ran under this name, or else that will."""
    from softgauge_edge.service.deployment import deploy_sensor
    from softgauge_edge.service.lineage import assign

    sensors = {sensor.name: sensor for sensor in config.sensors}
    named = sorted((role.retired, lineage) for lineage, role in journal.roles.items() if role.name == name)
    if named and not (named[0][0] and name in sensors):
        return named[0][1]
    if name not in sensors:
        raise InputError(f"{path} has no sensor {name!r}.{suggest(name, sensors)}")
    return assign(journal.roles, deploy_sensor(config, sensors[name]), others=sensors)[0].lineage
