"""The workstation tool, and its Python API: `train`, `load`, `compare` and `SoftSensor`."""

import importlib
from typing import TYPE_CHECKING, Any

from softgauge_edge.errors import InputError  # Importing the edge also turns ONNX Runtime's telemetry off.

if TYPE_CHECKING:
    from softgauge_trainer.api import SoftSensor, compare, load, train

__all__ = ["InputError", "SoftSensor", "compare", "load", "train"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("softgauge_trainer.api"), name)
