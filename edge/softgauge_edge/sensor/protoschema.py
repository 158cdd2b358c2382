"""Protobuf message classes from a table, so that no generated code ties us to one protobuf release."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(package: str, schema: Mapping[str, Mapping[str, tuple[int, str]]]) -> dict[str, Any]:
    """`schema` is {message: {field: (number, type)}}, in proto2. A type ending in `[]` is repeated.

    >>> Point = message_classes("example", {"Point": {"x": (1, "int32[]")}})["Point"]
    >>> Point.FromString(Point(x=[3, 4]).SerializeToString()).x
    [3, 4]
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == written else _Field.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in schema:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file])
    return {name: classes[f"{package}.{name}"] for name in schema}
