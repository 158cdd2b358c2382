"""Tags as the engine's `Term`s see them, in a form that suits least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.terms import Regressors
from softgauge_edge.sensor.spec import Term
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.replaying.feed import BLOCK_TICKS

LEVEL, FAST_MOVE, SLOW_MOVE, SQUARE = range(4)


@dataclass(frozen=True)
class RegressorTable:
    names: list[str]
    columns: Floats
    """Rows x tags x 4: the standardised value, its gap to the fast and to the slow filter, and its square."""
    noise: Floats
    """Rows x tags: the standardised value's second difference."""
    means: Floats
    scales: Floats

    @staticmethod
    def of(names: Sequence[str], values: Floats, age: Ints, recent: float, ticks: Ints) -> "RegressorTable":
        """`values` and `age` are for every tick, and the rows for `ticks`, which ascend."""
        known = np.ma.masked_invalid(values[ticks])
        means, scales = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        scales[scales == 0] = 1
        regress = Regressors(Memory(), np.zeros(len(names), dtype=np.int64), np.full(len(names), recent))
        columns = np.empty((len(ticks), len(names), 4))
        for start in range(0, ticks[-1] + 1, BLOCK_TICKS):
            rows, wanted = (
                slice(start, start + BLOCK_TICKS),
                slice(*ticks.searchsorted([start, start + BLOCK_TICKS])),
            )
            columns[wanted] = regress((values[rows] - means) / scales, age[rows])[ticks[wanted] - start]
        for move in (FAST_MOVE, SLOW_MOVE):
            columns[..., move] = columns[..., LEVEL] - columns[..., move]
        now, last, before = (values[np.maximum(ticks - lag, 0)] for lag in range(3))
        return RegressorTable(list(names), columns, (now - 2 * last + before) / scales, means, scales)

    def __getitem__(self, rows: Bools | Ints) -> "RegressorTable":
        return replace(self, columns=self.columns[rows], noise=self.noise[rows])

    def thinned(self, count: int) -> "RegressorTable":
        return self[evenly(len(self.columns), count)]

    def term(self, tag: int, weights: Floats) -> tuple[Term, float]:
        """The term in plant units, and the constant, that add up to these weights on the tag's columns."""
        level, fast, slow, square = weights.tolist()
        mean, scale = float(self.means[tag]), float(self.scales[tag])
        plain = ((level + fast + slow - 2 * square * mean / scale) / scale, -fast / scale, -slow / scale)
        term = Term(input=self.names[tag], weights=(*plain, square / scale**2))
        return term, square * (mean / scale) ** 2 - level * mean / scale
