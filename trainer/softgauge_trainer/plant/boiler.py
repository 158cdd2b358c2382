"""The boiler: fuel and air balance, NOx formation and char burnout.

Flows called `heat`, `air` and `gas` are relative to the unit at its usual load. Nothing measures the
coal's heating value, nitrogen, sulfur or reactivity, nor the air that leaks in.
"""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.plant.dispatch import USUAL
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE, Instants

USUAL_AIR_RATIO = 1.25


@dataclass(frozen=True)
class FlueGas:
    heat: Floats
    """The heat released, and so the flow of gas once corrected to 6 % O2."""
    flow: Floats
    temperature: Floats
    oxygen: Floats
    nox: Floats
    """In mg/m³ at 6 % O2, like `so2`."""
    so2: Floats


def run_boiler(
    clock: Instants, demand: Floats, mills: dict[str, Floats]
) -> tuple[FlueGas, dict[str, Floats]]:
    """The gas that leaves the economiser, and the true value of each boiler tag."""
    wander, lag = clock.wander, clock.lag
    wanted = demand / USUAL
    lit = np.clip(demand / 100, 0, 1)
    heating_value = 1 + wander("heating value", 0.03, 12 * HOUR)
    heat_rate = 1 + 0.08 * (1 - wanted) + wander("condenser", 0.004, 6 * HOUR)

    # The controls overfire on a ramp to charge the boiler's metal and water, and they learn the heating
    # value slowly. A mill that starts blows its stock of coal into the furnace.
    firing = np.maximum(wanted + 0.8 * (wanted - lag(wanted, 2 * MINUTE)), 0) * heat_rate
    coal = firing / lag(heating_value, 20 * MINUTE) * (1 + wander("feeders", 0.006, 2 * MINUTE))
    in_service = np.sum(list(mills.values()), axis=0)
    puff = 0.03 * (in_service - lag(in_service, MINUTE))
    heat = np.maximum(lag(coal * heating_value + puff, 45), 0)
    steam = lag(heat, 50) / heat_rate

    # The air ratio is the air supplied over the air that the fuel needs. Less load takes more excess air.
    excess = USUAL_AIR_RATIO + 0.22 * (1 - wanted) + clock.moves("O2 bias", 0.04, 3 * HOUR)
    fan_air = lag(firing * excess * (1 + wander("fans", 0.008, 4 * MINUTE)), 25)
    leak = 0.004 * (wander("furnace seals", 1, 2 * DAY) + clock.seconds / (30 * DAY))
    air_ratio = np.clip((fan_air + leak) / np.maximum(heat, 0.05), 1.03, 3)
    oxygen = lag(lit * 21 * (1 - 1 / air_ratio) + (1 - lit) * 21, 12)
    air = fan_air / USUAL_AIR_RATIO
    gas = 0.92 * air + 0.08 * coal

    # Air kept for the over-fire ports starves the burners: less NOx, more unburnt char. Upper mills
    # shorten the flame's path, which raises both.
    damper = lag(50 + 25 * (wanted - 1) + clock.moves("over-fire air", 16, 7 * HOUR), 30)
    upper = lag(mills["E"] + 1.5 * mills["F"], 90)
    spare_oxygen = np.minimum(oxygen, 8) - 4.2
    nitrogen = wander("coal nitrogen", 0.10, 8 * HOUR) + wander("flame", 0.025, 5 * MINUTE)
    nox = lit * 265 * np.exp(0.17 * spare_oxygen - 0.007 * (damper - 50) + 0.12 * upper + nitrogen)

    # Char burns at first order, so what is left is exp(-rate × time). Loaded mills and fast primary air
    # give coarser coal, which burns more slowly.
    primary = lit * (8.6 + 2.2 * (wanted - 1) + lag(clock.moves("primary air", 0.6, 9 * HOUR), 30))
    coarseness = 0.10 * (4 * coal / np.maximum(lag(in_service, 90), 1) - 1) + 0.025 * (primary - 8.6)
    rate = (np.clip(oxygen, 0.5, 8) / 4.2) ** 0.25 * np.exp(
        wander("char reactivity", 0.012, DAY) - coarseness - 0.0018 * (damper - 50) - 0.015 * upper
    )
    # A hotter furnace at high load makes up for most of the time that faster gas takes away.
    burnout = 5.3 * rate / np.maximum(gas, 0.3) ** 0.06
    carbon = lit * lag(100 / (1 + 0.2 * np.exp(burnout)), 2 * MINUTE)

    ambient = 15 - 5 * np.cos(2 * np.pi * (clock.seconds - 4 * HOUR) / DAY) + wander("weather", 3, 2 * DAY)
    soot = wander("soot", 1.8, 5 * HOUR)
    temperature = lag(lit * (349 + 42 * (gas - 1) + soot) + (1 - lit) * ambient, 5 * MINUTE)
    exhaust = lag(ambient + (temperature - ambient) * (0.32 + 0.03 * (gas - 1)), 8 * MINUTE)
    feedwater = 2150 * lag(firing / heat_rate, 60) * (1 + wander("feed pump", 0.004, 3 * MINUTE))
    spray = 0.04 + wander("spray", 0.006, 20 * MINUTE)
    so2 = (
        lit * 2200 * np.exp(wander("coal sulfur", 0.12, 10 * HOUR) + wander("coal blend", 0.02, 20 * MINUTE))
    )

    return FlueGas(heat, gas, temperature, oxygen, nox, so2), {
        "Unit load": USUAL * steam,
        "Total coal": 290 * coal,
        "Total air": 2750 * air,
        **{f"Mill {name} running": running for name, running in mills.items()},
        "Main steam flow": 2150 * steam,
        "Main steam pressure": lit * (8 + 13 * lag(steam, 2 * MINUTE)) + 6 * (steam - wanted),
        "Feedwater flow": feedwater,
        "Main feedwater flow": feedwater * (1 - spray),
        "FD fan flow": 2750 * air - lit * 130 * lag(in_service, 20),
        "FD fan blade position": 58 * np.maximum(air, 0) ** 1.3 * ((273 + ambient) / 288) ** 0.5,
        "ID fan flow": 3350 * gas * (1 + wander("duct leaks", 0.006, DAY)),
        "Primary air pressure": primary,
        "Secondary air pressure": 1.6 * air**2 * (1 - 0.004 * (damper - 50)),
        "Over-fire air damper": damper,
        "Economiser outlet temperature": temperature + 4 * lit,
        "Exhaust temperature": exhaust,
        "Flue gas O2": oxygen,
        "Fly ash carbon": carbon,
    }
