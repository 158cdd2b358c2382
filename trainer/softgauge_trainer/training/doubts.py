"""What the error budget needs of each input: how it moves, and how much the estimate depends on it."""

from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.stillness import Stay
from softgauge_edge.sensor.spec import NORMAL_90, WANDER_STEP, Doubt
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.rows import Rows

POINTS = 64
SHARE_POINTS = 12
FAINT = 0.01
"""Features with so little of their input's effect between them are left out."""
MOST_VALUES = 20_000
BAND = 0.2
"""Of the input's standard deviation."""
MARGIN, SHORTEST_STAY = 2, 12
NOISE_QUANTILE = 0.999
RESTING = 0.45
"""An input rests if it is this often where it was a while before, as a load is between dispatches."""
LIVELY = 0.5
"""The share of ticks at which an input must move, for a standstill after a leap to be odd."""


def sensitivities(model: Any, rows: Rows) -> Floats:
    """For each feature: how far a unit of its input moves the estimate, times the feature's share in that.

    An input may be off by a steady offset, or follow another course altogether. The costlier counts.
    """
    points, groups, spreads = rows.X[evenly(len(rows), POINTS)], rows.groups, rows.X.std(axis=0)
    others, own = np.random.default_rng(0).permutation(points), model.predict(points)
    few = points[evenly(len(points), SHARE_POINTS)]
    sides = np.where(few > rows.X.mean(axis=0), -1.0, 1.0)
    nudged = few + np.diag(spreads)[:, None] * sides
    effects = model.predict(nudged.reshape(-1, len(groups))).reshape(len(groups), -1) - model.predict(few)
    effects = np.sqrt(np.mean(effects**2, axis=1)) / np.where(spreads > 0, spreads, np.inf)

    weights = np.zeros(len(groups))
    for mine in groups == np.arange(len(rows.inputs))[:, None]:
        if not (spread := spreads[mine].max()):
            continue
        shifted = points + spread * mine * np.resize([1, -1], (len(points), 1))
        moved = model.predict(np.r_[shifted, np.where(mine, others, points)]).reshape(2, -1) - own
        sensitivity = np.sqrt(np.mean(moved**2, axis=1) / [1, 2]).max() / spread
        shares = effects[mine] if effects[mine].any() else np.ones(mine.sum())
        order = np.argsort(shares)
        shares[order[np.cumsum(shares[order]) < FAINT * shares.sum()]] = 0
        weights[mine] = sensitivity * shares / shares.sum()
    return weights


def learn_doubt(values: Floats, sensitivity: float, may_freeze: bool) -> Doubt | None:
    """`values` are the input's at every tick, and NaN while it was unavailable or the unit stood."""
    known = values[np.isfinite(values)]
    if not len(known) or not (spread := float(known.std())):
        return None
    lost, stride = NORMAL_90 * np.sqrt(2) * spread, len(values) // MOST_VALUES + 1
    wander, lag = [0.0], 1
    while lag < len(values) / 4 and wander[-1] < 0.9 * lost:
        steps = values[lag::stride] - values[:-lag:stride]
        steps = steps[np.isfinite(steps)]
        wander.append(max(wander[-1], NORMAL_90 * np.sqrt(np.mean(steps**2)) if len(steps) else lost))
        lag *= WANDER_STEP
    band, stay, leap = BAND * spread, None, None
    steps, lag = np.abs(np.diff(known)), max(memory(known[::stride] - known.mean()) * stride // 4, 1)
    if may_freeze and np.mean(steps > 0) > LIVELY:
        # Spikes are no moves of the process, so only steps that last set the limit, and the noise.
        lasting = np.abs(np.diff(median_filter(known, 5, mode="nearest")))
        leap = MARGIN * float(max(lasting.max(), np.quantile(steps, NOISE_QUANTILE)))
    if may_freeze and np.mean(np.abs(known[lag:] - known[:-lag]) < band / 2) < RESTING:
        longest = Stay(Memory(), np.zeros(1, dtype=np.int64), np.array([band]))(values[:, None]).max()
        stay = max(MARGIN * int(longest), SHORTEST_STAY)
    return Doubt(
        wander=tuple(float(f"{min(size, lost):.4g}") for size in [*wander[1:], lost]),
        mean=float(known.mean()),
        band=band,
        stay=stay,
        leap=leap,
        loss=float(sensitivity * lost),
    )
