"""From a fitted model to a verified sensor file."""

import softgauge_edge  # noqa: F401  (turns ONNX Runtime's telemetry off)
