"""Choosing a model's parameters on time-ordered validation.

`fit_model` and `Fitted` load on first use, so that reading a recipe does not import scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from softgauge_trainer.numerics.folds import forward_folds
from softgauge_trainer.numerics.minimising import Minimum, minimise
from softgauge_trainer.settings.model import ModelSettings

if TYPE_CHECKING:
    from softgauge_trainer.tuning.fitting import Fitted, fit_model

__all__ = ["Fitted", "Minimum", "ModelSettings", "fit_model", "forward_folds", "minimise"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.fitting"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
