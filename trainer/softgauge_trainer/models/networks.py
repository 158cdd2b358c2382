"""The papers' baseline networks, each with one hidden layer of tanh units."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models.kernel import usual_width
from softgauge_trainer.models.regressor import Regressor
from softgauge_trainer.models.ridge import Ridge


class Network(Regressor):
    """A model whose fit leaves `weights_` [F, H] and `biases_` [H], then `coef_` [H] and `intercept_`."""

    weights_: Floats
    biases_: Floats
    coef_: Floats
    intercept_: float

    def activations(self, X: Floats) -> Floats:
        """The hidden layer [N, H]."""
        return np.tanh(X @ self.weights_ + self.biases_)

    def _predict(self, X: Floats) -> Floats:
        return self.activations(X) @ self.coef_ + self.intercept_

    def to_graph(self, graph: Graph, x: Value) -> Value:
        # The layer is so small that casts to float32 would cost more than they save.
        hidden = graph.op("Tanh", graph.exact(x.times(self.weights_).scaled(1.0, self.biases_)))
        return Value(hidden, matrix=self.coef_, offset=self.intercept_)


class ELM(Network):
    """The extreme learning machine: a random hidden layer, then least squares with the penalty `1/C`."""

    def __init__(self, hidden: int = 100, C: float = 100.0, seed: int = 0) -> None:
        self.hidden = hidden
        self.C = C
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        random = np.random.default_rng(self.seed)
        # Sized so that the units neither saturate nor stay linear over these rows.
        self.weights_ = random.normal(size=(X.shape[1], self.hidden)) / usual_width(X)
        self.biases_ = random.uniform(-1, 1, self.hidden) - X.mean(axis=0) @ self.weights_
        output = Ridge(1 / self.C).fit(self.activations(X), y)
        self.coef_, self.intercept_ = output.coef_, output.intercept_


class BackPropagation(Network):
    """All weights are learned from back-propagated gradients, by `epochs` steps of L-BFGS over all rows.

    `alpha` is the weight decay.
    """

    def __init__(self, hidden: int = 23, alpha: float = 0.01, epochs: int = 300, seed: int = 0) -> None:
        self.hidden = hidden
        self.alpha = alpha
        self.epochs = epochs
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        network = MLPRegressor(
            hidden_layer_sizes=(self.hidden,),
            activation="tanh",
            solver="lbfgs",
            alpha=self.alpha,
            max_iter=self.epochs,
            tol=1e-6,
            random_state=self.seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(X, y)
        self.weights_, self.biases_ = network.coefs_[0], network.intercepts_[0]
        self.coef_, self.intercept_ = network.coefs_[1][:, 0], float(network.intercepts_[1][0])
