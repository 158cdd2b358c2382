"""One secured OPC UA session, which can be taken up again on a new connection.

asyncua's own supervisor is not started. It replaces a session without saying so, and whatever was resolved
or subscribed in the old one is then wrong.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.crypto import security_policies
from cryptography import x509

from softgauge_edge.errors import InputError
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.tasks import end
from softgauge_edge.sources.opcua import certificates, internals, unlisted
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.settings import OpcuaSettings, Server

FAULTS = (OSError, ua.UaError)
"""What a request raises when the link or the server fails. TimeoutError is an OSError."""

SESSION_TIMEOUT = 30
"""Seconds. Short, so that a gateway in a crash loop does not use up the server's sessions."""

RETRY = 1.0
RETRY_LOGIN = 30.0
"""Seconds between attempts. A wrong password that is tried too often locks the account."""

_POLICIES = {
    policy.URI: policy
    for policy in (
        security_policies.SecurityPolicyAes256Sha256RsaPss,
        security_policies.SecurityPolicyBasic256Sha256,
        security_policies.SecurityPolicyAes128Sha256RsaOaep,
    )
}
_MODES = {
    "encrypt": ua.MessageSecurityMode.SignAndEncrypt,
    "sign": ua.MessageSecurityMode.Sign,
    "none": ua.MessageSecurityMode.None_,
}
_LOGIN_REFUSALS = ("BadUserAccessDenied", "BadIdentityToken")
_CERTIFICATE_REFUSALS = ("BadSecurityChecksFailed", "BadCertificate")


class LinkError(InputError):
    """The server cannot be used as configured. The message says what to do."""

    def __init__(self, message: str, pause: float = RETRY) -> None:
        super().__init__(message)
        self.pause = pause
        """Seconds to leave between attempts."""


class Unlisted(LinkError):
    """The server is there, and will not list its endpoints."""


class Connection:
    def __init__(self, server: Server, state_dir: Path) -> None:
        """Reads the password and the certificates, so that a bad file is refused before any connection."""
        settings = server.settings
        self.server, self.settings, self._state_dir = server, settings, state_dir
        self._password = settings.read_password()
        self._identity = None
        if settings.security != "none":
            self._identity = certificates.client_identity(settings, state_dir)
        self._sizes: dict[Hashable, int] = {}
        self.client = _new_client(server.endpoint, settings, self._sizes)
        self._dropped: float | None = None

    @property
    def security(self) -> str:
        policy = self.client.security_policy
        return f"{policy.Mode.name}, {policy.URI.partition('#')[2]}" if self._identity else "none"

    @property
    def made_from(self) -> object:
        return self.server, self._password, self._identity and self._identity.certificate

    async def open(self) -> bool:
        """Connect. True if the server still had the last session, with its subscriptions."""
        try:
            endpoint = await self._find_endpoint()
            client = self._secured_client(endpoint)
            if self._resumable(client) and await self._resume():
                self._dropped = None
                return True
            self._dropped = None
            self.client = client
            await self._open_channel()
            await client.create_session()
            try:
                await self._activate()
            except (ua.UaError, LinkError):
                await self.close()
                raise
            if self._identity:
                unlisted.remember(self.server, self._state_dir, endpoint)
        except FAULTS as error:
            self.drop()
            pause = RETRY_LOGIN if _status_name(error).startswith(_LOGIN_REFUSALS) else RETRY
            raise LinkError(self.explain(error), pause) from error
        return False

    def drop(self) -> None:
        """Abandon the socket and keep the session."""
        self._dropped = self._dropped or steady()
        internals.abort(self.client)

    async def close(self) -> None:
        await self.client.disconnect()

    def explain(self, error: BaseException) -> str:
        """A fault as a sentence, with its remedy."""
        endpoint, table = self.server.endpoint, self.server.table
        if isinstance(error, InputError):
            return str(error)
        name = _status_name(error)
        if name.startswith(_LOGIN_REFUSALS):
            # systemd copies a credential when the service starts, so a reload would read the old one.
            then = "restart" if self.settings.password_credential else "reload"
            return (
                f"{endpoint} refused the login ({name}). "
                f"Check username and the password in {table}, then {then} the gateway."
            )
        if self._identity and name.startswith(_CERTIFICATE_REFUSALS):
            return (
                f"{endpoint} refused the gateway's certificate ({name}). "
                f"Have the server trust {self._identity.path}."
            )
        if name in ("BadSecurityModeRejected", "BadSecurityPolicyRejected"):
            return f"{endpoint} asks for more security ({name}). Remove `security` from {table} to encrypt."
        return _unreachable(self.server, error)

    async def _find_endpoint(self) -> ua.EndpointDescription:
        try:
            return await discover(self.server)
        except Unlisted as refusal:
            if self._identity is None:
                return ua.EndpointDescription(EndpointUrl=self.server.endpoint)
            mode = _MODES[self.settings.security]
            if not (guesses := unlisted.candidates(self.server, self._state_dir, mode, _POLICIES)):
                raise
            for endpoint in guesses:
                if await _takes_a_channel(self._secured_client(endpoint)):
                    return endpoint
            raise LinkError(
                f"{_unreachable(self.server, refusal.__cause__ or refusal)} If its discovery is off, have it "
                f"trust {self._identity.path} and offer {mode.name} with Basic256Sha256, and give its "
                "present certificate to `softgauge-edge trust --server FILE`."
            ) from refusal.__cause__

    def _secured_client(self, endpoint: ua.EndpointDescription) -> Client:
        server = self.server
        client = _new_client(_url_of(endpoint, server), self.settings, self._sizes)
        trusted = certificates.trusted_certificates(server, self._state_dir)
        if self._identity is None:
            if trusted and self._password:
                # The password is encrypted to the server's certificate, so a pin still counts.
                presented = endpoint.ServerCertificate or b""
                pins = [certificate.public_bytes(certificates.DER) for certificate in trusted]
                client.security_policy.peer_certificate = max(pins, key=presented.startswith)
            return client
        if (offered := certificate_of(endpoint, server)) not in trusted:
            pinned = certificates.pinned_certificate(server, self._state_dir)
            state = "is not the trusted one" if pinned else "is not trusted yet"
            raise LinkError(
                f"The certificate of {server.endpoint} {state} (SHA-256 "
                f"{certificates.fingerprint(offered)}). If it is the server's, run `softgauge-edge trust`."
            )
        client.application_uri = self._identity.uri
        client.security_policy = _POLICIES[endpoint.SecurityPolicyUri](
            offered, self._identity.certificate, self._identity.key, endpoint.SecurityMode
        )
        client.uaclient.set_security(client.security_policy)
        return client

    async def _open_channel(self) -> None:
        try:
            await self.client.connect_sessionless()
        except ConnectionError as error:
            # It has just listed its endpoints. Some servers refuse a certificate by hanging up.
            if self._identity and not error.errno:
                raise ua.UaStatusCodeError(ua.StatusCodes.BadSecurityChecksFailed) from error
            raise
        internals.heed_size_limits(self.client)

    def _resumable(self, fresh: Client) -> bool:
        """Whether there is a session that may not have timed out, secured as a fresh one would be."""
        old, new = self.client.security_policy, fresh.security_policy
        return (
            self.client.uaclient.has_session
            and steady() - (self._dropped or 0) < 2 * self.client.session_timeout / 1000
            and old.URI == new.URI
            and (not new.peer_certificate or new.peer_certificate == old.peer_certificate)
        )

    async def _resume(self) -> bool:
        await self._open_channel()
        try:
            await self._activate()
        except ua.UaError:
            await self.close()
            return False
        return True

    async def _activate(self) -> None:
        token_policy = self.client.server_policy(ua.UserTokenType.UserName).SecurityPolicyUri
        in_clear = self.settings.security != "encrypt" and token_policy in (
            None,
            "",
            security_policies.SecurityPolicyNone.URI,
        )
        if self._password and in_clear and not self.settings.allow_clear_password:
            raise LinkError(
                f"{self.server.endpoint} would take the password in clear, so it was not sent. "
                f"Remove `security` from {self.server.table} to encrypt, or set allow_clear_password = true."
            )
        await self.client.activate_session(self.settings.username, self._password)


@asynccontextmanager
async def connect(server: Server, state_dir: Path) -> AsyncIterator[Client]:
    """A session for the length of a command. A fault, in connecting or in the block, raises LinkError."""
    connection = Connection(server, state_dir)
    await connection.open()

    async def reconnect() -> bool:
        connection.drop()
        return await connection.open()

    connection.client.reconnect = reconnect
    renewal = asyncio.create_task(renew_channel(connection.client))
    try:
        yield connection.client
    except FAULTS as error:
        raise LinkError(connection.explain(error)) from error
    finally:
        await end([renewal])
        await connection.close()


async def renew_channel(client: Client) -> None:
    """Change the channel's keys at three quarters of their life, for as long as this runs."""
    while True:
        await asyncio.sleep(0.75 * client.secure_channel_timeout / 1000)
        await internals.change_keys(client)


async def discover(server: Server, security: str | None = None) -> ua.EndpointDescription:
    """The server's strongest endpoint of the configured mode, or of the one given."""
    try:
        endpoints = await _new_client(server.endpoint, server.settings, {}).connect_and_get_server_endpoints()
    except FAULTS as error:
        hung_up = isinstance(error, ConnectionError) and not isinstance(error, ConnectionRefusedError)
        if hung_up or isinstance(error, ua.UaError):
            remedy = "If its discovery is off, give its certificate to `softgauge-edge trust --server FILE`."
            raise Unlisted(f"{_unreachable(server, error)} {remedy}") from error
        raise LinkError(_unreachable(server, error)) from error
    security = security or server.settings.security
    mode, path = _MODES[security], urlsplit(server.endpoint).path.rstrip("/")
    for uri in [security_policies.SecurityPolicyNone.URI] if security == "none" else _POLICIES:
        if fitting := [e for e in endpoints if (e.SecurityPolicyUri, e.SecurityMode) == (uri, mode)]:
            return min(fitting, key=lambda e: (_path(e).endswith("/discovery"), _path(e).rstrip("/") != path))
    if security == "none":
        raise LinkError(
            f"{server.endpoint} asks for security. Remove `security` from {server.table} to encrypt."
        )
    offers = {f"{e.SecurityMode.name} {str(e.SecurityPolicyUri).partition('#')[2]}" for e in endpoints}
    raise LinkError(
        f"{server.endpoint} has no {mode.name} endpoint with a current policy, only: "
        f"{', '.join(sorted(offers)).replace('None_ ', '')}. Enable Basic256Sha256 on the server, "
        f'or set security = "none" in {server.table}.'
    )


async def _takes_a_channel(client: Client) -> bool:
    try:
        await client.connect_sessionless()
        await client.disconnect_sessionless()
    except (ConnectionError, TimeoutError, ua.UaError):  # Some are silent on a policy that they lack.
        return False
    finally:
        client.disconnect_socket()
    return True


def certificate_of(endpoint: ua.EndpointDescription, server: Server) -> x509.Certificate:
    """The first of several DER certificates: a SEQUENCE with its length in bytes 2 and 3."""
    chain = endpoint.ServerCertificate or b""
    try:
        return x509.load_der_x509_certificate(chain[: 4 + int.from_bytes(chain[2:4])])
    except ValueError as error:
        problem = f"The certificate of {server.endpoint} cannot be read. Renew it on the server."
        raise LinkError(problem) from error


def _url_of(endpoint: ua.EndpointDescription, server: Server) -> str:
    """The endpoint's path, since a server may serve only discovery on the one that was configured.

    The host and port stay: a server names itself as its own network knows it, and this list is not signed.
    """
    configured, path = urlsplit(server.endpoint), _path(endpoint)
    same = path.rstrip("/") == configured.path.rstrip("/")
    return server.endpoint if same else f"opc.tcp://{configured.netloc}{path}"


def _path(endpoint: ua.EndpointDescription) -> str:
    _, slash, path = (endpoint.EndpointUrl or "").partition("://")[2].partition("/")
    return slash + path


def _new_client(url: str, settings: OpcuaSettings, sizes: dict[Hashable, int]) -> Client:
    client = Client(url, settings.timeout, sizes)
    client.name = client.description = "softgauge"
    client.application_uri = client.product_uri = "urn:softgauge:gateway"
    client.session_timeout = 1000 * max(SESSION_TIMEOUT, round(2 * settings.timeout))
    return client


def _status_name(error: BaseException) -> str:
    return ua.StatusCode(error.code).name if isinstance(error, ua.UaStatusCodeError) else ""


def _unreachable(server: Server, error: BaseException) -> str:
    endpoint = server.endpoint
    if name := _status_name(error):
        return f"{endpoint} answered {name}. See the server's log."
    if isinstance(error, ua.UaError):
        return (
            f"{endpoint} cannot be used: {error}. Check `security` in {server.table}, and the server's log."
        )
    if isinstance(error, TimeoutError):
        cause = "no answer in time"
    elif isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    else:
        cause = str(error) or type(error).__name__
    return f"Cannot reach {endpoint}: {cause}. Check the endpoint, the network and that the server runs."
