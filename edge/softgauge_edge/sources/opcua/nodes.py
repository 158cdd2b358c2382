"""Finding and reading nodes, within the server's limits."""

from collections.abc import Sequence
from urllib.parse import unquote

from asyncua import ua

from softgauge_edge.sources.opcua.calls import Client, in_chunks
from softgauge_edge.sources.opcua.settings import parse_node

READ_LIMIT = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead
MONITOR_LIMIT = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall


async def resolve(client: Client, texts: Sequence[str]) -> list[ua.NodeId | None]:
    """None where the server has no such namespace. The result holds for this session only."""
    indexes = {unquote(uri or ""): index for index, uri in enumerate(await client.get_namespace_array())}
    nodes: list[ua.NodeId | None] = []
    for text in texts:
        namespace, identifier = parse_node(text)
        index = indexes.get(namespace) if isinstance(namespace, str) else namespace
        nodes.append(None if index is None else ua.NodeId(identifier, index))
    return nodes


def node_text(node: ua.NodeId, namespaces: Sequence[str]) -> str:
    """The node as the configuration writes it, by URI, since indexes can change at a restart.

    >>> node_text(ua.NodeId("Boiler.Load", 1), ["http://opcfoundation.org/UA/", "urn:plant"])
    'nsu=urn:plant;s=Boiler.Load'
    """
    if not 0 < node.NamespaceIndex < len(namespaces):
        return node.to_string()
    uri = namespaces[node.NamespaceIndex].replace("%", "%25").replace(";", "%3B")
    return f"nsu={uri};{ua.NodeId(node.Identifier, 0, node.NodeIdType).to_string()}"


async def read(
    client: Client,
    nodes: Sequence[ua.NodeId | None],
    attribute: ua.AttributeIds = ua.AttributeIds.Value,
    *,
    max_age: float = 0.0,
) -> list[ua.DataValue]:
    """An attribute of each node; BadNodeIdUnknown for None. A value may be `max_age` seconds old."""

    async def call(chunk: list[ua.NodeId]) -> list[ua.DataValue]:
        wanted = [ua.ReadValueId(NodeId=node, AttributeId=attribute) for node in chunk]
        return await client.uaclient.read(ua.ReadParameters(MaxAge=1000 * max_age, NodesToRead=wanted))

    known = [node for node in nodes if node is not None]
    values = iter(await in_chunks(client, READ_LIMIT, call, known, attribute))
    unknown = ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadNodeIdUnknown))
    return [unknown if node is None else next(values) for node in nodes]
