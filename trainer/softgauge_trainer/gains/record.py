"""What a sensor file records of its gains, under `gains`. The gateway does not read it."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Feature, Part, Sensor

VAGUE = 0.5
"""A gain is unknown if its interval reaches further than this share of it."""


class GainSchedule(Part, frozen=True, kw_only=True):
    """Gain scheduling: the gain is divided by `1 + slope * (z - centre)`, with z held within its range."""

    feature: Feature
    centre: float
    slope: float
    low: float
    high: float

    def factor(self, z: Floats) -> Floats:
        return 1 / (1 + self.slope * (np.clip(z, self.low, self.high) - self.centre))


class Gain(Part, frozen=True, kw_only=True):
    """The settled change of the target for one unit of an input, and its 90 % interval."""

    input: str
    value: float
    lower: float
    upper: float
    features: Annotated[tuple[Feature, ...], msgspec.Meta(max_length=2)] = ()
    weights: tuple[float, ...] = ()
    """The plant's identified response, for an input with a `sign`. For others, the model's is taken."""
    schedule: GainSchedule | None = None
    held: bool = False
    """The sensor has this very response."""
    results: tuple[str, ...] = ()
    """The tags that follow the input, and so take part of its effect in a model that has both."""
    doubt: Literal["", "still", "sign", "feedback"] = ""
    """Why the gain is unknown: too little movement of its own, the wrong sign, or a loop without a `sign`."""

    @property
    def vague(self) -> bool:
        return not self.upper - self.lower < 2 * VAGUE * abs(self.value)


class Gains(Part, frozen=True, kw_only=True):
    low: float = 0.0
    high: float = 0.0
    """The target's range in training."""
    inputs: tuple[Gain, ...] = ()

    @staticmethod
    def of(spec: Sensor) -> "Gains":
        try:
            return msgspec.convert(spec.gains, Gains)
        except msgspec.ValidationError as error:
            raise InputError(f"The sensor's gains cannot be read: {error}. Train it again.") from error

    def find(self, name: str) -> Gain | None:
        return next((gain for gain in self.inputs if gain.input == name), None)
