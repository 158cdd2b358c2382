"""A gateway at this moment: each sensor's files, joined with its latest estimate."""

from typing import NamedTuple

from softgauge_edge.commissioning.inventory import Placed
from softgauge_edge.errors import InputError
from softgauge_edge.status.snapshot import SensorReport, Snapshot
from softgauge_trainer.workbench.gateways import RemoteGateway
from softgauge_trainer.workbench.links import PasswordNeeded


class SurveyedSensor(NamedTuple):
    placed: Placed
    live: SensorReport | None
    """None unless the gateway runs it now."""


class Survey(NamedTuple):
    name: str
    sensors: list[SurveyedSensor]
    snapshot: Snapshot | None = None
    problem: str = ""
    """Why there is no snapshot."""
    needs_password: bool = False
    reached: bool = True


def survey(gateway: RemoteGateway) -> Survey:
    """Nothing of an earlier answer is given for the present one."""
    try:
        inventory = gateway.inventory()
    except InputError as error:
        return Survey(gateway.name, [], None, str(error), isinstance(error, PasswordNeeded), reached=False)
    try:
        snapshot = gateway.status()
    except InputError as error:
        return Survey(
            gateway.name, [SurveyedSensor(one, None) for one in inventory.sensors], None, str(error)
        )
    live = {sensor.name: sensor for sensor in snapshot.sensors}
    configured = {one.name: one.model and one.model.id for one in inventory.sensors}
    if configured != {name: sensor.model for name, sensor in live.items()}:
        inventory = gateway.inventory(within=0)
    return Survey(
        gateway.name, [SurveyedSensor(one, live.get(one.name)) for one in inventory.sensors], snapshot
    )
