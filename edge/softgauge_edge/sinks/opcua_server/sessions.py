"""What a client may do once it has a channel: read and monitor, within bounds. asyncua does the rest."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import ServiceError
from asyncua.server.browse_continuation import MAX_CONTINUATION_POINTS
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.ua.uaprotocol_auto import DataChangeFilter

from softgauge_edge.sinks.opcua_server.lifetime import announce_timeout
from softgauge_edge.sinks.opcua_server.space import fill_standard_nodes, settle_unset_variables
from softgauge_edge.sources.opcua.certificates import Identity

MOST_SESSIONS = 100
MOST_SUBSCRIPTIONS = 500
LONGEST_QUEUE = 100
MOST_ITEMS = 100_000
"""Monitored items of one session."""
FASTEST = 50.0
"""Milliseconds between publications."""
LARGEST_REQUEST = 2**22

_POLICIES = ("Aes256Sha256RsaPss", "Basic256Sha256", "Aes128Sha256RsaOaep")
_OFFERS = {
    "encrypt": [f"{policy}_SignAndEncrypt" for policy in _POLICIES],
    "sign": [f"{policy}_{mode}" for mode in ("SignAndEncrypt", "Sign") for policy in _POLICIES],
    "none": ["NoSecurity"],
}
_TYPE = ua.VariantType
_CAPABILITIES = {
    "ServerProfileArray": ua.Variant([], _TYPE.String),
    "LocaleIdArray": ua.Variant(["en"], _TYPE.String),
    "MinSupportedSampleRate": ua.Variant(0.0, _TYPE.Double),
    "MaxBrowseContinuationPoints": ua.Variant(MAX_CONTINUATION_POINTS, _TYPE.UInt16),
    "MaxQueryContinuationPoints": ua.Variant(0, _TYPE.UInt16),
    "MaxHistoryContinuationPoints": ua.Variant(0, _TYPE.UInt16),
    "SoftwareCertificates": ua.Variant([], _TYPE.ExtensionObject),
    "MaxSessions": ua.Variant(MOST_SESSIONS, _TYPE.UInt32),
    "MaxSubscriptions": ua.Variant(MOST_SUBSCRIPTIONS, _TYPE.UInt32),
    "MaxMonitoredItemsPerSubscription": ua.Variant(MOST_ITEMS, _TYPE.UInt32),
    "MaxMonitoredItemsQueueSize": ua.Variant(LONGEST_QUEUE, _TYPE.UInt32),
}
_FACTS = {
    "Server_Auditing": ua.Variant(False),
    "Server_ServerStatus_SecondsTillShutdown": ua.Variant(0, _TYPE.UInt32),
    "Server_ServerStatus_ShutdownReason": ua.Variant(ua.LocalizedText("")),
    "Server_ServerDiagnostics_EnabledFlag": ua.Variant(False),
    "Server_ServerRedundancy_RedundancySupport": ua.Variant(ua.RedundancySupport.None_, _TYPE.Int32),
    **{f"Server_ServerCapabilities_{name}": value for name, value in _CAPABILITIES.items()},
}
"""The variables of the Server object that asyncua leaves null (OPC 10000-5, 6.3)."""


class EmbeddedServer(Server):
    """asyncua's server, without its listener."""

    def __init__(self) -> None:
        super().__init__(_Core())
        self.name, self.product_uri = "softgauge", "urn:softgauge:gateway"
        self.application_type = ua.ApplicationType.Server
        self.limits = TransportLimits(65535, 65535, LARGEST_REQUEST // 8000, LARGEST_REQUEST)

    async def prepare(self, url: str, security: str, identity: Identity) -> None:
        await self.init()
        await self.set_application_uri(identity.uri)
        await self.set_build_info(
            self.product_uri, self.name, self.name, version("softgauge"), "", datetime.now(UTC)
        )
        self.set_endpoint(url)
        self.set_security_policy([ua.SecurityPolicyType[name] for name in _OFFERS[security]])
        self.set_identity_tokens([ua.AnonymousIdentityToken])
        self.iserver.certificate, self.iserver.private_key = identity.certificate, identity.key
        await self._setup_server_nodes()
        await self.iserver.start()
        await self.iserver.current_time_node.write_value(datetime.now(UTC))
        for name, value in _FACTS.items():
            await self.get_node(getattr(ua.ObjectIds, name)).write_value(value)
        await settle_unset_variables(self.iserver)

    @property
    def policies(self) -> list[Any]:
        return self._policies


class _Core(InternalServer):
    def __init__(self) -> None:
        super().__init__()
        self.allow_remote_admin = False
        self.max_subscriptions, self.max_monitored_item_queue_size = MOST_SUBSCRIPTIONS, LONGEST_QUEUE
        self.max_unacked_messages_per_subscription = 20
        # Were ids counted from the same number after each restart, a returning client's would be another's.
        self.subscription_service._sub_id_counter = secrets.randbelow(2**31)

    async def load_standard_address_space(self, shelf_file: Path | None = None) -> None:
        fill_standard_nodes(self)

    def create_session(self, name: str, **options: Any) -> InternalSession:
        if len(self._external_sessions) >= MOST_SESSIONS:
            raise ServiceError(ua.StatusCodes.BadTooManySessions)
        return _Session(self, self.aspace, self.subscription_service, name, **options)

    def register_external_session(self, session: InternalSession) -> None:
        session.auth_token = ua.ByteStringNodeId(secrets.token_bytes(32))
        super().register_external_session(session)


class _Session(InternalSession):
    @property
    def subscriptions(self) -> list[Any]:
        everyones = self.subscription_service.subscriptions.values()
        return [each for each in everyones if each.session_id == self.session_id]

    async def create_session(self, params: Any, sockname: Any = None) -> ua.CreateSessionResult:
        result = await super().create_session(params, sockname)
        result.MaxRequestMessageSize = LARGEST_REQUEST
        self._start_timeout_watchdog()  # Also for one that is never activated.
        return result

    async def close_session(self, delete_subs: bool = True) -> None:
        """No other session can take its subscriptions over, so they always go with it."""
        await super().close_session(True)

    async def write(self, params: ua.WriteParameters) -> list[ua.StatusCode]:
        return [ua.StatusCode(ua.StatusCodes.BadNotWritable) for _ in params.NodesToWrite]

    async def create_subscription(self, params: Any, *rest: Any, **options: Any) -> Any:
        result = await super().create_subscription(_paced(params), *rest, **options)
        announce_timeout(self.subscription_service.subscriptions[result.SubscriptionId])
        return result

    def publish(self, acks: Any = None) -> tuple[int, list[ua.StatusCode]]:
        """asyncua would let the request wait for as long as any other session has a subscription."""
        if not (own := self.subscriptions):
            raise ServiceError(ua.StatusCodes.BadNoSubscription)
        return len(own), super().publish(acks)[1]

    def modify_subscription(self, params: Any) -> Any:
        return super().modify_subscription(_paced(params))

    async def transfer_subscriptions(self, params: Any, callback: Any) -> list[ua.TransferResult]:
        """asyncua would leave them waiting on the old connection. A refused client subscribes anew."""
        refusal = ua.StatusCode(ua.StatusCodes.BadSubscriptionIdInvalid)
        return [ua.TransferResult(refusal) for _ in params.SubscriptionIds]

    async def create_monitored_items(self, params: Any) -> Any:
        items = sum(len(each.monitored_item_srv._monitored_items) for each in self.subscriptions)
        if items + len(params.ItemsToCreate) > MOST_ITEMS:
            raise ServiceError(ua.StatusCodes.BadTooManyMonitoredItems)
        _simplify(item.RequestedParameters for item in params.ItemsToCreate)
        return await super().create_monitored_items(params)

    async def modify_monitored_items(self, params: Any) -> Any:
        _simplify(item.RequestedParameters for item in params.ItemsToModify)
        return await super().modify_monitored_items(params)


def _paced(params: Any) -> Any:
    if not params.RequestedPublishingInterval >= FASTEST:
        params.RequestedPublishingInterval = FASTEST
    params.RequestedPublishingInterval = min(params.RequestedPublishingInterval, 3_600_000)
    params.RequestedLifetimeCount = max(params.RequestedLifetimeCount, 3 * params.RequestedMaxKeepAliveCount)
    return params


def _simplify(requests: Iterable[ua.MonitoringParameters]) -> None:
    """Drop deadbands. asyncua's would swallow a change of status, so a bad estimate would stay good."""
    for request in requests:
        request.QueueSize = min(max(request.QueueSize, 1), LONGEST_QUEUE)
        if isinstance(request.Filter, DataChangeFilter):
            request.Filter.DeadbandType = ua.DeadbandType.None_
        elif request.Filter and not isinstance(request.Filter, ua.EventFilter):
            raise ServiceError(ua.StatusCodes.BadMonitoredItemFilterUnsupported)
