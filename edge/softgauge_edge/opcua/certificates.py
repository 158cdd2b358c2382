"""The gateway's own certificate, and the one server certificate that it trusts."""

import socket
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from softgauge_edge.errors import InputError
from softgauge_edge.opcua.settings import OpcuaSettings
from softgauge_edge.statedir import write_private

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
    path = settings.certificate_file or state_dir / "opcua" / "client.der"
    key_path = settings.key_file or state_dir / "opcua" / "client-key.pem"
    if not settings.certificate_file and (renew or not _present(path)):
        _make_identity(path, key_path)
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


def pinned_certificate(state_dir: Path) -> x509.Certificate | None:
    path = _pin_path(state_dir)
    return read_certificate(path) if _present(path) else None


def pin(state_dir: Path, certificate: x509.Certificate) -> None:
    write_private(_pin_path(state_dir), certificate.public_bytes(DER))


def read_certificate(path: Path) -> x509.Certificate:
    load = x509.load_der_x509_certificate if path.suffix == ".der" else x509.load_pem_x509_certificate
    try:
        return load(_read(path))
    except ValueError as error:
        raise InputError(f"{path} is not a certificate: a .der file must be DER, any other PEM.") from error


def fingerprint(certificate: x509.Certificate, algorithm: hashes.HashAlgorithm | None = None) -> str:
    return certificate.fingerprint(algorithm or hashes.SHA256()).hex(":").upper()


def expiry_warnings(settings: OpcuaSettings, state_dir: Path) -> list[str]:
    """A sentence for each certificate in use that expires within the notice."""
    if settings.security == "none":
        return []
    renewal = "Issue a new one" if settings.certificate_file else "Run `softgauge-edge trust --renew`"
    own = client_identity(settings, state_dir).certificate
    warnings, now = [], datetime.now(UTC)
    for whose, certificate, remedy in [
        ("gateway's", own, f"{renewal}, and have the server trust it."),
        ("server's", pinned_certificate(state_dir), "Renew it there, then run `softgauge-edge trust`."),
    ]:
        if certificate and (end := certificate.not_valid_after_utc) - now < NOTICE:
            tense = "expired" if end < now else "expires"
            warnings.append(f"The {whose} OPC UA certificate {tense} on {end:%Y-%m-%d}. {remedy}")
    return warnings


def _make_identity(path: Path, key_path: Path) -> None:
    host = socket.gethostname().encode("idna").decode()
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"softgauge@{host}"[:64])])
    names = [x509.UniformResourceIdentifier(f"urn:{host}:softgauge"), x509.DNSName(host)]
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
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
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


def _pin_path(state_dir: Path) -> Path:
    return state_dir / "opcua" / "server.der"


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
