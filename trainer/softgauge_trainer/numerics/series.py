"""Learning in spite of drift.

A plant's errors are slow: fouling, fuel, a drifting analyser. Plain least squares explains them with whatever
tag happened to trend the same way. Fitting the changes faster than the drift finds the real effects instead.
"""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats

CHANCE = 16
"""The best of many effects is believed if its squared correlation is this many times what chance gives."""
USUAL_DRIFT, SLOW_DRIFT = 3, 30
MEMORIES = (0, USUAL_DRIFT, SLOW_DRIFT)
LEVEL_SHARE = 0.75
"""How much of the moving level is taken away. The rest keeps some hold on the slowest effects."""
BLOCK = 16


def level(values: Floats, drift: float) -> Floats:
    """For each row, the mean of the rows before it, forgetting with a time constant of `drift` rows."""
    keep = drift / (drift + 1)
    return lfilter([0, 1 - keep], [1, -keep], values, axis=0, zi=values[:1])[0]


def changes(values: Floats, drift: float) -> Floats:
    """Rows less their moving level. With no drift, only less their mean.

    >>> values = np.random.default_rng(0).normal(size=(50, 3))
    >>> centred = values - values.mean(axis=0)
    >>> np.allclose(changes(values, 30), centred - LEVEL_SHARE * level(centred, 30))
    True
    """
    if not drift:
        return values - values.mean(axis=0)
    # `lfilter` takes a cell at a time. A matrix product for each block of rows is several times as fast.
    count, keep, ages = len(values), drift / (drift + 1), np.arange(BLOCK)
    padded = np.zeros((count + -count % BLOCK, *values.shape[1:]))
    np.subtract(values, values.mean(axis=0), out=padded[:count])
    blocks, weights = padded.reshape(len(padded) // BLOCK, BLOCK, -1), (1 - keep) * keep**ages
    first_levels = lfilter([0, 1], [1, -(keep**BLOCK)], weights[::-1] @ blocks, axis=0, zi=blocks[:1, 0])[0]
    first_changes = blocks[:, 0] - LEVEL_SHARE * first_levels
    # On the later rows of a block, its first level acts as this much more in its first row would.
    blocks[:, 0] += drift * first_levels
    matrix = toeplitz(np.r_[1, -LEVEL_SHARE * weights[:-1]], np.zeros(BLOCK))
    for start in range(0, len(blocks), BLOCK):
        blocks[start : start + BLOCK] = matrix @ blocks[start : start + BLOCK]
    blocks[:, 0] = first_changes
    return padded[:count]


def prewhitened(values: Floats, errors: Floats) -> Floats:
    """Columns through the filter that leaves of `errors` what their past does not tell (Cochrane-Orcutt)."""
    errors, values = errors - errors.mean(), values - values.mean(axis=0)
    weights = np.linalg.lstsq(np.column_stack([level(errors, drift) for drift in MEMORIES]), errors)[0]
    return values - sum(w * level(values, drift) for w, drift in zip(weights, MEMORIES, strict=True))


def autocorrelation(values: Floats, lags: int) -> Floats:
    """Of values about zero, at lags from 0 up to `lags`, which is left out. Zeros if all the values are."""
    size = next_fast_len(len(values) + lags, real=True)
    products = irfft(np.abs(rfft(values, size)) ** 2, size)[:lags]
    return products / max(products[0], 1e-300)


def autocorrelation_time(errors: Floats) -> float:
    """How many neighbouring rows tell no more than one, by the errors' integrated autocorrelation."""
    correlations = autocorrelation(errors - errors.mean(), max(len(errors) // 2, 1))[1:]
    return float(1 + 2 * correlations[: np.argmax(np.r_[correlations, 0] < 0.05)].sum())


def highest_ewma(values: Floats, pace: float) -> float:
    """From a start at zero."""
    return float(lfilter([pace], [1, pace - 1], values).max())
