"""What the stages of this package know of one sensor."""

from collections.abc import Mapping
from typing import NamedTuple

from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.spec import Sensor


class Referenced(NamedTuple):
    owner: int
    name: str
    spec: Sensor
    model: Model
    span: slice
    """Where its features are."""
    columns: Mapping[str, int]
    held: bool
    recorded: bool
