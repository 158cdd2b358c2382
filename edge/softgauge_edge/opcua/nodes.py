"""Finding and reading nodes, within the server's limits."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from urllib.parse import unquote

from asyncua import Client, ua
from asyncua.ua.uaerrors import BadTooManyOperations

from softgauge_edge.opcua.settings import parse_node

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGEST_CALL = 500
"""Also where the server states no limit, so that no one answer holds up a tick."""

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


async def call_limit(client: Client, limit: int) -> int:
    """How many operations to put in a call, given the id of one of the server's OperationLimits."""
    [stated] = await client.uaclient.read_attributes([ua.NodeId(limit)], ua.AttributeIds.Value)
    value = stated.Value.Value if stated.Value else None
    return min(value, LARGEST_CALL) if isinstance(value, int) and value > 0 else LARGEST_CALL


async def in_chunks(
    call: Callable[[list[Item]], Awaitable[list[Result]]], items: Sequence[Item], size: int
) -> list[Result]:
    """A result for each item. The size is halved for a server whose real limit is below its stated one."""
    results: list[Result] = []
    while chunk := list(items[len(results) : len(results) + size]):
        try:
            answers = await call(chunk)
        except BadTooManyOperations:
            if len(chunk) == 1:
                raise
            size = len(chunk) // 2
            continue
        if len(answers or ()) != len(chunk):
            raise ua.UaError("it gave the wrong number of results")
        results += answers
    return results


async def read(
    client: Client,
    nodes: Sequence[ua.NodeId | None],
    attribute: ua.AttributeIds = ua.AttributeIds.Value,
    *,
    limit: int | None = None,
    max_age: float = 0.0,
) -> list[ua.DataValue]:
    """An attribute of each node; BadNodeIdUnknown for None. A value may be `max_age` seconds old."""

    async def call(chunk: list[ua.NodeId]) -> list[ua.DataValue]:
        wanted = [ua.ReadValueId(NodeId=node, AttributeId=attribute) for node in chunk]
        return await client.uaclient.read(ua.ReadParameters(MaxAge=1000 * max_age, NodesToRead=wanted))

    known = [node for node in nodes if node is not None]
    values = iter(await in_chunks(call, known, limit or await call_limit(client, READ_LIMIT)))
    unknown = ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadNodeIdUnknown))
    return [unknown if node is None else next(values) for node in nodes]
