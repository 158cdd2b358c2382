"""What the commands that give orders share."""

import getpass
import os
from contextlib import closing
from pathlib import Path

import msgspec

from softgauge_edge.config import Config, load_config
from softgauge_edge.disk.statedir import FolderInUse, holding
from softgauge_edge.errors import InputError
from softgauge_edge.service.orders import Order, Reply, send


def signed(order: Order) -> Order:
    return msgspec.structs.replace(order, user=os.environ.get("SUDO_USER") or getpass.getuser())


def give(path: Path, order: Order) -> tuple[Reply, bool]:
    """The reply, and whether a running gateway gave it. Otherwise the order is carried out on its state."""
    config = load_config(path)
    order = signed(order)
    try:
        with holding(config.state_dir):
            reply, running = _while_stopped(path, config, order), False
    except FolderInUse:
        reply, running = send(config.state_dir, order), True
    if reply.refusal:
        raise InputError(reply.refusal)
    return reply, running


def _while_stopped(path: Path, config: Config, order: Order) -> Reply:
    from softgauge_edge.migration import open_journal
    from softgauge_edge.service.deployment import SensorFiles
    from softgauge_edge.service.desk import Desk
    from softgauge_edge.service.lineage import as_last_run
    from softgauge_edge.service.sensors import Sensors
    from softgauge_edge.sources.tags import TagTable

    if order.action == "reload":
        raise InputError(f"No gateway is running on {config.state_dir}. It will read {path} when it starts.")
    names, files = {sensor.name for sensor in config.sensors}, SensorFiles()
    with closing(open_journal(config)) as journal:
        # An unknown name needs every sensor for a suggestion, and a changed one to be told from the others.
        deployments = files.deploy(config, path, order.sensors if names.issuperset(order.sensors) else ())
        if not as_last_run(journal.roles, deployments):
            deployments = files.deploy(config, path)
        sensors = Sensors(TagTable(), journal)
        sensors.swap(sensors.build(sensors.plan(deployments, others=names)), config.record.size)
        desk, replies = Desk(sensors), list[Reply]()
        desk.resume()
        desk.finish()
        desk.carry_out(order, replies.append)
        desk.finish()
        desk.close()
    if journal.problems:
        raise InputError(journal.problems[0])
    return replies[0]
