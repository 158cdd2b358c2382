"""The endpoints of a server that will not list them, as one with discovery switched off.

The endpoint that last worked is kept beside the server's pin. Failing that, each current policy is tried at
the configured address. Either way the channel is opened to a pinned certificate and to no other.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from asyncua import ua
from msgspec import Struct

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua import certificates
from softgauge_edge.sources.opcua.settings import Server


class _Known(Struct, frozen=True):
    configured: str
    url: str
    policy: str


def remember(server: Server, state_dir: Path, endpoint: ua.EndpointDescription) -> None:
    known = _Known(server.endpoint, endpoint.EndpointUrl or "", endpoint.SecurityPolicyUri)
    if known != _recall(server, state_dir):
        with suppress(InputError, OSError):  # A full disk must not cost the link.
            write_private(_path(server, state_dir), msgspec.json.encode(known))


def candidates(
    server: Server, state_dir: Path, mode: ua.MessageSecurityMode, policies: Iterable[str]
) -> list[ua.EndpointDescription]:
    """The likeliest first. There are none until a certificate is pinned."""
    known = _recall(server, state_dir) or _Known(server.endpoint, server.endpoint, "")
    return [
        ua.EndpointDescription(
            EndpointUrl=known.url,
            ServerCertificate=certificate.public_bytes(certificates.DER),
            SecurityMode=mode,
            SecurityPolicyUri=policy,
        )
        for policy in sorted(policies, key=lambda policy: policy != known.policy)
        for certificate in dict.fromkeys(certificates.trusted_certificates(server, state_dir))
    ]


def _recall(server: Server, state_dir: Path) -> _Known | None:
    try:
        known = msgspec.json.decode(_path(server, state_dir).read_bytes(), type=_Known)
    except (OSError, ValueError):
        return None
    return known if known.configured == server.endpoint else None


def _path(server: Server, state_dir: Path) -> Path:
    return certificates.pin_path(server, state_dir).with_suffix(".json")
