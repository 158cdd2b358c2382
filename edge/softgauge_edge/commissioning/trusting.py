"""What `trust` does: show certificates, and pin those that the engineer vouches for."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

import click
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.serialization import Encoding
from msgspec.structs import replace

from softgauge_edge.commissioning.inventory import Certificate
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.sinks.opcua_server.trust import Clients, server_identity
from softgauge_edge.sources.opcua import certificates
from softgauge_edge.sources.opcua.connection import certificate_of, discover
from softgauge_edge.sources.opcua.settings import Server
from softgauge_edge.terminal.printing import printable

TRUSTED = "Trusted. A running gateway needs no restart."


class Consent:
    """The engineer's word, from the options or asked for, and what came of it."""

    def __init__(self, fingerprints: Sequence[str], yes: bool) -> None:
        self._given = {_plain(text) for text in fingerprints}
        self.unmatched, self._yes = set(self._given), yes
        self._declined = False
        self.problems: list[str] = []

    def names(self, certificate: x509.Certificate) -> bool:
        """Whether its fingerprint was given."""
        digests = {_plain(digest) for digest in _fingerprints(certificate).values()}
        self.unmatched -= digests
        return bool(digests & self._given)

    def allows(self, certificate: x509.Certificate) -> bool:
        """Unless fingerprints were given, and not its own."""
        return not self._given or self.names(certificate)

    def grants(self, certificate: x509.Certificate, question: str) -> bool:
        if self._given:
            return self.names(certificate)
        granted = self._yes or click.confirm(question)
        self._declined |= not granted
        return granted

    def conclude(self) -> None:
        """Raises unless all that was asked for is done."""
        if self.unmatched:
            outcome = "Nothing was trusted." if self.unmatched == self._given else "The others were trusted."
            mismatch = f"No certificate has the fingerprint that you gave, {min(self.unmatched)}. {outcome}"
            raise InputError(" ".join([*self.problems, mismatch]))
        if self.problems and not self._given:
            raise InputError(" ".join(self.problems))
        if self._declined:
            raise click.Abort


def trust_servers(servers: Sequence[Server], state_dir: Path, consent: Consent) -> None:
    """One that cannot be reached does not hold up the others."""
    pins = {server: _pinned(server, state_dir) for server in servers}
    for server, offered in zip(servers, asyncio.run(_offers(servers)), strict=True):
        if isinstance(offered, InputError):
            consent.problems.append(str(offered))
            continue
        show(f"{server.endpoint} presents this certificate:", offered)
        consent.names(offered)
        if offered in [pin for twin, pin in pins.items() if twin.source == server.source]:
            if offered != pins[server]:
                certificates.pin(server, state_dir, offered)
            click.echo("It is already trusted.")
            continue
        if pinned := pins[server]:
            click.echo(f"It would replace the trusted one, {certificates.fingerprint(pinned)}.")
        if consent.grants(offered, "Is that the fingerprint that the server itself shows?"):
            certificates.pin(server, state_dir, offered)
            click.echo(TRUSTED)
        else:
            click.echo("Not trusted.")


def trust_files(servers: Sequence[Server], paths: Sequence[Path], state_dir: Path, consent: Consent) -> None:
    """For servers that will not show their certificates. To name a file is to vouch for it."""
    if len({server.source for server in servers}) > 1:
        raise InputError("Say with --source whose certificate that is.")
    if len(paths) != len(servers):
        addresses = " and ".join(server.endpoint for server in servers)
        raise InputError(f"Give --server once for each address: {addresses}.")
    for server, certificate in zip(servers, list(map(certificates.read_certificate, paths)), strict=True):
        show(f"This certificate is given for {server.endpoint}:", certificate)
        if consent.allows(certificate):
            certificates.pin(server, state_dir, certificate)
            click.echo(TRUSTED)
        else:
            click.echo("Not trusted.")


def trust_clients(clients: Clients, consent: Consent) -> None:
    """List the clients of the gateway's server, and offer those that it has turned away."""
    trusted, refused = clients.trusted(), clients.refused()
    for certificate in trusted:
        show("This client is trusted:", certificate)
        consent.names(certificate)
    for certificate in refused:
        show("This client was turned away:", certificate)
        if consent.grants(certificate, "Is that the fingerprint that a client of yours shows?"):
            clients.trust(certificate)
            click.echo(TRUSTED)
        else:
            click.echo("Not trusted.")
    if not trusted and not refused:
        click.echo("No client has tried to connect yet. Let it try, or give its certificate with --client.")


def withdraw_clients(clients: Clients, fingerprints: Sequence[str]) -> None:
    consent = Consent(fingerprints, yes=False)
    named = [certificate for certificate in clients.trusted() if consent.names(certificate)]
    if consent.unmatched:
        raise InputError(
            f"No trusted client has the fingerprint {min(consent.unmatched)}. Nothing was changed."
        )
    for certificate in named:
        clients.withdraw(certificate)
        show("This client is no longer trusted, and a running gateway drops it:", certificate)


def show(heading: str, certificate: x509.Certificate) -> None:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    click.echo(printable(heading))
    click.echo(f"  Subject  {certificate.subject.rfc4514_string()!r}")
    click.echo(f"  Valid    {start:%Y-%m-%d} to {end:%Y-%m-%d}")
    for algorithm, digest in _fingerprints(certificate).items():
        click.echo(f"  {algorithm:8} {digest}")


def list_certificates(config: Config) -> list[Certificate]:
    """Of every connection that has security. Nothing is pinned."""
    state_dir, listed = config.state_dir, []
    sources = {
        name: each for name, each in config.inputs.items() if each.security != "none" or each.has_password
    }
    servers = [server for name, each in sources.items() for server in each.servers(name)]
    for server, offered in zip(servers, asyncio.run(_offers(servers)), strict=True):
        pinned = _pinned(server, state_dir)
        if not isinstance(offered, InputError):
            listed.append(_listed("server", server.endpoint, offered, offered == pinned))
        elif pinned:
            listed.append(replace(_listed("server", server.endpoint, pinned, True), problem=str(offered)))
        else:
            listed.append(Certificate("server", server.endpoint, problem=str(offered)))
    identities = (certificates.client_identity(each, state_dir) for each in sources.values())
    own = {identity.path: identity.certificate for identity in identities}
    listed += [_listed("reading", str(path), certificate, True) for path, certificate in own.items()]
    if config.opcua_server and config.opcua_server.security != "none":
        clients, identity = Clients(state_dir), server_identity(config.opcua_server, state_dir)
        listed += [_listed("client", "", certificate, True) for certificate in clients.trusted()]
        listed += [_listed("client", "", certificate, False) for certificate in clients.refused()]
        listed.append(_listed("serving", str(identity.path), identity.certificate, True))
    return listed


def _listed(role: str, of: str, certificate: x509.Certificate, trusted: bool) -> Certificate:
    digests, pem = _fingerprints(certificate), certificate.public_bytes(Encoding.PEM).decode()
    subject = certificate.subject.rfc4514_string()
    return Certificate(role, of, subject, digests["SHA-256"], digests["SHA-1"], trusted, pem)


async def _offers(servers: Sequence[Server]) -> list[x509.Certificate | InputError]:
    async def offer(server: Server) -> x509.Certificate | InputError:
        try:
            mode = "encrypt" if server.settings.security == "none" else None
            return certificate_of(await discover(server, mode), server)
        except InputError as error:
            return error

    return await asyncio.gather(*map(offer, servers))


def _pinned(server: Server, state_dir: Path) -> x509.Certificate | None:
    try:
        return certificates.pinned_certificate(server, state_dir)
    except InputError:  # A damaged pin is replaced.
        return None


def _fingerprints(certificate: x509.Certificate) -> dict[str, str]:
    return {
        "SHA-256": certificates.fingerprint(certificate),
        "SHA-1": certificates.fingerprint(certificate, SHA1()),
    }


def _plain(fingerprint: str) -> str:
    return re.sub(r"[\s:-]", "", fingerprint).upper()
