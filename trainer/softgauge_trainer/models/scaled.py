"""Standard and min-max scaling around a model, so that it takes and gives plant units."""

from typing import Literal

import numpy as np
from sklearn.base import clone

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor

Scaling = Literal["standard", "minmax"]


def spread(values: Floats, scaling: Scaling = "standard") -> Floats:
    """Each column's standard deviation or range. A column that varies only by rounding gets 1."""
    found = values.std(axis=0) if scaling == "standard" else np.ptp(values, axis=0)
    return np.where(found > 1e-11 * np.abs(values[0]), found, 1.0)


class Scaler:
    """Inputs go to zero mean and unit variance, or to [0, 1].

    The target is divided likewise but always centred on its mean: far from its data a kernel model gives
    zero, which should be the usual value and not the lowest.
    """

    def __init__(self, X: Floats, y: Floats, scaling: Scaling) -> None:
        self.origin = X.mean(axis=0) if scaling == "standard" else X.min(axis=0)
        self.spread = spread(X, scaling)
        self.target_mean = float(y.mean())
        self.target_spread = float(spread(y, scaling))

    def inputs(self, X: Floats) -> Floats:
        scaled = X - self.origin
        scaled /= self.spread
        return scaled

    def target(self, y: Floats) -> Floats:
        return (y - self.target_mean) / self.target_spread


class Scaled(Regressor):
    """Fits a copy of `model`, kept as `model_`, to scaled inputs and a scaled target."""

    def __init__(self, model: Regressor, scaling: Scaling = "standard") -> None:
        self.model = model
        self.scaling = scaling

    def _fit(self, X: Floats, y: Floats) -> None:
        if self.scaling not in ("standard", "minmax"):
            raise ValueError(f"scaling must be 'standard' or 'minmax', not {self.scaling!r}")
        self.scaler_ = Scaler(X, y, self.scaling)
        self.model_: Regressor = clone(self.model).fit(self.scaler_.inputs(X), self.scaler_.target(y))

    def _predict(self, X: Floats) -> Floats:
        scaler = self.scaler_
        return self.model_.predict(scaler.inputs(X)) * scaler.target_spread + scaler.target_mean

    def to_graph(self, graph: Graph, x: Value) -> Value:
        scaler = self.scaler_
        inputs = x.scaled(1 / scaler.spread, -scaler.origin / scaler.spread)
        return self.model_.to_graph(graph, inputs).scaled(scaler.target_spread, scaler.target_mean)
