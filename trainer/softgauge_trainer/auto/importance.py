"""Permutation importance, with an input's lags and filters permuted together."""

from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.rows import Rows


def input_swings(model: Any, rows: Rows, count: int) -> Floats:
    """How far the estimate moves, over `count` rows, when an input's recent history is another row's."""
    points, groups = rows.X[evenly(len(rows), count)], rows.groups
    others, own = np.random.default_rng(0).permutation(points), model.predict(points)
    swapped = (np.where(groups == group, others, points) for group in range(len(rows.inputs)))
    return np.array([np.std(model.predict(X) - own) for X in swapped])
