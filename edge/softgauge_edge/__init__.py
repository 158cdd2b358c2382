"""The gateway runtime: sensor files, the engine, and the OPC UA and MQTT adapters."""

import os

# ONNX Runtime reads this once, on import. Every softgauge package imports this one before it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
