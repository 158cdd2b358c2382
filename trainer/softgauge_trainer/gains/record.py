"""What a sensor file records of its gains, under `gains`. The gateway does not read it."""

import math
from typing import Annotated, Literal

import msgspec
import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Feature, Part, Sensor

VAGUE = 0.5
"""A gain is unknown if its interval reaches further than this share of it."""
OVERDRIVEN = 4
UNTIMED = (
    "The history does not show how fast it acts. Make a step test, or give the tag its `dead_time`, and "
    "one time constant in `filters`."
)


class GainSchedule(Part, frozen=True, kw_only=True):
    """Gain scheduling: the gain is divided by `1 + slope * (z - centre)`, with z held within its range."""

    feature: Feature
    centre: float
    slope: float
    low: float
    high: float

    @property
    def is_ratio(self) -> bool:
        """Whether the input acts through its ratio to z, so that the factor is `centre / z`."""
        return math.isclose(self.slope * self.centre, 1)

    def factor(self, z: Floats) -> Floats:
        return 1 / (1 + self.slope * (np.clip(z, self.low, self.high) - self.centre))


class Shape(Part, frozen=True, kw_only=True):
    """A response: the sum of these taps of the input."""

    features: Annotated[tuple[Feature, ...], msgspec.Meta(max_length=2)]
    weights: tuple[float, ...]


class Gain(Part, frozen=True, kw_only=True):
    """The settled change of the target for one unit of an input, and its 90 % interval."""

    input: str
    value: float
    lower: float
    upper: float
    features: Annotated[tuple[Feature, ...], msgspec.Meta(max_length=2)] = ()
    weights: tuple[float, ...] = ()
    """The plant's identified response, for an input with a `sign`. For others, the model's is taken."""
    others: Annotated[tuple[Shape, ...], msgspec.Meta(max_length=32)] = ()
    """Of the responses that fit the history nearly as well, those that a controller would feel most."""
    schedule: GainSchedule | None = None
    held: bool = False
    """The sensor has this very response."""
    results: tuple[str, ...] = ()
    """The tags that follow the input, and so take part of its effect in a model that has both."""
    trailing: tuple[str, ...] = ()
    """Those of them that the process moves after it, unlike a valve's position or a controller's output."""
    source: Literal["", "moves", "given", "fits"] = ""
    """Of the response: moves of the set point or by hand, the recipe, or fits. Format 2 has none."""
    setpoint: str = ""
    automatic: str = ""
    """The loop's set point, and the rule that holds while it is closed, whether declared or found."""
    shown_by: tuple[str, ...] = ()
    """Those of the two that made moves."""
    contradiction: tuple[float, float] | None = None
    """The history's own interval, if that leaves out a gain that was given."""
    doubt: Literal["", "still", "sign", "feedback", "unsettled"] = ""
    """Why the gain is unknown: too little movement of its own, the wrong sign, a loop without a `sign`, or a
    response that is known only as far as it goes, since it outlasts the moves."""
    assumed: bool = False
    """It is given, and the history cannot tell how it varies with the load. The interval allows for that."""
    untimed: bool = False
    """It is given, and its dead time and lag are a guess."""
    known_for: int = 0
    """The ticks for which an unsettled response is known. `lower` and `upper` are in proportion to that."""

    @property
    def responds(self) -> bool:
        """Whether `features` and `weights` can be taken for the plant's response."""
        return bool(self.source) and self.doubt in ("", "unsettled")

    @property
    def identified(self) -> bool:
        """Whether a controller may be tuned on that response."""
        return self.responds and self.source != "fits" and not self.contradiction

    @property
    def reaction(self) -> int:
        """About the ticks in which a brisk controller can answer a disturbance. It overdrives a long lag."""
        main = self.features[int(np.argmax(np.abs(self.weights)))]
        return round(main.lag + 1 + min(main.tau / 3, OVERDRIVEN))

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
