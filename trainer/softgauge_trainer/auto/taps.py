"""The lags and first-order filters that an input is offered."""

import numpy as np

from softgauge_edge.sensor.spec import Feature

LONGEST_SECONDS, LONGEST_TICKS = 7200, (48, 2048)
HISTORIES = 15
"""The training data must be this many times longer than an effect that it is to show."""


def longest_reach(span: int, period: float) -> int:
    return int(min(span / HISTORIES, np.clip(LONGEST_SECONDS / period, *LONGEST_TICKS)))


def bank(name: str, reach: int, dead_time: int = 0) -> list[Feature]:
    """Plain lags at first, then ever wider windows, which together can form any smooth impulse response."""
    taps = [(lag, 0) for lag in range(min(reach, 4) + 1)]
    delay = 6.0
    while delay <= reach:
        taps.append((round(delay) - round(delay / 5), round(delay / 5)))
        delay *= 1.4
    return [Feature(input=name, lag=dead_time + lag, tau=float(tau)) for lag, tau in taps]
