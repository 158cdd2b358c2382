"""asyncua's address space, kept small. This and `sessions.py` reach past its documented calls.

Of the standard's 6,000 nodes it keeps the types and the Server object. The rest describe services that this
server does not offer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from asyncua import ua
from asyncua.server.address_space import AttributeValue
from asyncua.server.internal_server import InternalServer
from asyncua.server.standard_address_space.standard_address_space import fill_address_space

Read = Callable[[], ua.DataValue]

_INSTANCES = (ua.NodeClass.Object, ua.NodeClass.Variable, ua.NodeClass.Method)
_KEPT = (
    "Server_Server",
    "Server_Namespace",
    "Server_Service",
    "Server_Auditing",
    "Server_Vendor",
    "Modelling",
)
_OWN = (ua.AttributeIds.NodeId, ua.AttributeIds.Value)


def fill_standard_nodes(server: InternalServer) -> None:
    fill_address_space(_Sieve(server.node_mgt_service))


async def settle_unset_variables(server: InternalServer) -> None:
    """Leave no variable of the Server object null.

    Diagnostics are off, and the standard has them unreadable then. The rest are optional, and are removed.
    """
    unreadable = ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadNotReadable))
    optional = []
    for node in server.aspace.keys():  # noqa: SIM118
        name = ua.ObjectIdNames.get(node.Identifier, "")
        slot = server.aspace[node].attributes.get(ua.AttributeIds.Value)
        if name.startswith("Server_") and slot and slot.value.Value.Value is None:
            if name.startswith("Server_ServerDiagnostics"):
                slot.value = unreadable
            else:
                optional.append(ua.DeleteNodesItem(node, DeleteTargetReferences=True))
    await server.isession.delete_nodes(ua.DeleteNodesParameters(optional))


class _Sieve:
    """Stands in for the service that adds nodes."""

    def __init__(self, service: Any) -> None:
        self._service = service
        self._dropped: set[ua.NodeId] = set()

    def try_add_nodes(self, nodes: Iterable[ua.AddNodesItem], check: bool) -> Iterator[ua.AddNodesItem]:
        for node in nodes:
            name = ua.ObjectIdNames.get(node.RequestedNewNodeId.Identifier, "")
            wanted = (
                name == "Server" or name.startswith(_KEPT) or (name.endswith("Folder") and "_" not in name)
            )
            unwanted = node.NodeClass == ua.NodeClass.Method or (node.NodeClass in _INSTANCES and not wanted)
            if unwanted or node.ParentNodeId in self._dropped:
                self._dropped.add(node.RequestedNewNodeId)
            else:
                yield from self._service.try_add_nodes([node], check=check)

    def try_add_references(self, links: Iterable[ua.AddReferencesItem]) -> Iterator[ua.AddReferencesItem]:
        kept = [link for link in links if self._dropped.isdisjoint((link.SourceNodeId, link.TargetNodeId))]
        return self._service.try_add_references(kept)


class Space:
    """Adds read-only nodes to one namespace. A slot is where a variable's value is read and monitored."""

    def __init__(self, server: InternalServer, namespace: int) -> None:
        self._server, self._namespace = server, namespace
        self._shared: dict[str, dict[ua.AttributeIds, AttributeValue]] = {}
        self._links: dict[ua.NodeId, ua.ReferenceDescription] = {}

    def add_folder(self, identifier: str, name: str, parent: ua.NodeId | None = None) -> ua.NodeId:
        return self._add(
            parent or ua.NodeId(ua.ObjectIds.ObjectsFolder),
            ua.ObjectIds.Organizes,
            identifier,
            ua.QualifiedName(name, self._namespace),
            ua.ObjectIds.FolderType,
            ua.ObjectAttributes(DisplayName=ua.LocalizedText(name)),
        )

    def add_variable(
        self,
        parent: ua.NodeId,
        identifier: str,
        name: str,
        kind: ua.VariantType,
        description: str,
        read: Read,
    ) -> tuple[ua.NodeId, AttributeValue]:
        analog = kind == ua.VariantType.Double
        node = self._add(
            parent,
            ua.ObjectIds.HasComponent,
            identifier,
            ua.QualifiedName(name, self._namespace),
            ua.ObjectIds.AnalogUnitType if analog else ua.ObjectIds.BaseDataVariableType,
            _readable(name, kind.value, description),
        )
        return node, self._slot(node, name, read)

    def add_unit(self, variable: ua.NodeId, read: Read) -> AttributeValue:
        name = "EngineeringUnits"
        node = self._add(
            variable,
            ua.ObjectIds.HasProperty,
            f"{variable.Identifier}.{name}",
            ua.QualifiedName(name),
            ua.ObjectIds.PropertyType,
            _readable(name, ua.ObjectIds.EUInformation, "The unit."),
        )
        return self._slot(node, name, read)

    def list_only(self, folder: ua.NodeId, children: Sequence[ua.NodeId]) -> None:
        """Have a folder show just these of the nodes that were ever added to it."""
        data, organizes = self._server.aspace[folder], ua.NodeId(ua.ObjectIds.Organizes)
        others = []
        for link in data.references:
            if link.IsForward and link.ReferenceTypeId == organizes:
                self._links[link.NodeId] = link
            else:
                others.append(link)
        data.references = [*others, *(self._links[child] for child in children)]
        data._forget_reference_index()

    @staticmethod
    def is_monitored(slot: AttributeValue) -> bool:
        return bool(slot._datachange_callbacks)

    @staticmethod
    async def notify(slot: AttributeValue) -> None:
        """Offer the slot's value to its monitored items, which report it if it has changed."""
        if callbacks := slot._datachange_callbacks:
            value = slot.value_callback()
            for handle, callback in list(callbacks.items()):
                await callback(handle, value)

    def _add(
        self,
        parent: ua.NodeId,
        link: int,
        identifier: str,
        name: ua.QualifiedName,
        kind: int,
        attributes: Any,
    ) -> ua.NodeId:
        is_object = isinstance(attributes, ua.ObjectAttributes)
        item = ua.AddNodesItem(
            ParentNodeId=parent,
            ReferenceTypeId=ua.NodeId(link),
            RequestedNewNodeId=ua.StringNodeId(identifier, self._namespace),
            BrowseName=name,
            NodeClass=ua.NodeClass.Object if is_object else ua.NodeClass.Variable,
            NodeAttributes=attributes,
            TypeDefinition=ua.NodeId(kind),
        )
        [result] = self._server.node_mgt_service.add_nodes([item])
        result.StatusCode.check()
        return result.AddedNodeId

    def _slot(self, node: ua.NodeId, name: str, read: Read) -> AttributeValue:
        attributes = self._server.aspace[node].attributes
        # Variables of one name differ only in their id and value, so they share the other attributes.
        attributes |= self._shared.setdefault(name, {k: v for k, v in attributes.items() if k not in _OWN})
        self._server.set_attribute_value_callback(node, lambda *_: read())
        return attributes[ua.AttributeIds.Value]


def _readable(name: str, data_type: int, description: str) -> ua.VariableAttributes:
    return ua.VariableAttributes(
        DisplayName=ua.LocalizedText(name),
        Description=ua.LocalizedText(description),
        DataType=ua.NodeId(data_type),
        ValueRank=ua.ValueRank.Scalar,
        AccessLevel=ua.AccessLevel.CurrentRead.mask,
        UserAccessLevel=ua.AccessLevel.CurrentRead.mask,
    )
