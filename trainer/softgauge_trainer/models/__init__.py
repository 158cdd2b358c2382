"""scikit-learn regressors that also write themselves as ONNX graphs. Each takes a matrix as it comes.

To add a model, subclass `Regressor` with `_fit`, `_predict` and `to_graph`. Describe it in
`settings/kinds.py`, and give it a tuner in `tuning/methods.py`. The contract suite finds it by itself.
"""

from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.composites import Affine, Blend, Bounded, Columns
from softgauge_trainer.models.jit import JustInTimeSVR
from softgauge_trainer.models.kelm import KELM, LSSVM
from softgauge_trainer.models.lstm import LSTM
from softgauge_trainer.models.metric_kernel import MetricKernel
from softgauge_trainer.models.networks import ELM, BackPropagation
from softgauge_trainer.models.pls import PLS
from softgauge_trainer.models.ridge import Ridge
from softgauge_trainer.models.scaled import Scaled
from softgauge_trainer.models.svr import SVR
from softgauge_trainer.models.trees import BoostedTrees

__all__ = [
    "ELM",
    "KELM",
    "LSSVM",
    "LSTM",
    "PLS",
    "SVR",
    "ARDRidge",
    "Affine",
    "BackPropagation",
    "Blend",
    "BoostedTrees",
    "Bounded",
    "Columns",
    "JustInTimeSVR",
    "MetricKernel",
    "Ridge",
    "Scaled",
]
