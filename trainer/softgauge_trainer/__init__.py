"""The workstation tool and its Python API."""

import softgauge_edge  # noqa: F401  (turns ONNX Runtime's telemetry off)
