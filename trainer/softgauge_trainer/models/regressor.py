"""What every estimator shares: scikit-learn's checks of its arguments, and float64 throughout."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value


class Regressor(RegressorMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learns from `X` [N, F] and `y` [N], all finite, with rows in time order."""
        rows, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        self._fit(rows, target.astype(np.float64, copy=False))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Estimates [N] for `X` [N, F]."""
        check_is_fitted(self)
        return self._predict(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_unchecked(self, X: Floats) -> Floats:
        """As `predict`, for a float64 matrix of the right width. The checks cost more than a small model."""
        return self._predict(X)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        raise NotImplementedError

    def _fit(self, X: Floats, y: Floats) -> None:
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        raise NotImplementedError


def evenly(count: int, most: int) -> Ints:
    """Up to `most` of `count` row numbers, spread over the whole history."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
