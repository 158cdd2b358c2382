"""What the grid asks of the unit, and which mills the operators run to give it."""

import math

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE, Instants, Spans

USUAL = 750.0
LOWEST, HIGHEST = 550.0, 950.0
RAMP = 12.0 / MINUTE
"""MW a second."""

# The load in MW at which each mill starts. It stops 40 MW lower. Mill F is the spare.
MILL_STARTS = {"A": 50.0, "B": 200.0, "C": 400.0, "D": 500.0, "E": 800.0, "F": math.inf}


def load_demand(clock: Instants, shutdowns: Spans) -> Floats:
    """Holds of 15 minutes to 2.5 hours joined by ramps, higher by day than by night."""
    random = clock.random("dispatch")
    times, loads = [0.0], [USUAL]
    while times[-1] <= clock.seconds[-1]:
        start = times[-1] + random.uniform(15 * MINUTE, 2.5 * HOUR)
        daily = -70 * math.cos(2 * math.pi * (start - 3 * HOUR) / DAY)
        load = min(max(USUAL + daily + random.normal(0, 85), LOWEST), HIGHEST)
        times += [start, start + abs(load - loads[-1]) / RAMP]
        loads += [loads[-1], load]
    demand = np.interp(clock.seconds, times, loads) + clock.wander("frequency control", 2.5, 3 * MINUTE)
    for start, end in shutdowns:
        away = np.maximum(start - clock.seconds, clock.seconds - end)
        demand = np.minimum(demand, RAMP * np.maximum(away, 0))
    return demand


def mills_running(clock: Instants, demand: Floats, overhauls: Spans) -> dict[str, Floats]:
    """1 or 0 for each mill. During an overhaul, mill F at the top stands in for mill A at the bottom."""
    mills = {}
    for name, start in MILL_STARTS.items():
        decided = (demand > start) | (demand < start - 40)
        last_decision = np.maximum.accumulate(np.where(decided, np.arange(clock.count), 0))
        mills[name] = (demand[last_decision] > start).astype(np.float64)
    mills["F"] = mills["A"] * clock.during(overhauls)
    mills["A"] -= mills["F"]
    return mills
