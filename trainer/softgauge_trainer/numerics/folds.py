"""Validation that only ever looks forward in time."""

from itertools import pairwise

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError

FEWEST_ROWS = 5

Fold = tuple[Ints, Ints]


def forward_folds(n: int, folds: int = 3, gap: int = 0) -> list[Fold]:
    """Cuts `n` rows into `folds + 1` stretches, and validates each but the first on a fit to those before.

    The last `gap` rows before a validation stretch are left out of training, since they share lags and slow
    errors with it. The gap never takes more than half the training rows, and very few rows get fewer folds.

    >>> [(train.tolist(), validation.tolist()) for train, validation in forward_folds(12, folds=2, gap=1)]
    [([0, 1, 2], [4, 5, 6, 7]), ([0, 1, 2, 3, 4, 5, 6], [8, 9, 10, 11])]
    """
    if n < FEWEST_ROWS:
        raise InputError(f"{n} rows are too few to fit a model to. Give at least {FEWEST_ROWS}.")
    stretches = max(min(folds + 1, n // 4), 2)
    edges = [-(-n * index // stretches) for index in range(1, stretches + 1)]
    return [
        (np.arange(start - min(gap, start // 2)), np.arange(start, end)) for start, end in pairwise(edges)
    ]
