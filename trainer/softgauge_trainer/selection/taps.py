"""The lags and first-order filters that an input is offered."""

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.numerics.series import CHANCE, autocorrelation_time, changes
from softgauge_trainer.preparation.signals import Signals

LONGEST_SECONDS, LONGEST_TICKS = 7200, (48, 2048)
HISTORIES = 12
"""The training data must be this many times longer than an effect that it is to show."""
SCANNED_LAGS = 256
ANALYSER_LAGS = 20


def longest_reach(span: int, period: float) -> int:
    return int(min(span / HISTORIES, np.clip(LONGEST_SECONDS / period, *LONGEST_TICKS)))


def furthest_reach(span: int, usual: int) -> int:
    """What is tried beyond `longest_reach`."""
    return min(span // 8, 8 * usual, LONGEST_TICKS[1])


def bank(name: str, reach: int, dead_time: int = 0, growth: float = 1.4) -> list[Feature]:
    """Plain lags at first, then ever wider windows, which together can form any smooth impulse response."""
    taps, delay = [(0, 0)], 1
    while delay <= reach:
        tau = round(delay * min(growth - 1, 1.2) / 2.2) if delay > 4 or growth > 2 else 0
        taps.append((delay - tau, tau))
        delay = max(delay + 1, round(delay * growth))
    return [Feature(input=name, lag=dead_time + lag, tau=float(tau)) for lag, tau in taps]


def without_long_lags(features: list[Feature]) -> list[Feature]:
    """Slow filters in their place, since a sensor rides through until a purge has passed its longest lag."""
    first = features[0].lag
    return [
        f if f.lag - first <= ANALYSER_LAGS else Feature(input=f.input, lag=first, tau=f.lag - first + f.tau)
        for f in features
    ]


def best_tap(
    signals: Signals, first: Feature, reach: int, ticks: Ints, effect: Floats, drift: float
) -> Feature:
    """The dead time and time constant that best explain `effect` at `ticks`. `first` if none stands out."""
    taus = [0.0, *sorted({float(round(1.6**power)) for power in range(16) if 1.6**power <= reach / 2})]
    lines = [Feature(input=first.input, lag=first.lag, tau=tau) for tau in taus]
    filtered = signals.features(lines, np.arange(ticks[-1] + 1))
    filtered = np.nan_to_num(filtered - np.nanmean(filtered, axis=0)).T.copy()
    target = changes(effect, drift)

    def scan(line: int, lags: Ints) -> tuple[float, int, int]:
        taps = changes(filtered[line].take(ticks - lags[:, None], mode="clip").T, drift)
        explained = (target @ taps) ** 2 / np.maximum(np.einsum("ij,ij->j", taps, taps), 1e-300)
        return float(explained.max()), line, int(lags[explained.argmax()])

    lags = np.arange(reach + 1)
    strides = [max(int(tau / 2), reach // SCANNED_LAGS, 1) for tau in taus]
    _, line, lag = max(scan(line, lags[::stride][:SCANNED_LAGS]) for line, stride in enumerate(strides))
    near = lags[max(lag - strides[line], 0) : lag + strides[line] + 1]
    explained, line, lag = max(
        scan(other, near) for other in range(max(line - 1, 0), min(line + 2, len(taus)))
    )
    chance = (target @ target - explained) / len(target) * autocorrelation_time(target)
    if explained - scan(0, lags[:1])[0] <= CHANCE * chance:
        return first
    return Feature(input=first.input, lag=first.lag + lag, tau=taus[line])
