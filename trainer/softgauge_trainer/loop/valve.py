"""Where the moved input did not follow its controller: at a limit, stuck, or sticking."""

from itertools import pairwise

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.gains.noise_model import solve
from softgauge_trainer.numerics.noise import noise_floor, resolution

PILE_NOISE = 5.0
"""A pile of readings is at least so many standard deviations of their noise wide."""
PILE_SHAPES = ((1, 0.003), (1, 0.02), (9, 0.003))
"""The ticks of a moving mean, and a share of the range. Quick moves hide how wide the noise is."""
PILE, PILED = 0.005, 2.0
"""It has this share of them, and this many times as many as the next band."""
REST_STEPS = 6.0
"""A reading at rest stays within so many of its median steps, which is about as many times its noise."""
SHORTEST_REST, OUTMOVED = 4, 2.0
"""A rest is a fault if the input usually moves by this many times what a rest hides, in as long a time."""
MOVE_TICKS = 4
SLACKS = np.array([0.25, 0.5, 1, 2, 4, 8])
"""The half-widths of backlash that are tried, in usual moves."""
LEAST_WEIGHT, EVIDENT = 1 / 3, 5.0
"""Of the backlash in the fit, where a true one has 1; and in standard errors."""


def valve_room(moved: Floats, trusted: Bools) -> Floats:
    """Ticks x 2: how far the input could have gone down and up. At a limit its `trusted` readings pile up.

    A moving mean shows a small pile of long spells, and the readings themselves a pile of short ones.
    """
    return np.column_stack([-_headroom(-moved, trusted), _headroom(moved, trusted)])


def _headroom(values: Floats, trusted: Bools) -> Floats:
    shown = np.where(trusted, values, np.nan)
    noise = noise_floor(shown)
    for window, width in PILE_SHAPES:
        means = _moving_mean(shown, window)
        if not len(known := means[np.isfinite(means)]):
            break
        low, top = np.quantile(known, [0.01, 1 - PILE / 10])
        band = max(PILE_NOISE * noise / window**0.5, width * (top - low))
        piled, with_next = (np.mean(known > top - bands * band) for bands in (1, 2))
        if max(PILE, PILED * (with_next - piled)) < piled < 0.5:
            below = top - _moving_mean(values, window)
            # A reading far beyond the limit is not the valve's.
            possible = trusted | (below > -band)
            return np.where(possible & np.isfinite(below), np.maximum(below - band, 0), np.inf)
    return np.full(len(values), np.inf)


def _moving_mean(values: Floats, window: int) -> Floats:
    return np.convolve(values, np.full(window, 1 / window))[window // 2 :][: len(values)]


def is_stuck(moved: Floats, doubted: Bools, limited: Bools) -> Bools:
    """The rests that the sensor `doubted`, and in which the input would as a rule have moved much further.

    The sensor finds a rest late, lets go of it late, and knows only the meter that it was trained on. A rest
    that is mostly `limited` is the valve's limit, and no fault.
    """
    stuck, steps = np.zeros(len(moved), dtype=bool), np.abs(np.diff(moved, prepend=np.nan))
    if not len(quiet := steps[doubted & np.isfinite(steps)]):
        return stuck
    band, sound, usual = REST_STEPS * float(np.median(quiet)), np.where(doubted, np.nan, moved), {}
    unseen = max(band, resolution(moved[np.isfinite(moved)]))
    for start, stop in pairwise(_rests(moved, band)):
        if stop - start >= SHORTEST_REST and doubted[start:stop].any() and limited[start:stop].mean() < 0.5:
            # Rests of about one length share the usual move, which takes long to find.
            if (ticks := 2 ** int(np.log2(stop - start))) not in usual:
                usual[ticks] = _usual_move(sound, ticks)
            stuck[start:stop] = usual[ticks] > OUTMOVED * unseen
    return stuck & np.isfinite(moved)


def _rests(values: Floats, band: float) -> list[int]:
    """Where each run begins that stays within `band` of its first value, and where the last ends."""
    starts, level = [0], values[0]
    for tick, value in enumerate(values.tolist()):
        if not abs(value - level) <= band:
            starts.append(tick)
            level = value
    return [*starts, len(values)]


def _usual_move(values: Floats, ticks: int) -> float:
    """The median. It is infinite if no two values are so far apart."""
    moves = np.abs(values[ticks:] - values[:-ticks])
    return float(np.nanmedian(moves)) if np.isfinite(moves).any() else np.inf


def coarse_step(moved: Floats) -> float:
    """The step in which the meter reads, if that is larger than most of the input's moves, and else 0."""
    moves = np.abs(np.diff(moved))
    moves, grain = moves[np.isfinite(moves)], resolution(moved[np.isfinite(moved)])
    on_grid = np.mean(np.isclose(moves, grain, rtol=0.01)) > 0.5 * np.mean(moves > 0)
    return grain if on_grid and np.median(moves) == 0 else 0.0


def sticks(moved: Floats, trim: Floats, forward: Floats, linear: Floats, rows: Ints) -> bool:
    """Whether the demand, through a backlash, explains moves that no `linear` response does.

    Stiction shows in that way too. The demand is the `trim` plus a fit to `forward`. All are at `rows`.
    """
    unbroken = rows[MOVE_TICKS:] - rows[:-MOVE_TICKS] == MOVE_TICKS
    if np.count_nonzero(unbroken) <= 2 * (forward.shape[1] + linear.shape[1]):
        return False

    def moves(values: Floats) -> Floats:
        return (values[MOVE_TICKS:] - values[:-MOVE_TICKS])[unbroken]

    demand = trim + forward @ solve(forward, moved - trim)
    table = moves(np.column_stack([moved, _backlash(demand, SLACKS * moves(demand).std())]))
    causes = moves(np.column_stack([forward, linear]))
    left = table - causes @ solve(causes, table)
    products, squares = left[:, 0] @ left[:, 1:], np.sum(left**2, axis=0) + 1e-300
    scores = products / np.sqrt(squares[1:] * squares[0] * MOVE_TICKS / len(left))
    best = int(scores.argmax())
    return bool(scores[best] > EVIDENT and products[best] / squares[1:][best] > LEAST_WEIGHT)


def _backlash(demand: Floats, slacks: Floats) -> Floats:
    """Ticks x slacks: where a valve is that stays until the demand is further from it than its slack."""
    positions, position = np.empty((len(demand), len(slacks))), np.full(len(slacks), demand[0])
    for tick, wanted in enumerate(demand.tolist()):
        positions[tick] = position = np.minimum(np.maximum(position, wanted - slacks), wanted + slacks)
    return positions
