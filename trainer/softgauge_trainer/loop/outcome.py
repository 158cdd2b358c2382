"""How a loop does, and what that is worth."""

import math

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import fold

LEAST_RISK = 0.001
"""Where the limit is passed more seldom than this, this much of the tail keeps its distance from it."""
HOURS = 8760
_TONNES = {"g": 1e-6, "lb": 4.5359237e-4, "kg": 1e-3, "t": 1.0}
_CUBIC_METRES = {"l": 1e-3, "m3": 1.0, "nm3": 1.0}
_PER_HOUR = {"s": 3600.0, "min": 60.0, "h": 1.0, "hr": 1.0, "d": 1 / 24}


class LoopOutcome(Struct, frozen=True, kw_only=True):
    """Of the process, and not of the analyser's smoothed reading."""

    sd: float
    """About the set point."""
    over: float
    """The share of the time past the limit."""
    setpoint: float
    use: float
    """The means of the set point and of the moved input."""
    kp: float | None = None
    ti_s: float | None = None
    gain_margin: float | None = None
    phase_margin: float | None = None
    sensitivity: float | None = None


class Limit(Struct, frozen=True):
    value: float
    side: float
    """+1 if the target must stay below it, and -1 if above."""

    def outcome(
        self, process: Floats, setpoint: Floats, use: float, weights: Floats | None = None
    ) -> LoopOutcome:
        table = np.array([(process - setpoint) ** 2, self.side * (process - self.value) > 0, setpoint])
        square, over, wanted = np.average(table, axis=1, weights=weights).tolist()
        return LoopOutcome(sd=math.sqrt(square), over=over, setpoint=wanted, use=use)

    def room(self, today: Floats, other: Floats) -> float:
        """How much nearer the `other` process may come at today's risk. It backs off only if it must."""
        risk = self._risk(today)
        return max(self._tail(today, risk) - self._tail(other, risk), min(self.most_room(today, other), 0.0))

    def most_room(self, today: Floats, other: Floats) -> float:
        """The same, if it keeps no distance from the limit."""
        return self.side * self.value - self._tail(other, self._risk(today))

    def _risk(self, today: Floats) -> float:
        return max(float(np.mean(self.side * (today - self.value) > 0)), LEAST_RISK)

    def _tail(self, process: Floats, risk: float) -> float:
        return float(np.quantile(self.side * process, 1 - risk))


class Reagent(Struct, frozen=True):
    unit: str
    """In which it is bought: tonnes or cubic metres."""
    per_year: float
    """For one unit of flow, all year."""

    @staticmethod
    def of(name: str, unit: str, priced: bool) -> "Reagent | None":
        """A flow that has no unit is taken to be in kg/h."""
        amount, _, time = (fold(part.replace("³", "3")) for part in (unit or "kg/h").partition("/"))
        for sold, sizes in (("t", _TONNES), ("m³", _CUBIC_METRES)):
            if amount in sizes and time in _PER_HOUR:
                return Reagent(sold, sizes[amount] * _PER_HOUR[time] * HOURS)
        if priced:
            raise InputError(
                f"{name} is in {unit}. Only a flow of g, lb, kg, t, L or m³ has a price. Leave out --price."
            )
        return None
