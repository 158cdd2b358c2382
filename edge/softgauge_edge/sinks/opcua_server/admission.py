"""Who may connect, and which services they get.

asyncua alone would give a session on an unsecured channel, which it must accept for discovery, and to any
certificate. Here a channel that is not a trusted client's gets discovery and nothing else.
"""

import asyncio
import logging
from pathlib import Path
from typing import Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.server.binary_server_asyncio import OPCUAProtocol
from asyncua.server.internal_session import SessionState
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua.ua_binary import uatcp_to_binary
from cryptography import x509

from softgauge_edge.errors import InputError
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.sinks.opcua_server.sessions import LARGEST_REQUEST, EmbeddedServer
from softgauge_edge.sinks.opcua_server.trust import Clients
from softgauge_edge.sources.opcua.certificates import fingerprint

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 64
LARGEST_BACKLOG = 2**23
"""Bytes that a client may leave unread."""
LARGEST_CHUNK = 2**16
PIECE = 2**11
BEFORE_SESSION = 2**16
"""Bytes that a client may send in all, and leave unread, until it has a session. Anyone can connect."""
MOST_UNFINISHED = 2 * LARGEST_REQUEST
"""Bytes of requests that have come in part, over all connections."""


def _services(names: str) -> set[ua.NodeId]:
    return {
        ua.NodeId(getattr(ua.ObjectIds, f"{name}Request_Encoding_DefaultBinary")) for name in names.split()
    }


_DISCOVERY = _services("GetEndpoints FindServers CloseSecureChannel")
_TOWARDS_A_SESSION = _services("CreateSession ActivateSession")
_FOR_THE_TRUSTED = _TOWARDS_A_SESSION | _services(
    "CloseSession Read Write Browse BrowseNext TranslateBrowsePathsToNodeIds "
    "RegisterNodes UnregisterNodes CreateSubscription ModifySubscription DeleteSubscriptions "
    "TransferSubscriptions SetPublishingMode Publish Republish CreateMonitoredItems ModifyMonitoredItems "
    "DeleteMonitoredItems SetMonitoringMode"
)
"""A write is among them so that each of its nodes can be answered as not writable."""


class AdmissionControl:
    def __init__(self, state_dir: Path, secure: bool) -> None:
        self.secure, self._store = secure, Clients(state_dir)
        self.connections: list[ClientConnection] = []
        self.requests = self.refused = 0
        self.turned_away: x509.Certificate | None = None
        """The latest, while it is still not trusted."""
        self._noted = -1.0

    @property
    def clients(self) -> int:
        return sum(connection.in_session for connection in self.connections.copy())

    def connection(self, stack: EmbeddedServer) -> "ClientConnection":
        if len(self.connections) >= MOST_CONNECTIONS:
            # A client that loses power never closes its connection, so the longest silent makes room.
            silent = min(self.connections, key=lambda each: (each.in_session, each.heard))
            self.connections.remove(silent)
            silent.transport.abort()
        return ClientConnection(self, stack)

    def admits(self, certificate: x509.Certificate, host: str) -> bool:
        if certificate in self._store.trusted():
            return True
        self.refused += 1
        if certificate != self.turned_away:
            remedy = "If it is yours, run `softgauge-edge trust --clients`."
            log.warning(
                "Refused the OPC UA client at %s (SHA-256 %s). %s", host, fingerprint(certificate), remedy
            )
        self.turned_away = certificate
        # Anyone can knock, and must not be able to wear out the disk.
        if steady() - self._noted > 0.5:
            try:
                if self._store.note_refusal(certificate):
                    self._noted = steady()
            except (InputError, OSError) as error:
                log.warning("Cannot keep that client's certificate: %s", error)
        return False

    def limit_unfinished(self) -> None:
        """Drop the longest silent of those that hold part of a request, until the rest fit."""
        holders = sorted((each for each in self.connections if each.unfinished), key=lambda each: each.heard)
        while sum(each.unfinished for each in holders) > MOST_UNFINISHED:
            holders.pop(0).transport.abort()

    def review(self) -> None:
        """Drop the clients whose trust was withdrawn."""
        if self.turned_away or any(connection.certificate for connection in self.connections):
            try:
                trusted = self._store.trusted()
            except InputError:
                return
            if self.turned_away in trusted:
                self.turned_away = None
            for connection in self.connections:
                if connection.certificate and connection.certificate not in trusted:
                    connection.transport.abort()

    def close(self) -> None:
        for connection in self.connections:
            connection.transport.abort()


class ClientConnection(OPCUAProtocol):
    processor: "_Processor"

    def __init__(self, admission: AdmissionControl, stack: EmbeddedServer) -> None:
        super().__init__(stack.iserver, stack.policies, admission.connections, _Forgetful(), stack.limits)
        self._admission, self.heard = admission, steady()
        self._allowance = BEFORE_SESSION

    @property
    def certificate(self) -> x509.Certificate | None:
        return self.processor.certificate

    @property
    def in_session(self) -> bool:
        return bool(self.processor.session and self.processor.session.is_activated())

    @property
    def unfinished(self) -> int:
        return 0 if self.transport.is_closing() else self.processor._connection._incoming_size

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(BEFORE_SESSION)
        self.processor = _Processor(self._admission, self.iserver, transport, self.limits)
        self.processor.set_policies(self.policies)

    def data_received(self, data: bytes) -> None:
        self.heard = steady()
        self._allowance = BEFORE_SESSION if self.in_session else self._allowance - len(data)
        if self._allowance < 0:
            self.transport.abort()
            return
        # With each request that it queues, asyncua keeps a copy of all the bytes that came behind it.
        for start in range(0, len(data), PIECE):
            if not self.transport.is_closing():
                super().data_received(data[start : start + PIECE])
        if len(self._buffer) > LARGEST_CHUNK:
            self.transport.abort()

    def connection_lost(self, error: BaseException | None) -> None:
        super().connection_lost(error)
        # Reference cycles would keep these until the collector's next full pass, which may be days away.
        self._buffer = b""
        self.processor._connection._drop_incoming_parts()
        while not self.messages.empty():
            self.messages.get_nowait()

    def pause_writing(self) -> None:
        self.transport.abort()


class _Forgetful(list[asyncio.Task[None]]):
    """Holds the tasks that close connections, each until it is done."""

    def append(self, task: asyncio.Task[None]) -> None:
        super().append(task)
        task.add_done_callback(self.remove)


class _Processor(UaProcessor):
    session: Any

    def __init__(self, admission: AdmissionControl, *rest: Any) -> None:
        super().__init__(*rest)
        self._admission = admission
        self.certificate: x509.Certificate | None = None
        """A trusted one, whose key has signed the request that opened this channel."""

    async def process(self, header: ua.Header, body: Any) -> bool:
        """False closes the connection. asyncua would go on after an error, with a channel half set up."""
        await asyncio.sleep(0)  # Requests that are already buffered would keep the others waiting.
        if header.ChunkType == ua.ChunkType.Intermediate:
            self._admission.limit_unfinished()
        try:
            return not self._transport.is_closing() and await super().process(header, body)
        except Exception:
            error = ua.ErrorMessage(ua.StatusCode(ua.StatusCodes.BadSecurityChecksFailed), "")
            self._transport.write(uatcp_to_binary(ua.MessageType.Error, error))
            return False

    def open_secure_channel(self, algohdr: Any, seqhdr: Any, body: Any) -> None:
        if proven := self._connection.security_policy.peer_certificate:
            certificate = x509.load_der_x509_certificate(proven)
            if not self._admission.admits(certificate, self.name[0]):
                raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)
            self.certificate = certificate
        super().open_secure_channel(algohdr, seqhdr, body)

    async def _process_message(self, typeid: ua.NodeId, *rest: Any) -> bool:
        self._admission.requests += 1
        if typeid not in _DISCOVERY:
            trusted = self.certificate is not None or not self._admission.secure
            if not trusted or typeid not in _FOR_THE_TRUSTED:
                self._admission.refused += 1
                codes = ua.StatusCodes
                raise ServiceError(codes.BadServiceUnsupported if trusted else codes.BadSecurityModeRejected)
        if self.session and self.session.state == SessionState.Closed and typeid not in _DISCOVERY:
            self.session = None  # It has timed out, over a link that was silent but never closed.
        if not self.session and typeid in _FOR_THE_TRUSTED and typeid not in _TOWARDS_A_SESSION:
            raise ServiceError(ua.StatusCodes.BadSessionIdInvalid)
        goes_on = await super()._process_message(typeid, *rest)
        if typeid in _TOWARDS_A_SESSION and self.session.is_activated():
            self._transport.set_write_buffer_limits(LARGEST_BACKLOG)
        self._answer_needless_publishes()
        return goes_on

    async def forward_publish_response(self, result: ua.PublishResult, requestdata: Any) -> None:
        await super().forward_publish_response(result, requestdata)
        self._answer_needless_publishes()

    def _answer_needless_publishes(self) -> None:
        """Those that still wait when a session's last subscription has gone."""
        while self._publish_requests and not (self.session and self.session.subscriptions):
            request, fault = self._publish_requests.popleft(), ua.ServiceFault()
            fault.ResponseHeader.ServiceResult = ua.StatusCode(ua.StatusCodes.BadNoSubscription)
            self.send_response(request.requesthdr.RequestHandle, request.seqhdr, fault)
