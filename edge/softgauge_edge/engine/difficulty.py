"""Where the model errs more: at some operating points, and while its inputs move."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.terms import Sums


class Difficulties:
    def __init__(self, channels: Channels) -> None:
        found = [(at, each) for at, spec in enumerate(channels.specs) for each in spec.budget.difficulties]
        self._sums = Sums([(each, channels.places[owner]) for owner, each in found])
        self._lowest = np.array([-1.0 if each.two_sided else 0.0 for _, each in found])
        self._variances = np.array([each.variance for _, each in found])
        self._owners, self._starts = np.unique(indices([owner for owner, _ in found]), return_index=True)
        self._sensors = len(channels.specs)

    def __call__(self, regressors: Floats) -> Floats:
        """Ticks x sensors: the variance that they add to the model's error."""
        variance = np.zeros((len(regressors), self._sensors))
        if len(self._owners):
            shares = np.minimum(np.maximum(self._sums(regressors), self._lowest), 1)
            parts = np.fmax(shares * shares * self._variances, 0)
            variance[:, self._owners] = np.add.reduceat(parts, self._starts, axis=1)
        return variance
