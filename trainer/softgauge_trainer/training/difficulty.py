"""The size of the model's error, from the operating point and the inputs' recent movement.

This is the normalising function of normalised conformal prediction. The error's variance is a constant plus
a few non-negative parts, each of which grows with one input's movement, or toward one end of its range.
A part is kept only if it raises the likelihood of stretches that it was not fitted to.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Difficulty
from softgauge_trainer.training.regressors import FAST_MOVE, LEVEL, SLOW_MOVE, RegressorTable

STRETCHES = 4
FEWEST_ROWS = 200
MOST_PARTS, SHORTLIST = 5, 6
MOVE_GAIN, LEVEL_GAIN, MOST_GAIN = 0.003, 0.01, 0.15
"""In the mean log likelihood: what a part must bring, and the most that one stretch counts for. Transients
are brief and many, while an end of a range may be one episode, in which the model erred anyway."""
REWEIGHTINGS = 3
LEAST_CONSTANT = 0.2
"""Of the mean square, so that no operating point is taken to be perfect."""
TAIL = 6.0
"""The degrees of freedom of the Student's t by which a fit is judged, so that a few spikes decide nothing."""
MOVES = (0.85, 0.98)
ENDS = ((0.5, 0.02), (0.15, 0.02), (0.5, 0.98), (0.85, 0.98))
"""Quantiles: of the movement at which a part is whole, and of the levels between which it grows."""


@dataclass(frozen=True)
class Part:
    tag: int
    column: int
    start: float
    whole: float

    @property
    def price(self) -> float:
        return LEVEL_GAIN if self.column == LEVEL else MOVE_GAIN

    def shares(self, table: RegressorTable) -> Floats:
        share = (table.columns[:, self.tag, self.column] - self.start) / (self.whole - self.start)
        return np.nan_to_num(share.clip(0 if self.column == LEVEL else -1, 1) ** 2)

    def described(self, table: RegressorTable, variance: float) -> Difficulty:
        reach = self.whole - self.start
        term, constant = table.term(self.tag, np.eye(4)[self.column] / reach)
        intercept = constant - self.start / reach
        return Difficulty(
            terms=(term,), intercept=intercept, variance=variance, two_sided=self.column != LEVEL
        )


def learn_difficulties(
    table: RegressorTable, errors: Floats, known: Floats
) -> tuple[tuple[Difficulty, ...], Floats]:
    """`known` is the variance that each row has for other reasons. Also returns what the parts add to it."""
    unit = float(np.mean(errors**2))
    if len(errors) < FEWEST_ROWS or not unit:
        return (), np.zeros(len(errors))
    squares, known, parts = errors**2 / unit, known / unit, _candidates(table)
    shares, chosen = np.array([part.shares(table) for part in parts]), list[int]()
    best = _likelihood(shares[chosen], squares, known)
    while parts and len(chosen) < MOST_PARTS:
        # The score test says cheaply which few are worth a whole fit.
        variance = _variance(shares[chosen], _fit(shares[chosen], squares, known), known)
        slopes = shares / variance
        slopes -= slopes.mean(axis=1, keepdims=True)
        promise = slopes @ _robust(squares / variance) / (np.linalg.norm(slopes, axis=1) + 1e-9)
        tried = {
            at: _likelihood(shares[[*chosen, at]], squares, known) for at in np.argsort(-promise)[:SHORTLIST]
        }
        gains = {at: np.clip(each - best, -MOST_GAIN, MOST_GAIN) for at, each in tried.items()}
        worthy = [at for at in gains if gains[at].mean() > parts[at].price and np.median(gains[at]) > 0]
        if not worthy:
            break
        added = max(worthy, key=lambda at: gains[at].mean())
        best = tried[added]
        chosen.append(added)
    variances = _fit(shares[chosen], squares, known)[1:] * unit
    found = zip(chosen, variances.tolist(), strict=True)
    described = tuple(parts[at].described(table, variance) for at, variance in found if variance)
    return described, variances @ shares[chosen].reshape(len(chosen), len(errors))


def _candidates(table: RegressorTable) -> list[Part]:
    parts = []
    for tag in range(len(table.names)):
        columns = table.columns[np.isfinite(table.columns[:, tag, LEVEL]), tag]
        if not len(columns):
            continue
        parts += [Part(tag, LEVEL, *ends) for ends in np.quantile(columns[:, LEVEL], ENDS).tolist()]
        for move in (FAST_MOVE, SLOW_MOVE):
            parts += [
                Part(tag, move, 0, whole) for whole in np.quantile(np.abs(columns[:, move]), MOVES).tolist()
            ]
    return [part for part in parts if abs(part.whole - part.start) > 1e-6]


def _robust(ratios: Floats) -> Floats:
    return ratios * (TAIL + 1) / (TAIL - 2 + ratios)


def _variance(shares: Floats, weights: Floats, known: Floats) -> Floats:
    return np.asarray(weights[0] + weights[1:] @ shares.reshape(-1, len(known)) + known)


def _fit(shares: Floats, squares: Floats, known: Floats) -> Floats:
    """The constant, then each part's variance: iteratively reweighted non-negative least squares."""
    design, variance = np.vstack([np.ones(len(squares)), *shares]), np.ones(len(squares))
    least = max(LEAST_CONSTANT - known.mean(), LEAST_CONSTANT / 4)
    for _ in range(REWEIGHTINGS):
        weights = nnls(
            (design / variance).T, (np.minimum(squares, 16 * variance) - known - least) / variance
        )[0]
        weights[0] += least
        variance = _variance(shares, weights, known)
    return np.asarray(weights)


def _likelihood(shares: Floats, squares: Floats, known: Floats) -> Floats:
    """Each stretch's mean, with the parts fitted to the others."""
    stretches, found = np.arange(len(squares)) * STRETCHES // len(squares), []
    shares = shares.reshape(-1, len(squares))
    for stretch in range(STRETCHES):
        out = stretches == stretch
        variance = _variance(shares[:, out], _fit(shares[:, ~out], squares[~out], known[~out]), known[out])
        found.append(
            -np.mean(np.log(variance) + (TAIL + 1) * np.log1p(squares[out] / variance / (TAIL - 2))) / 2
        )
    return np.array(found)
