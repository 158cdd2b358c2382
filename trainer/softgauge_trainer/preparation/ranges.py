"""The range that a tag kept in training, spikes aside."""

import math

import numpy as np
from scipy.ndimage import median_filter

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.numerics.series import autocorrelation

MOST_VALUES = 200_000
ENVELOPE_MARGINS = (0.1, 0.4)
CLIP_MARGIN = 0.5
"""Shares of the range. A model may reach a little beyond its data, and is flagged before it is stopped."""
TYPING_MARGIN = 5.0


def believable(values: Floats) -> Bools:
    """False for readings far from all that the tag has ever kept up for a few rows."""
    body = values[: len(values) // 5 * 5].reshape(-1, 5)[:: len(values) // MOST_VALUES + 1]
    if len(body) < 10:
        return np.ones(len(values), dtype=bool)
    low, high = np.quantile(median_filter(body.ravel(), 5, mode="nearest"), [0.002, 0.998])
    if low == high:
        return np.ones(len(values), dtype=bool)
    return (values >= low - (high - low)) & (values <= high + (high - low))


def mistyped(values: Floats) -> Bools:
    """A rare, lone value so far from all that was ever kept up that no process gave it, as 280 for 2.80."""
    if len(values) < 10:
        return np.zeros(len(values), dtype=bool)
    kept_up = median_filter(values, 3, mode="mirror")
    low, high = widened(kept_up.min(), kept_up.max(), TYPING_MARGIN)
    beyond = (values < low) | (values > high)
    # Where many are as far out, or nothing else moves, they are how the target behaves.
    return beyond & (beyond.sum() <= 2 + len(values) // 200) & (np.ptp(kept_up) > 0)


def usual_range(values: Floats) -> tuple[float, float]:
    values = values[believable(values)]
    return float(values.min()), float(values.max())


def memory(values: Floats) -> int:
    """The rows over which values about zero stay correlated with themselves."""
    return max(int(np.argmax(autocorrelation(values, len(values)) <= 1 / math.e)), 1)


def envelope_margin(values: Floats) -> float:
    """A slow tag, such as the coal's sulfur, has had few chances to show its range, and gets more room."""
    values = values[:: len(values) // 4096 + 1]
    chances = len(values) / (2 * memory(values - values.mean()))
    return float(np.clip(chances**-0.5, *ENVELOPE_MARGINS))


def widened(low: float, high: float, margin: float) -> tuple[float, float]:
    reach = margin * (high - low) or 1e-6 * max(abs(high), 1e-3)
    return low - reach, high + reach


def spikiness(values: Floats) -> float:
    """The share of readings that leap away from both neighbours, by far more than the tag's noise."""
    values = values[:MOST_VALUES]
    leaps = np.abs(values - median_filter(values, 3, mode="nearest"))
    spread = np.subtract(*np.quantile(values, [0.9, 0.1]))
    return float((leaps > max(10 * np.quantile(leaps, 0.9), spread / 2)).mean()) if spread else 0.0
