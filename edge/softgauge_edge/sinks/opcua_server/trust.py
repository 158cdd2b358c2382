"""The server's own certificate, the clients that it trusts, and those that it has turned away."""

import ipaddress
import socket
from contextlib import suppress
from pathlib import Path

from cryptography import x509

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.settings.listening import parse_listen
from softgauge_edge.sinks.opcua_server.settings import OpcuaServerSettings
from softgauge_edge.sources.opcua import certificates
from softgauge_edge.sources.opcua.certificates import Identity

FOLDER = "opcua-server"
MOST_REFUSED = 20
RENEWAL = "Run `softgauge-edge trust --clients --renew`, have clients trust the new one, and restart."


def server_identity(settings: OpcuaServerSettings, state_dir: Path, renew: bool = False) -> Identity:
    """The configured certificate, or the server's own, which is made on first use."""
    if settings.certificate_file and settings.key_file:
        return certificates.read_identity(settings.certificate_file, settings.key_file)
    return certificates.own_identity(state_dir / FOLDER, "server", renew, _listening_names(settings))


def identity_warnings(settings: OpcuaServerSettings, identity: Identity) -> list[str]:
    remedy = "Issue a new one, and have clients trust it." if settings.certificate_file else RENEWAL
    subject, extensions = "The server's certificate", identity.certificate.extensions
    warnings = certificates.expiry_warning(subject, identity.certificate, remedy)
    named = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    if missing := [str(name.value) for name in _listening_names(settings) if name not in named]:
        refusal = "so a client that connects there may refuse it"
        warnings.append(f"{subject} does not name {', '.join(missing)}, {refusal}. {remedy}")
    return warnings


def _listening_names(settings: OpcuaServerSettings) -> list[x509.GeneralName]:
    host = parse_listen(settings.listen)[0]
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return [x509.DNSName(host.encode("idna").decode())]
    addresses = _machine_addresses(address.version) if address.is_unspecified else [address]
    return [x509.IPAddress(each) for each in addresses]


def _machine_addresses(version: int) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    import psutil  # Only a server on every address needs it.

    family = socket.AF_INET if version == 4 else socket.AF_INET6
    entries = []
    with suppress(OSError):  # A unit of the user's own may forbid the asking. `check` then still warns.
        entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
    found = {ipaddress.ip_address(e.address.partition("%")[0]) for e in entries if e.family == family}
    return sorted((each for each in found if not each.is_link_local), key=int)


class Clients:
    """Two folders of certificates, which the server and `trust` share. Neither needs the other to run."""

    def __init__(self, state_dir: Path) -> None:
        self.folder, self._refused = state_dir / FOLDER / "trusted", state_dir / FOLDER / "refused"

    def trusted(self) -> list[x509.Certificate]:
        return list(_read(self.folder).values())

    def refused(self) -> list[x509.Certificate]:
        """Those that are still not trusted, oldest first."""
        trusted = self.trusted()
        return [each for each in _read(self._refused).values() if each not in trusted]

    def note_refusal(self, certificate: x509.Certificate) -> bool:
        """Keep it for `trust` to show, among the latest few. True if it is new."""
        if new := not (path := _path(self._refused, certificate)).exists():
            for old in list(_read(self._refused))[: 1 - MOST_REFUSED]:
                old.unlink(missing_ok=True)
            write_private(path, certificate.public_bytes(certificates.DER))
        return new

    def trust(self, certificate: x509.Certificate) -> None:
        write_private(_path(self.folder, certificate), certificate.public_bytes(certificates.DER))
        _path(self._refused, certificate).unlink(missing_ok=True)

    def withdraw(self, certificate: x509.Certificate) -> None:
        for path, each in _read(self.folder).items():
            if each == certificate:
                path.unlink()


def _path(folder: Path, certificate: x509.Certificate) -> Path:
    return folder / f"{certificates.fingerprint(certificate).replace(':', '')}.der"


def _read(folder: Path) -> dict[Path, x509.Certificate]:
    """Oldest first. What is no certificate trusts no one."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Run as the service's user.") from error
    found = []
    for path in paths:
        with suppress(InputError, OSError):
            found.append((path.stat().st_mtime_ns, path, certificates.read_certificate(path)))
    return {path: certificate for _, path, certificate in sorted(found, key=lambda entry: entry[0])}
