"""The input whose brisk moves another always follows, though their levels are too free for a relation."""

from collections.abc import Callable, Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.following import shortfalls
from softgauge_edge.sensor.spec import Lead
from softgauge_trainer.numerics.series import highest_ewma
from softgauge_trainer.training.regressors import FAST_MOVE, SLOW_MOVE, RegressorTable

BRISKEST = (0.1, 0.02)
"""Shares of the leader's moves that may be its brisk ones, in the order of trial."""
FEWEST_MOVES, REMEMBERED = 40, 4
"""Separate brisk moves: that the history must have, and over which the EWMA reaches."""
USUAL_MISS = 0.3
"""The most that the median shortfall may be, either way."""
MARGIN, LIMITS = 1.4, (0.3, 0.75)
"""A limit is so far beyond the history's worst, and within these."""


def learn_lead(
    table: RegressorTable, name: str, peers: Sequence[str], unthinned: Callable[[list[str]], RegressorTable]
) -> Lead | None:
    """`unthinned` gives those tags' table at every tick."""
    own = table.columns[:, table.names.index(name), SLOW_MOVE]
    for share in BRISKEST:
        misses = {peer: _fit(own, table.columns[:, table.names.index(peer)], share)[1] for peer in peers}
        best = min(misses, key=misses.__getitem__, default=None)
        if best and misses[best] < USUAL_MISS and (lead := _lead(unthinned([name, best]), share)):
            return lead
    return None


def _fit(own: Floats, leader: Floats, share: float) -> tuple[Floats, float]:
    """The weights of the leader's four columns, and the median size of the shortfall in its brisk moves."""
    weights, known = np.zeros(4), np.isfinite(own + leader[:, SLOW_MOVE])
    if share * known.sum() < FEWEST_MOVES:
        return weights, np.inf
    sizes = np.abs(leader[:, SLOW_MOVE])
    brisk = known & (sizes >= np.quantile(sizes[known], 1 - share))
    moves = [FAST_MOVE, SLOW_MOVE]
    weights[moves] = np.linalg.lstsq(leader[brisk][:, moves], own[brisk], rcond=None)[0]
    with np.errstate(all="ignore"):
        missed = shortfalls(own[brisk], leader[brisk] @ weights)
    return weights, float(np.median(np.nan_to_num(np.abs(missed), nan=1)))


def _lead(pair: RegressorTable, share: float) -> Lead | None:
    own, leader = pair.columns[:, 0, SLOW_MOVE], pair.columns[:, 1]
    weights, scale = _fit(own, leader, share)[0], float(pair.scales[0])
    implied = np.where(np.isfinite(own), leader @ weights, np.nan)
    brisk = float(np.nanquantile(np.abs(implied), 1 - share))
    tried = np.abs(implied) > brisk
    separate = np.count_nonzero(tried[1:] & ~tried[:-1])
    if not brisk or separate < FEWEST_MOVES:
        return None
    pace = separate / np.count_nonzero(tried) / REMEMBERED
    limit = max(MARGIN * highest_ewma(shortfalls(own[tried], implied[tried]), pace), LIMITS[0])
    if limit > LIMITS[1]:
        return None
    term, _ = pair.term(1, weights * scale)
    return Lead(terms=(term,), brisk=brisk * scale, pace=float(pace), limit=limit)
