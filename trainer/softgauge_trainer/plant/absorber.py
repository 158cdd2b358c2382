"""The wet limestone absorber, with its limestone controller and its two pH probes.

Flows of acid and limestone are relative to the SO2 caught at the usual load. With `stock` the undissolved
limestone in the tank:

    caught = SO2 · (1 - exp(-NTU(pH, gas flow)))
    dissolved = stock · reactivity · 10^(-0.8 (pH - 5.5))
    residence · d stock/dt = feed - dissolved - bleed
    buffer · d pH/dt = dissolved - caught
"""

import math

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.plant.boiler import FlueGas
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE, Instants

USUAL_PH = 5.5
RESIDENCE, BUFFER = 1.5 * HOUR, 440.0
LIMESTONE_DEAD_TIME = 40.0
FLUSH_LENGTH = 3 * MINUTE
WATER_PH = 7.2


def run_absorber(
    clock: Instants, gas: FlueGas, oxygen: Floats
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The true values, and the probes' readings. `oxygen` is what enters the air heater."""
    wander = clock.wander
    acid = gas.heat * gas.so2 / 2200
    oxidation = clock.lag(clock.moves("oxidation air", 0.05, 5 * HOUR), 20)
    level = 9.5 + wander("absorber level", 0.2, 3 * HOUR)
    set_point = USUAL_PH + clock.moves("pH set point", 0.2, 3 * HOUR)
    ph, feed, escaped = _neutralise(clock, gas, acid, oxidation, set_point)
    fan_current = 36 * (1 + oxidation) * (level / 9.5) ** 0.7
    truth = {
        "O2 before air heater": oxygen,
        "O2 after air heater": 21 - (21 - oxygen) * (0.94 + wander("air heater seals", 0.004, DAY)),
        "Raw gas SO2": gas.so2,
        "Raw gas flow": 2500 * gas.flow,
        "Clean gas SO2": clock.lag(gas.so2 * escaped, 15),
        "Limestone flow": 32 * feed,
        "pH set point": set_point,
        "Slurry density": 1125 + 25 * (clock.lag(acid, 3 * HOUR) - 1) + wander("dewatering", 6, 4 * HOUR),
        "Absorber level": level,
        "Oxidation fan A current": fan_current,
        "Oxidation fan B current": 1.03 * fan_current + wander("fan B", 0.2, HOUR),
    }
    readings = {}
    # Each probe is flushed alone, and both together when their sample line is.
    line_flush = clock.schedule(75 * MINUTE, 4 * HOUR, 2 * FLUSH_LENGTH)
    for probe, first in {"A": 45 * MINUTE, "B": 105 * MINUTE}.items():
        flush = clock.schedule(first, 2 * HOUR, FLUSH_LENGTH) | line_flush
        truth[f"Slurry pH {probe}"] = ph
        truth[f"pH {probe} flush"] = flush.astype(np.float64)
        readings[f"Slurry pH {probe}"] = (
            clock.lag(np.where(flush, WATER_PH, ph), 12)
            + wander(f"scale on probe {probe}", 0.015, DAY)
            + clock.random(f"probe {probe}").normal(0, 0.005, clock.count)
        )
    return truth, readings


def _neutralise(clock: Instants, gas: FlueGas, acid: Floats, oxidation: Floats, set_point: Floats) -> Floats:
    """Rows: pH, limestone fed, and the share of SO2 that escapes."""
    # Sulfite that is not oxidised blinds the limestone.
    reactivity = np.exp(clock.wander("limestone reactivity", 0.04, 8 * HOUR) + 0.8 * oxidation)
    transfer_units = (
        4.7 * (1 + clock.wander("spray nozzles", 0.01, 6 * HOUR)) / np.maximum(gas.flow, 0.3) ** 0.35
    )
    feed_forward = clock.lag(acid, 10 * MINUTE) * (1.02 + clock.moves("limestone valve", 0.15, 25 * MINUTE))

    step, dead = clock.step, max(clock.steps(LIMESTONE_DEAD_TIME), 1)
    feeds, phs, escapes = [float(feed_forward[0])] * dead, [], []
    ph, stock = USUAL_PH, float(acid[0] / reactivity[0])
    columns = (acid, reactivity, transfer_units, set_point, feed_forward)
    for load, reactive, units, wanted, forward in zip(*(column.data for column in columns), strict=True):
        escaped = math.exp(-units * (1 + 0.22 * (ph - USUAL_PH)))
        # Dissolution stops as the slurry nears saturation, at pH 7.
        dissolved = stock * reactive * max(10 ** (-0.8 * (ph - USUAL_PH)) - 0.063, 0.0) / 0.937
        stock += (feeds[-dead] - dissolved - 0.03 * stock * load) * step / RESIDENCE
        ph += (dissolved - load * (1 - escaped)) * step / BUFFER
        feeds.append(forward * min(max(1 + 1.5 * (wanted - ph), 0.0), 2.0))
        phs.append(ph)
        escapes.append(escaped)
    return np.array([phs, feeds[dead:], escapes])
