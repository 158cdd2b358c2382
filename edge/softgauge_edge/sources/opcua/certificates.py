"""The gateway's own certificates, and the one that it trusts for each server."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua.settings import OpcuaSettings, Server
from softgauge_edge.sources.source import DEFAULT_SOURCE

LIFETIME = timedelta(days=3650)
NOTICE = timedelta(days=90)
DER = serialization.Encoding.DER


@dataclass(frozen=True)
class Identity:
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    path: Path
    """The certificate's file, which the server's administrator needs."""
    uri: str
    """The application URI. Servers reject a client that announces any but its certificate's."""


def client_identity(settings: OpcuaSettings, state_dir: Path, renew: bool = False) -> Identity:
    """The configured certificate, or the gateway's own, which is made on first use."""
    if settings.certificate_file and settings.key_file:
        return read_identity(settings.certificate_file, settings.key_file)
    return own_identity(state_dir / "opcua", "client", renew)


def own_identity(
    folder: Path, role: Literal["client", "server"], renew: bool, names: Sequence[x509.GeneralName] = ()
) -> Identity:
    """Made on first use, for this host's name and `names`."""
    path, key_path = folder / f"{role}.der", folder / f"{role}-key.pem"
    if renew or not _present(path):
        _make_identity(path, key_path, role == "server", names)
    return read_identity(path, key_path)


def read_identity(path: Path, key_path: Path) -> Identity:
    certificate = read_certificate(path)
    try:
        key = serialization.load_pem_private_key(_read(key_path), password=None)
    except (ValueError, TypeError) as error:
        raise InputError(f"{key_path} is not a PEM private key without a passphrase.") from error
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise InputError(f"{key_path} is not the RSA key of {path}.")
    uris = [
        uri
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
    ]
    if not uris:
        raise InputError(f"{path} has no application URI among its alternative names. Issue it with one.")
    return Identity(certificate, key, path, uris[0])


def pinned_certificate(server: Server, state_dir: Path) -> x509.Certificate | None:
    path = pin_path(server, state_dir)
    return read_certificate(path) if _present(path) else None


def trusted_certificates(server: Server, state_dir: Path) -> list[x509.Certificate]:
    """Its own and its twin's, so that the order of a pair's addresses does not matter."""
    pins = (pinned_certificate(each, state_dir) for each in server.settings.servers(server.source))
    return [certificate for certificate in pins if certificate]


def pin(server: Server, state_dir: Path, certificate: x509.Certificate) -> None:
    write_private(pin_path(server, state_dir), certificate.public_bytes(DER))


def read_certificate(path: Path) -> x509.Certificate:
    return parse_certificate(_read(path), str(path))


def parse_certificate(data: bytes, origin: str) -> x509.Certificate:
    load = x509.load_pem_x509_certificate if b"-----BEGIN" in data else x509.load_der_x509_certificate
    try:
        return load(data)
    except ValueError as error:
        raise InputError(f"{origin} is not a certificate, in PEM or DER.") from error


def fingerprint(certificate: x509.Certificate, algorithm: hashes.HashAlgorithm | None = None) -> str:
    return certificate.fingerprint(algorithm or hashes.SHA256()).hex(":").upper()


def expiry_warnings(servers: Sequence[Server], state_dir: Path) -> list[str]:
    """A sentence for each certificate in use by a source that expires within the notice."""
    settings = servers[0].settings
    if settings.security == "none":
        return []
    renewal = "Issue a new one" if settings.certificate_file else "Run `softgauge-edge trust --renew`"
    own = client_identity(settings, state_dir).certificate
    warnings = expiry_warning(
        "The gateway's OPC UA certificate", own, f"{renewal}, and have servers trust it."
    )
    for server in servers:
        if pinned := pinned_certificate(server, state_dir):
            remedy = "Renew it there, then run `softgauge-edge trust`."
            warnings += expiry_warning(f"The certificate of {server.endpoint}", pinned, remedy)
    return warnings


def expiry_warning(subject: str, certificate: x509.Certificate, remedy: str) -> list[str]:
    end, now = certificate.not_valid_after_utc, datetime.now(UTC)
    tense = "expired" if end < now else "expires"
    return [f"{subject} {tense} on {end:%Y-%m-%d}. {remedy}"] if end - now < NOTICE else []


def _make_identity(path: Path, key_path: Path, serves: bool, more: Sequence[x509.GeneralName]) -> None:
    host = socket.gethostname().encode("idna").decode()
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    application = "softgauge-server" if serves else "softgauge"
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{application}@{host}"[:64])])
    names = [x509.UniformResourceIdentifier(f"urn:{host}:{application}"), x509.DNSName(host), *more]
    purposes = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if serves else [])]
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_cert_sign=True,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    now = datetime.now(UTC)
    # Dated back, for servers whose clocks run behind.
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=30))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    write_private(key_path, private_pem(key))
    write_private(path, certificate.public_bytes(DER))


def private_pem(key: rsa.RSAPrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def pin_path(server: Server, state_dir: Path) -> Path:
    folder = state_dir / "opcua"
    if server.source != DEFAULT_SOURCE:
        folder = folder / "sources" / server.source
    return folder / ("server-2.der" if server.place else "server.der")


def _present(path: Path) -> bool:
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Run as the service's user.") from error
    return True


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
