"""Every variable that a server offers, found level by level in large requests."""

from functools import partial

from asyncua import ua

from softgauge_edge.commissioning.matching import Variable
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua.calls import LARGEST_CALL, Client, fitting, in_chunks
from softgauge_edge.sources.opcua.nodes import node_text, read, resolve

MAX_NODES = 500_000
LONGEST_PAGE = 2000
"""Children of one node in one answer."""

_BROWSE_LIMIT = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse
_HOUSEKEEPING = {ua.NodeId(ua.ObjectIds.Server), ua.NodeId(ua.ObjectIds.Aliases)}
_DESCRIBING = {ua.NodeId(ua.ObjectIds.HasProperty), ua.NodeId(ua.ObjectIds.HasHistoricalConfiguration)}


class NoSuchFolder(InputError):
    pass


async def find_variables(client: Client, under: str, source: str) -> list[Variable]:
    """The variables below a node, leaving out the server's own diagnostics and variables' properties."""
    [top] = await resolve(client, [under])
    [name] = await read(client, [top], ua.AttributeIds.BrowseName)
    if top is None or not name.StatusCode.is_good():
        raise NoSuchFolder(f"The server has no node {under}. Give --under a folder's node, or leave it out.")
    paths: dict[ua.NodeId, tuple[str, ...]] = {top: ()}
    found: dict[ua.NodeId, None] = {}
    # Variables are asked about apart, since they have few children and many fit in a call.
    waiting: dict[bool, list[ua.NodeId]] = {False: [top], True: []}
    while waiting[False] or waiting[True]:
        variables = not waiting[False]
        parents, waiting[variables] = waiting[variables][:LARGEST_CALL], waiting[variables][LARGEST_CALL:]
        children = await in_chunks(client, _BROWSE_LIMIT, partial(_fitting_links, client), parents, variables)
        for parent, links in zip(parents, children, strict=True):
            for link in links:
                node = ua.NodeId(link.NodeId.Identifier, link.NodeId.NamespaceIndex)
                elsewhere = getattr(link.NodeId, "ServerIndex", 0)
                describes_parent = variables and link.ReferenceTypeId in _DESCRIBING
                if node in paths or node in _HOUSEKEEPING or elsewhere or describes_parent:
                    continue
                paths[node] = (*paths[parent], link.DisplayName.Text or link.BrowseName.Name or "")
                if is_variable := link.NodeClass == ua.NodeClass.Variable:
                    found[node] = None
                waiting[is_variable].append(node)
        _check_size(len(paths))

    namespaces = await client.get_namespace_array()
    descriptions = await read(client, list(found), ua.AttributeIds.Description)
    return [
        Variable(
            node_text(node, namespaces),
            paths[node],
            node.Identifier if isinstance(node.Identifier, str) else "",
            getattr(description.Value and description.Value.Value, "Text", None) or "",
            source,
        )
        for node, description in zip(found, descriptions, strict=True)
    ]


async def _fitting_links(client: Client, parents: list[ua.NodeId]) -> list[list[ua.ReferenceDescription]]:
    """Too large an answer is asked for again with fewer parents, and at last in shorter pages."""
    if len(parents) > 1:
        return await _links(client, parents, client.size("children", LONGEST_PAGE))
    return await fitting(client, "children", LONGEST_PAGE, partial(_links, client, parents))


async def _links(client: Client, parents: list[ua.NodeId], page: int) -> list[list[ua.ReferenceDescription]]:
    wanted = [
        ua.BrowseDescription(
            NodeId=parent,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=ua.NodeId(ua.ObjectIds.HierarchicalReferences),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for parent in parents
    ]
    results = await client.uaclient.browse(
        ua.BrowseParameters(RequestedMaxReferencesPerNode=page, NodesToBrowse=wanted)
    )
    links = [await _all_pages(client, result) for result in results]
    # A server pages only a few long folders at once. The others are asked again, now that it has room.
    for at, result in enumerate(results[: len(parents)]):
        if result.StatusCode.value == ua.StatusCodes.BadNoContinuationPoints:
            if len(parents) == 1:
                result.StatusCode.check()
            [links[at]] = await _fitting_links(client, [parents[at]])
    return links


async def _all_pages(client: Client, page: ua.BrowseResult) -> list[ua.ReferenceDescription]:
    links = list(page.References or ())
    while page.ContinuationPoint:
        following = ua.BrowseNextParameters(
            ReleaseContinuationPoints=False, ContinuationPoints=[page.ContinuationPoint]
        )
        [page] = await client.uaclient.browse_next(following)
        page.StatusCode.check()
        links += page.References or ()
        _check_size(len(links))
    return links


def _check_size(nodes: int) -> None:
    # Stopping short instead would make a name look unique when its twin has not been seen.
    if nodes > MAX_NODES:
        raise InputError(
            f"The server has more than {MAX_NODES:,} nodes. Name one of its folders with --under."
        )
