"""What the commands that read a sensor's record share."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from softgauge_edge.durations import instant
from softgauge_edge.errors import InputError, suggest

if TYPE_CHECKING:
    from softgauge_edge.config import Config
    from softgauge_edge.record.reader import Record
    from softgauge_edge.service.deployment import Deployment

Command = TypeVar("Command", bound=Callable[..., Any])


def time_option(*names: str, zoned: bool = False, **settings: Any) -> Callable[[Command], Command]:
    """An option in ISO 8601, or `now`, passed on as UTC nanoseconds. Unless `zoned`, UTC is the default."""

    def parse(text: str) -> int:
        try:
            time = datetime.now(UTC) if text.strip() == "now" else datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError(
                f"{text!r} is not a time. Write it like 2026-01-31T13:30+08:00, or now."
            ) from None
        if not 1970 < time.year < 2200:
            raise ValueError(f"the year {time.year} is out of range.")
        if zoned and not time.tzinfo:
            raise ValueError(f"{text!r} names no zone. Add the plant's offset, such as +08:00, or Z for UTC.")
        return instant(time if time.tzinfo else time.replace(tzinfo=UTC))

    return click.option(*names, type=parse, metavar="TIME", **settings)


def open_record(path: Path, name: str) -> tuple["Record", "Config", "Deployment"]:
    """A running gateway is first asked to write what it has in hand."""
    from softgauge_edge.config import load_config
    from softgauge_edge.record.reader import Record
    from softgauge_edge.service.deployment import deploy_sensor
    from softgauge_edge.service.lineage import Lineages
    from softgauge_edge.service.orders import Order, send
    from softgauge_edge.statedir import in_use

    config = load_config(path)
    sensors = {sensor.name: sensor for sensor in config.sensors}
    if name not in sensors:
        raise InputError(f"{path} has no sensor {name!r}.{suggest(name, sensors)}")
    sensor, *_ = Lineages(config.state_dir).assign(deploy_sensor(config, sensors[name]), others=sensors)
    if in_use(config.state_dir):
        try:
            send(config.state_dir, Order("flush"))
        except InputError as error:
            click.echo(f"The last minute may be missing. {error}", err=True)
    return Record(config.state_dir / "record"), config, sensor
