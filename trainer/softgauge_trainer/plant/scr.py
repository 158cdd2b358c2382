"""One of the two SCR reactors, with its ammonia controller and its two extractive NOx analysers.

Eley-Rideal kinetics: ammonia adsorbs on the catalyst, and NO from the gas reacts with it one to one.
With `θ` the share of sites covered and concentrations in mmol/m³:

    outlet = inlet · exp(-Da · θ)
    slip = K · θ / (1 - θ)
    capacity · dθ/dt = flow · (ammonia - slip - (inlet - outlet))

Between 705 and 785 MW, its tags lie in the ranges that Qin and others report for their unit.
"""

import math

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.plant.boiler import FlueGas
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE, Instants

NO2, NH3 = 46.0, 17.0
"""g/mol. NOx is reported as NO2."""
GAS_FLOW = 1150.0
"""Through this reactor at the usual load, in 1000 m³/h."""
CAPACITY = 500.0
SLIP = 0.12
AMMONIA_DEAD_TIME = 20.0
INLET_DELAY, OUTLET_DELAY = 45.0, 60.0
OUTLET_RANGE = 150.0
PURGE_EVERY, PURGE_LENGTH, PURGE_RECOVERY = 2 * HOUR, 5 * MINUTE, MINUTE


def run_scr(
    clock: Instants,
    gas: FlueGas,
    *,
    closed_loop: bool,
    outage: Bools,
    catalyst_age: float = 0.0,
    manual: tuple[float, float] | None = None,
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The true values, and the readings of the analysers that the controller acts on."""
    inlet_purge, inlet_frozen = _purges(clock, 90 * MINUTE)
    outlet_purge, outlet_frozen = _purges(clock, 30 * MINUTE)
    inlet_reading = _freeze(
        clock.delay(gas.nox, INLET_DELAY) + clock.random("inlet analyser").normal(0, 1.5, clock.count),
        inlet_frozen,
    ).clip(min=0)
    set_point = 42 + clock.moves("NOx set point", 6, 3 * HOUR)
    ammonia, outlet, slip, outlet_reading = _react(
        clock, gas, inlet_reading, set_point, outlet_frozen, outage, closed_loop, catalyst_age, manual
    )
    leak = clock.wander("reactor leaks", 0.006, 12 * HOUR)
    inlet_oxygen = 21 - (21 - gas.oxygen) * 0.93
    truth = {
        "Inlet NOx": gas.nox,
        "Inlet NOx purge": inlet_purge,
        "Outlet NOx": outlet,
        "Outlet NOx purge": outlet_purge,
        "Ammonia flow": ammonia * NH3 * GAS_FLOW / 1000,
        "NOx set point": set_point,
        "Ammonia slip": slip * 22.4,
        "Inlet O2": inlet_oxygen,
        "Outlet O2": 21 - (21 - inlet_oxygen) * (0.92 + leak),
        "Inlet temperature": gas.temperature,
        "Gas flow": GAS_FLOW * gas.flow,
        "Reactor pressure drop": 420 * gas.flow**2 * (1 + clock.wander("ash on catalyst", 0.03, 8 * HOUR)),
    }
    return truth, {"Inlet NOx": inlet_reading, "Outlet NOx": outlet_reading}


def _purges(clock: Instants, first: float) -> tuple[Floats, Bools]:
    """The purge flag, and when the reading is frozen: until fresh gas has filled the sample line."""
    flag = clock.schedule(first, PURGE_EVERY, PURGE_LENGTH)
    return flag.astype(np.float64), clock.schedule(first, PURGE_EVERY, PURGE_LENGTH + PURGE_RECOVERY)


def _freeze(reading: Floats, frozen: Bools) -> Floats:
    return reading[np.maximum.accumulate(np.where(frozen, 0, np.arange(len(reading))))]


def _react(
    clock: Instants,
    gas: FlueGas,
    inlet_reading: Floats,
    set_point: Floats,
    frozen: Bools,
    outage: Bools,
    closed_loop: bool,
    age: float,
    by_hand: tuple[float, float] | None = None,
) -> Floats:
    """Rows: ammonia fed, outlet NOx, slip and the outlet analyser's reading."""
    activity = np.exp(-(age + clock.seconds) / (1000 * DAY)) * (
        1 + clock.wander("catalyst fouling", 0.02, DAY)
    )
    arrhenius = np.exp(-5000 * (1 / (gas.temperature + 273) - 1 / 622))
    damkoehler = 5 * activity * arrhenius * (gas.oxygen / 4.2) ** 0.1 / np.maximum(gas.flow, 0.2)

    # Feed-forward takes out what the inlet analyser shows above the set point. Ammonia is cut off from
    # cold gas, where it would form bisulfate.
    feed_forward = clock.lag(gas.heat, 20) * (np.maximum(inlet_reading - set_point, 0) / NO2 + 0.07)
    supply = (gas.temperature > 300) * (1 + clock.wander("ammonia pressure", 0.015, 6 * MINUTE))
    if not closed_loop:
        feed_forward *= 1 + clock.moves("ammonia trim", 0.05, 30 * MINUTE)
    blind = frozen | outage | (supply == 0) | (not closed_loop)
    since, setting = by_hand or (math.inf, 0.0)
    fixed = np.where(clock.seconds >= since, setting * 1000 / (NH3 * GAS_FLOW), -1.0)
    noise = clock.random("outlet analyser").normal(0, 0.4, clock.count)

    step, valve = clock.step, 1 - math.exp(-clock.step / 10)
    dead, late = max(clock.steps(AMMONIA_DEAD_TIME), 1), max(clock.steps(OUTLET_DELAY), 1)
    ammonia, outlets = [float(feed_forward[0])] * dead, [float(set_point[0])] * late
    slips, readings = [], []
    coverage = math.log(max(gas.nox[0] / set_point[0], 1)) / damkoehler[0]
    reading, integral = outlets[0], 0.0
    columns = (gas.nox, gas.heat, damkoehler, set_point, feed_forward, supply, noise, frozen, blind, fixed)
    for inlet, flow, da, wanted, forward, pressure, jitter, held, manual, dose in zip(
        *(column.data for column in columns), strict=True
    ):
        if not held:
            reading = min(max(outlets[-late] + jitter, 0.0), OUTLET_RANGE)
        error = 0.0 if manual else (reading - wanted) / NO2
        integral = min(max(integral + error * step / 500, -1.0), 1.0)
        demand = dose if dose >= 0 else max(forward + flow * (0.4 * error + integral), 0.0) * pressure
        outlet = inlet * math.exp(-da * coverage)
        slip = SLIP * coverage / (1 - coverage)
        stored = ammonia[-dead] - flow * (slip + (inlet - outlet) / NO2)
        coverage = min(max(coverage + stored * step / CAPACITY, 0.0), 0.95)
        ammonia.append(ammonia[-1] + valve * (demand - ammonia[-1]))
        outlets.append(outlet)
        slips.append(slip)
        readings.append(reading)
    return np.array([ammonia[dead:], outlets[late:], slips, np.where(outage, 0.0, readings)])
