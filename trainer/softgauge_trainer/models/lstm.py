"""A stacked LSTM over a window of recent ticks. torch is imported only when one is fitted."""

import importlib.util
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor

if TYPE_CHECKING:
    from softgauge_trainer.models.lstm_network import Recurrent

BATCH_ROWS = 128


class LSTM(Regressor):
    """Trained by Adam, whose learning rate falls to a tenth after `drop_after` epochs.

    `X` holds `steps` taps of each input: column `input × steps + lag`, newest first. The network starts each
    row from a zero state, so its graph is stateless. `losses_` has each epoch's mean squared error.
    """

    def __init__(
        self,
        steps: int = 1,
        hidden: int = 21,
        layers: int = 3,
        epochs: int = 280,
        learning_rate: float = 0.005,
        drop_after: int = 125,
        seed: int = 0,
    ) -> None:
        self.steps = steps
        self.hidden = hidden
        self.layers = layers
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.drop_after = drop_after
        self.seed = seed

    def train(self, X: Floats, y: Floats) -> Iterator["Recurrent"]:
        """Yields the network after each epoch."""
        if not all(importlib.util.find_spec(name) for name in ("torch", "onnxscript")):
            raise InputError("The LSTM needs torch. Install it with: pip install 'softgauge[lstm]'")
        from softgauge_trainer.models.lstm_network import Recurrent

        if X.shape[1] % self.steps:
            raise ValueError(f"{X.shape[1]} columns are not {self.steps} taps of each input")
        network = Recurrent(X.shape[1] // self.steps, self.steps, self.hidden, self.layers, self.seed)
        rates = [self.learning_rate * (1 if at < self.drop_after else 0.1) for at in range(self.epochs)]
        for _ in network.learn(X, y, rates, BATCH_ROWS):
            yield network

    def _fit(self, X: Floats, y: Floats) -> None:
        *_, self.network_ = self.train(X, y)
        self.losses_ = self.network_.losses

    def _predict(self, X: Floats) -> Floats:
        return self.network_.estimate(X)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        # The network was fitted in float32, and ONNX Runtime's LSTM has no other type.
        rows = graph.cast(graph.exact(x), np.float32)
        return Value(graph.embed(self.network_.to_onnx(), rows), np.float32)
