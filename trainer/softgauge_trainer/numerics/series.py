"""Learning in spite of drift.

A plant's errors are slow: fouling, fuel, a drifting analyser. Plain least squares explains them with whatever
tag happened to trend the same way. Fitting the changes faster than the drift finds the real effects instead.
"""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats

CHANCE = 16
"""The best of many effects is believed if its squared correlation is this many times what chance gives."""
USUAL_DRIFT = 3
LEVEL_SHARE = 0.75
"""How much of the moving level is taken away. The rest keeps some hold on the slowest effects."""


def level(values: Floats, drift: float) -> Floats:
    """For each row, the mean of the rows before it, forgetting with a time constant of `drift` rows."""
    keep = drift / (drift + 1)
    return lfilter([0, 1 - keep], [1, -keep], values, axis=0, zi=values[:1])[0]


def changes(values: Floats, drift: float) -> Floats:
    """Rows less their moving level. With no drift, only less their mean."""
    centred = values - values.mean(axis=0)
    if not drift:
        return centred
    # `centred - LEVEL_SHARE * level(centred, drift)`, in one pass.
    keep = drift / (drift + 1)
    return lfilter([1, -keep - LEVEL_SHARE * (1 - keep)], [1, -keep], centred, 0, -LEVEL_SHARE * centred[:1])[
        0
    ]


def autocorrelation(values: Floats, lags: int) -> Floats:
    """Of values about zero, at lags from 0 up to `lags`, which is left out. Zeros if all the values are."""
    size = next_fast_len(len(values) + lags, real=True)
    products = irfft(np.abs(rfft(values, size)) ** 2, size)[:lags]
    return products / max(products[0], 1e-300)


def autocorrelation_time(errors: Floats) -> float:
    """How many neighbouring rows tell no more than one, by the errors' integrated autocorrelation."""
    correlations = autocorrelation(errors - errors.mean(), max(len(errors) // 2, 1))[1:]
    return float(1 + 2 * correlations[: np.argmax(np.r_[correlations, 0] < 0.05)].sum())
