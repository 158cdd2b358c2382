"""The fields of onnx.proto that the gateway reads. The parser keeps the others as they are."""

from softgauge_edge.sensor.protoschema import message_classes

FLOAT, INT64, DOUBLE = 1, 7, 11

ModelProto = message_classes(
    "softgauge.onnx",
    {
        "Model": {"graph": (7, "Graph"), "metadata": (14, "Entry[]"), "functions": (25, "Opaque[]")},
        "Entry": {"key": (1, "string"), "value": (2, "string")},
        "Graph": {
            "nodes": (1, "Node[]"),
            "initializers": (5, "Tensor[]"),
            "inputs": (11, "Value[]"),
            "outputs": (12, "Value[]"),
            "annotations": (13, "Opaque[]"),
            "sparse": (15, "Opaque[]"),
        },
        "Value": {"name": (1, "string"), "type": (2, "Type")},
        "Type": {"tensor": (1, "TensorType")},
        "TensorType": {"element": (1, "int32"), "shape": (2, "Shape")},
        "Shape": {"dims": (1, "Opaque[]")},
        "Node": {
            "inputs": (1, "string[]"),
            "outputs": (2, "string[]"),
            "operator": (4, "string"),
            "attributes": (5, "Attribute[]"),
            "domain": (7, "string"),
        },
        "Attribute": {
            "tensor": (5, "Tensor"),
            "graph": (6, "Graph"),
            "tensors": (10, "Tensor[]"),
            "graphs": (11, "Graph[]"),
            "sparse_tensor": (22, "Opaque[]"),
            "sparse_tensors": (23, "Opaque[]"),
        },
        "Tensor": {
            "dims": (1, "int64[]"),
            "data_type": (2, "int32"),
            "integers": (7, "int64[]"),
            "name": (8, "string"),
            "raw": (9, "bytes"),
            "external": (13, "Opaque[]"),
            "location": (14, "int32"),
        },
        "Opaque": {},
    },
)["Model"]
