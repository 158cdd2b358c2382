"""Each input's dead time: the delay that maximises its mutual information with the target."""

import numpy as np
from scipy.signal import fftconvolve

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.numerics.information import (
    FEWEST_PAIRS,
    normal_scores,
    score_information,
    spread_rows,
)

_MOST_ROWS = 10_000
_SCAN = 64


def dead_times(X: Floats, y: Floats, longest: int) -> Ints:
    """Ticks from 0 to `longest` for each column of `X` [ticks, inputs]. Any value may be NaN.

    A delay that tells no more than chance would is not taken, since it only makes the sensor slower.
    The search covers at most half of the data's length.
    """
    longest = min(longest, len(y) // 2)
    delays = np.zeros(X.shape[1], dtype=np.int64)
    # Every delay is judged on the same target rows: the estimate's bias depends on their number.
    rows = spread_rows(longest + np.flatnonzero(np.isfinite(y[longest:])), _MOST_ROWS)
    if longest > 0 and len(rows) >= FEWEST_PAIRS:
        target = normal_scores(y)
        for column in range(X.shape[1]):
            delays[column] = _best_delay(normal_scores(X[:, column]), target, rows, longest)
    return delays


def _best_delay(x: Floats, y: Floats, rows: Ints, longest: int) -> int:
    target, step = y[rows], -(-longest // _SCAN)
    curve: dict[int, float] = {}

    def best_with(*delays: int) -> int:
        for delay in delays:
            if 0 <= delay <= longest and delay not in curve:
                pairs = x[rows - delay]
                # Scaling by the share of pairs keeps a few lucky ones from winning.
                curve[delay] = score_information(pairs, target) * np.isfinite(pairs).mean()
        return max(sorted(curve), key=curve.__getitem__)

    best = best_with(*range(0, longest, step), longest)
    if step > 1:
        # A fast signal's peak can fall between the scanned delays. Cross-correlation sees them all.
        products = fftconvolve(np.nan_to_num(y), np.nan_to_num(x)[::-1])[len(x) - 1 :][: longest + 1]
        best = best_with(int(np.abs(products).argmax()))
    while step > 1:
        step = -(-step // 4)
        best = best_with(*range(best - 4 * step, best + 4 * step + 1, step))
    rotated = [np.roll(target, len(rows) * sixth // 6) for sixth in range(1, 6)]
    chance = np.median([score_information(x[rows - best], other) for other in rotated])
    # Between unrelated series the estimate's standard deviation is about n^-0.72 / 2.
    return best if curve[best] > chance * np.isfinite(x[rows - best]).mean() + 3 * len(rows) ** -0.72 else 0
