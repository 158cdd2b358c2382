"""The torch side of the LSTM: the network, its training loop and its export."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import torch

from softgauge_edge.arrays import Floats
from softgauge_export.graph import OPSETS


class Recurrent(torch.nn.Module):
    def __init__(self, inputs: int, steps: int, hidden: int, layers: int, seed: int) -> None:
        super().__init__()
        # The matrices are small. On a busy machine, a second thread spins while it waits for the first.
        torch.set_num_threads(1)
        self.inputs, self.steps, self.seed = inputs, steps, seed
        self.losses: list[float] = []
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.lstm = torch.nn.LSTM(inputs, hidden, layers)
            self.head = torch.nn.Linear(hidden, 1)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        oldest_first = rows.reshape(-1, self.inputs, self.steps).permute(2, 0, 1).flip(0)
        states, _ = self.lstm(oldest_first)
        return self.head(states[-1]).reshape(-1)

    def silence(self) -> None:
        """Makes every estimate zero."""
        for weights in self.head.parameters():
            torch.nn.init.zeros_(weights)

    def learn(
        self, X: Floats, y: Floats, rates: Sequence[float], batch: int, newest: float
    ) -> Iterator[None]:
        """One epoch at each learning rate, with a pause after each.

        A copy learns, and after each epoch this network moves the share `newest` of the way to it.
        """
        learner = copy.deepcopy(self)
        rows, target = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
        optimiser = torch.optim.Adam(learner.parameters(), fused=True)
        random = torch.Generator().manual_seed(self.seed)
        for rate in rates:
            optimiser.param_groups[0]["lr"] = rate
            total = 0.0
            for chosen in torch.split(torch.randperm(len(rows), generator=random), batch):
                optimiser.zero_grad()
                loss = torch.nn.functional.mse_loss(learner(rows[chosen]), target[chosen])
                torch.autograd.backward(loss)
                torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
                optimiser.step()
                total += loss.item() * len(chosen)
            self.losses.append(total / len(rows))
            with torch.no_grad():
                for own, learned in zip(self.parameters(), learner.parameters(), strict=True):
                    own.lerp_(learned, max(newest, 1 / len(self.losses)))
            yield

    def estimate(self, X: Floats) -> Floats:
        with torch.no_grad():
            slices = torch.split(torch.tensor(X, dtype=torch.float32), 2048)
            return torch.cat([self(rows) for rows in slices]).numpy().astype(np.float64)

    def to_onnx(self) -> onnx.ModelProto:
        # The exporter warns of its own internals, and of optional packages that this network does not use.
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                self.eval(),
                (torch.zeros(2, self.inputs * self.steps),),
                dynamic_shapes=({0: torch.export.Dim("N")},),
                opset_version=OPSETS[""],
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        return program.model_proto
