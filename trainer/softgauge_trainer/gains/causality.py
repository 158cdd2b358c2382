"""Which tags lead which: Granger's test, in one vector autoregression of all the tags and the target."""

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.numerics.scaling import standardised

WINDOWS = ((1, 1), (2, 2), (3, 4), (5, 8), (9, 16), (17, 40))
"""The past, as means from so many rows ago to so many."""
EVIDENT = 40
"""Of a χ² with as many degrees of freedom as there are windows."""
LEADING, SLIGHT = 1.5, 0.1
TWIN = 0.8
"""The squared partial correlation of two tags' fresh moves, past which one is a view of the other."""
IN_STEP = 0.25
"""Likewise for their plain correlation. It finds several views, which hide each other in the partial one."""


class Causality:
    """Of the columns of `table` [ticks, tags], the last of which is the target. Too few rows show nothing."""

    def __init__(self, table: Floats, timed: bool) -> None:
        table, count = standardised(table), table.shape[1]
        rows, width = np.arange(WINDOWS[-1][1], len(table)), len(WINDOWS)
        self._told = np.zeros((count, count))
        """Wald statistics: how much each column's past tells of each column's next value."""
        self._rows, self._correlations = len(table), table.T @ table / len(table)
        if not timed or len(rows) < 5 * width * count:
            return
        sums = np.insert(table.cumsum(axis=0), 0, 0, axis=0)
        past = [(sums[rows - near + 1] - sums[rows - far]) / (far - near + 1) for near, far in WINDOWS]
        X, Y = np.dstack(past).reshape(len(rows), -1), table[rows]
        inverse = np.linalg.inv(X.T @ X + 1e-7 * len(X) * np.eye(X.shape[1]))
        weights = inverse @ (X.T @ Y)
        innovations = Y - X @ weights
        noise = np.mean(innovations**2, axis=0) + 1e-12
        for column in range(count):
            own = slice(column * width, (column + 1) * width)
            self._told[column] = (weights[own] * np.linalg.solve(inverse[own, own], weights[own])).sum(axis=0)
        self._told /= noise
        self._correlations = innovations.T @ innovations / np.sqrt(np.outer(noise, noise)) / len(rows)

    def results(self, column: int, share: float) -> Ints:
        """The tags that follow this one, as ammonia slip does ammonia, or that follow the target.

        They must do so by at least a `share` of how plainly the target follows it. A disturbance that a
        controller feeds forward goes the other way, even if its analyser is slow.
        """
        told, least = self._told, max(EVIDENT, share * self._told[column, -1])
        own, targets = (self._following(source, least) for source in (column, -1))
        fed_forward = told[:, column] > np.maximum(told[column], EVIDENT)
        found = own | ((targets | self._twins(column)) & ~fed_forward)
        return np.setdiff1d(np.flatnonzero(found[:-1]), column)

    def follows(self, column: int, other: int) -> bool:
        """Whether the `other` tag follows this one itself. A result that does not may be a cause after all:
        one that is read late, and fed forward within a row."""
        return bool((self._following(column, EVIDENT) | self._twins(column))[other])

    def trails(self, column: int, other: int) -> bool:
        """Whether the `other` tag neither is a view of this one nor drives it, as a valve's position does."""
        drives = self._told[other, column] > max(EVIDENT, SLIGHT * self._told[column, column])
        return not drives and self._correlations[column, other] ** 2 < IN_STEP

    def _twins(self, column: int) -> Bools:
        precision = np.linalg.inv(self._correlations + 1e-6 * np.eye(len(self._told)))
        alike = precision[column] ** 2 > TWIN * precision[column, column] * precision.diagonal()
        return np.asarray(alike & self._told.any())

    def _following(self, source: int, least: float) -> Bools:
        return self._told[source] > np.maximum(least, LEADING * self._told[:, source])

    def led(self, column: int) -> bool:
        """Whether the tag answers anything, as a controller's output does with feedback or feed-forward."""
        return bool(np.delete(self._told[:, column], column).max() > EVIDENT)

    def fed_back(self, column: int) -> bool:
        """Whether the tag answers the target, as a controller's output does."""
        return bool(self._told[-1, column] > max(EVIDENT, SLIGHT * self._told[column, -1]))

    def freedom(self, column: int, sign: float) -> float:
        """The share of the tag's fresh moves that are no answer to the target. `sign` is its effect's."""
        answering = min(sign * self._correlations[column, -1], 0.0) if self._told.any() else 0.0
        return float((1 - answering**2) / (1 + self._told[-1, column] / self._rows))

    def relevance(self, column: int) -> Floats:
        """How much each tag tells of this one and of the target, ahead of them or at once."""
        return (self._told + self._rows * self._correlations**2)[:-1, [column, -1]].sum(axis=1)
