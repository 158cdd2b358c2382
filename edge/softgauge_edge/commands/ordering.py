"""What the commands that give orders share."""

import getpass
import os
from pathlib import Path

import msgspec

from softgauge_edge.config import Config, load_config
from softgauge_edge.errors import InputError
from softgauge_edge.service.orders import Order, Reply, send
from softgauge_edge.statedir import FolderInUse, holding


def give(path: Path, order: Order) -> tuple[Reply, bool]:
    """The reply, and whether a running gateway gave it. Otherwise the order is carried out on its state."""
    config = load_config(path)
    order = msgspec.structs.replace(order, user=os.environ.get("SUDO_USER") or getpass.getuser())
    try:
        with holding(config.state_dir):
            reply, running = _while_stopped(path, config, order), False
    except FolderInUse:
        reply, running = send(config.state_dir, order), True
    if reply.refusal:
        raise InputError(reply.refusal)
    return reply, running


def _while_stopped(path: Path, config: Config, order: Order) -> Reply:
    from softgauge_edge.service.corrections import Corrections
    from softgauge_edge.service.deployment import SensorFiles
    from softgauge_edge.service.sensors import Sensors
    from softgauge_edge.tags import TagTable

    names = {sensor.name for sensor in config.sensors}
    # An unknown name needs every sensor, for a suggestion.
    only = order.sensors if names.issuperset(order.sensors) else ()
    sensors = Sensors(TagTable(), config)
    plan = sensors.plan(SensorFiles().deploy(config, path, only), others=names)
    sensors.swap(sensors.build(plan), config.record.size)
    corrections, replies = Corrections(sensors), list[Reply]()
    corrections.carry_out(order, replies.append)
    corrections.finish()
    sensors.stores.close()
    if problems := sensors.stores.problems:
        raise InputError(problems[0])
    return replies[0]
