"""From a fitted model to a verified sensor file."""

import softgauge_edge  # noqa: F401  (turns ONNX Runtime's telemetry off)
from softgauge_export.graph import Exportable, Graph, Value, build_graph
from softgauge_export.sensor import export_sensor, redescribe

__all__ = ["Exportable", "Graph", "Value", "build_graph", "export_sensor", "redescribe"]
