"""What a node shows at this moment: its value, type, status and engineering unit."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from asyncua import ua

from softgauge_edge.sources.opcua.calls import Client, in_chunks
from softgauge_edge.sources.opcua.nodes import read, resolve
from softgauge_edge.sources.opcua.values import reading, status_name, status_of

_PATH_LIMIT = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerTranslateBrowsePathsToNodeIds

NO_SUCH_NODE = ("BadNodeIdUnknown", "BadNodeIdInvalid", "BadAttributeIdInvalid")
NO_ACCESS = ("BadUserAccessDenied", "BadNotReadable")
MISSING = NO_SUCH_NODE + NO_ACCESS


class Observation(NamedTuple):
    answer: ua.DataValue
    content: Any
    type: str
    status: str
    unit: str
    value: float
    """NaN where the gateway would not use it."""
    doubtful: bool

    def __str__(self) -> str:
        shown = str(self.content)[:40] if math.isnan(self.value) else f"{self.value:.6g} {self.unit}".rstrip()
        parts = [] if self.content is None else [self.type, shown]
        return ", ".join(parts + ([] if self.status == "Good" else [self.status])) or "no value"


async def observe(client: Client, texts: Iterable[str]) -> dict[str, Observation]:
    names = list(dict.fromkeys(texts))
    nodes = await resolve(client, names)
    units = await read(client, await _unit_nodes(client, nodes))
    values = await read(client, nodes)
    return {name: _observation(*pair) for name, *pair in zip(names, values, units, strict=True)}


def _observation(value: ua.DataValue, unit: ua.DataValue) -> Observation:
    variant, information = value.Value or ua.Variant(), unit.Value and unit.Value.Value
    kind = variant.VariantType.name + (" array" if isinstance(variant.Value, list) else "")
    # The standard's EUInformation, or the plain text that some servers give in its place.
    label = information.DisplayName.Text if isinstance(information, ua.EUInformation) else information
    label, status = label if isinstance(label, str) else "", status_name(status_of(value))
    return Observation(value, variant.Value, kind, status, label, *reading(value))


async def _unit_nodes(client: Client, nodes: list[ua.NodeId | None]) -> list[ua.NodeId | None]:
    step = ua.RelativePathElement(
        ReferenceTypeId=ua.NodeId(ua.ObjectIds.HasProperty),
        IsInverse=False,
        TargetName=ua.QualifiedName("EngineeringUnits"),
    )
    paths = [ua.BrowsePath(node or ua.NodeId(), ua.RelativePath([step])) for node in nodes]
    translate = client.uaclient.translate_browsepaths_to_nodeids
    try:
        results = await in_chunks(client, _PATH_LIMIT, translate, paths)
    except ua.uaerrors.BadServiceUnsupported:
        return [None] * len(nodes)
    targets = [result.Targets[0].TargetId if result.Targets else None for result in results]
    return [target and ua.NodeId(target.Identifier, target.NamespaceIndex) for target in targets]
