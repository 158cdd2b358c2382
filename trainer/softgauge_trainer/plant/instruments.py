"""The unit's tags, and what their transmitters add to the true values."""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.plant.dispatch import MILL_STARTS
from softgauge_trainer.plant.lab import LAB_TAG, LAB_UNIT
from softgauge_trainer.plant.timeline import DAY, Instants


class Instrument(NamedTuple):
    unit: str
    decimals: int
    noise: float = 0.0
    """A standard deviation. Flags have none here, nor do the analysers that their process unit simulates."""


FLAG = Instrument("", 0)

INSTRUMENTS = {
    "Unit load": Instrument("MW", 1, 0.6),
    "Total coal": Instrument("t/h", 1, 1.0),
    "Total air": Instrument("t/h", 0, 10),
    **{f"Mill {name} running": FLAG for name in MILL_STARTS},
    "Main steam flow": Instrument("t/h", 0, 5),
    "Main steam pressure": Instrument("MPa", 2, 0.02),
    "Feedwater flow": Instrument("t/h", 0, 8),
    "Main feedwater flow": Instrument("t/h", 0, 8),
    "FD fan flow": Instrument("t/h", 0, 10),
    "FD fan blade position": Instrument("%", 1, 0.2),
    "ID fan flow": Instrument("t/h", 0, 20),
    "Primary air pressure": Instrument("kPa", 2, 0.04),
    "Secondary air pressure": Instrument("kPa", 3, 0.015),
    "Over-fire air damper": Instrument("%", 1, 0.15),
    "Economiser outlet temperature": Instrument("°C", 1, 0.2),
    "Exhaust temperature": Instrument("°C", 1, 0.15),
    "Flue gas O2": Instrument("%", 2, 0.04),
    "Inlet NOx": Instrument("mg/m³", 1),
    "Inlet NOx purge": FLAG,
    "Outlet NOx": Instrument("mg/m³", 2),
    "Outlet NOx purge": FLAG,
    "Ammonia flow": Instrument("kg/h", 1, 0.5),
    "NOx set point": Instrument("mg/m³", 1),
    "Ammonia slip": Instrument("ppm", 2, 0.2),
    "Inlet O2": Instrument("%", 2, 0.05),
    "Outlet O2": Instrument("%", 2, 0.05),
    "Inlet temperature": Instrument("°C", 1, 0.2),
    "Gas flow": Instrument("1000 m³/h", 0, 12),
    "Reactor pressure drop": Instrument("Pa", 0, 4),
    "O2 before air heater": Instrument("%", 2, 0.05),
    "O2 after air heater": Instrument("%", 2, 0.05),
    "Raw gas SO2": Instrument("mg/m³", 0, 12),
    "Raw gas flow": Instrument("1000 m³/h", 0, 25),
    "Clean gas SO2": Instrument("mg/m³", 1, 0.6),
    "Limestone flow": Instrument("m³/h", 1, 0.3),
    "Slurry density": Instrument("kg/m³", 1, 1.0),
    "Absorber level": Instrument("m", 2, 0.02),
    "Oxidation fan A current": Instrument("A", 1, 0.15),
    "Oxidation fan B current": Instrument("A", 1, 0.15),
    "pH set point": Instrument("pH", 2),
    "Slurry pH A": Instrument("pH", 3),
    "pH A flush": FLAG,
    "Slurry pH B": Instrument("pH", 3),
    "pH B flush": FLAG,
}
UNITS = {tag: instrument.unit for tag, instrument in INSTRUMENTS.items()} | {LAB_TAG: LAB_UNIT}

SPIKE_SHARE = 1e-4


def measure(clock: Instants, tag: str, values: Floats, *, spikes: bool) -> Floats:
    """With white noise, a slow calibration drift of half its size, and rare spikes of 20 to 60 times it."""
    _, decimals, noise = INSTRUMENTS[tag]
    if noise:
        errors = clock.random(f"noise of {tag}").standard_normal(clock.count)
        errors += clock.wander(f"drift of {tag}", 0.5, 2 * DAY)
        if spikes:
            draws = clock.random(f"spikes of {tag}").random(clock.count) / SPIKE_SHARE
            hit = draws < 1
            errors[hit] += np.sign(errors[hit]) * (20 + 40 * draws[hit])
        values = np.maximum(values + noise * errors, 0)
    return values.round(decimals)
