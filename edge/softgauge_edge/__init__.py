"""The gateway runtime: sensor files, the engine, its sources and its outputs."""

import os

# ONNX Runtime reads this once, on import. Every softgauge package imports this one before it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
