"""A stacked LSTM over a window of recent ticks. torch is imported only when one is fitted."""

import importlib.util
from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.base import clone

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_export import Graph, Value
from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.regressor import Regressor

BATCH_ROWS = 128
NEWEST_SHARE = 0.3
"""Of an epoch's weights, in their moving average."""


class LSTM(Regressor):
    """Trained by Adam, whose learning rate falls to a tenth after `drop_after` epochs.

    With `skip`, a linear path goes around the network: `linear` is fitted first, and the network starts from
    zero and learns what it left. With `averaging`, the weights are a moving average over the epochs.

    `X` holds `steps` taps of each input: column `input × steps + lag`, newest first. The network starts each
    row from a zero state, so its graph is stateless. `losses_` has each epoch's mean squared error.
    """

    def __init__(
        self,
        steps: int = 1,
        hidden: int = 32,
        layers: int = 1,
        epochs: int = 40,
        learning_rate: float = 0.005,
        drop_after: int = 125,
        seed: int = 0,
        skip: bool = True,
        averaging: bool = True,
        linear: ARDRidge | None = None,
    ) -> None:
        self.steps = steps
        self.hidden = hidden
        self.layers = layers
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.drop_after = drop_after
        self.seed = seed
        self.skip = skip
        self.averaging = averaging
        self.linear = linear

    def train(self, X: Floats, y: Floats) -> Iterator[Self]:
        """Yields the model after each epoch."""
        if not all(importlib.util.find_spec(name) for name in ("torch", "onnxscript")):
            raise InputError("The LSTM needs torch. Install it with: pip install 'softgauge[lstm]'")
        from softgauge_trainer.models.lstm_network import Recurrent

        if X.shape[1] % self.steps:
            raise ValueError(f"{X.shape[1]} columns are not {self.steps} taps of each input")
        self.network_ = Recurrent(X.shape[1] // self.steps, self.steps, self.hidden, self.layers, self.seed)
        self.linear_, self.losses_ = None, self.network_.losses
        if self.skip:
            self.linear_ = clone(self.linear or ARDRidge()).fit(X, y)
            y = y - self.linear_.predict(X)
            self.network_.silence()
        rates = [self.learning_rate * (1 if at < self.drop_after else 0.1) for at in range(self.epochs)]
        for _ in self.network_.learn(X, y, rates, BATCH_ROWS, NEWEST_SHARE if self.averaging else 1.0):
            yield self

    def _fit(self, X: Floats, y: Floats) -> None:
        list(self.train(X, y))

    def _predict(self, X: Floats) -> Floats:
        return self.network_.estimate(X) + (self.linear_.predict(X) if self.linear_ else 0.0)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        # The network was fitted in float32, and ONNX Runtime's LSTM has no other type.
        rows = graph.cast(graph.exact(x), np.float32)
        value = Value(graph.embed(self.network_.to_onnx(), rows), np.float32)
        if self.linear_ is None:
            return value
        return Value(graph.op("Add", graph.exact(value), graph.exact(self.linear_.to_graph(graph, x))))
