"""The TCP or TLS connection to the broker, buffered so that a tick costs a few system calls."""

import select
import socket
import ssl
import time
from collections.abc import Iterator

from softgauge_edge.errors import InputError
from softgauge_edge.settings.secrets import credential_path
from softgauge_edge.sinks.mqtt.settings import MqttSettings

CONNECT_TIMEOUT = 5.0
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
NO_BROKER = "What answers there is no MQTT broker. Check mqtt.url."
_OUT_OF_DATE, _OTHER_NAME = (9, 10), (62, 64)
"""OpenSSL's numbers for why a certificate was not verified."""
_CLOSED = "The broker closed the connection."


class BrokerError(InputError):
    """The connection could not be made, or has ended. The message gives the cause and the remedy."""


class Closed(BrokerError):
    """The broker ended the connection, perhaps because of what it was sent."""


class PacketSocket:
    """The connection's bytes, in whole packets. Paho takes it for its socket, and reads what is `offered`."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.unsent, self.offered = bytearray(), b""
        self._received = bytearray()

    def pull(self) -> None:
        try:
            data = self.socket.recv(1 << 16)
        except _WOULD_BLOCK:
            return
        except OSError as error:
            raise _explain_end(error) from error
        if not data:
            raise Closed(_CLOSED)
        self._received += data

    def push(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent)]
        except _WOULD_BLOCK:
            return
        except OSError as error:
            raise _explain_end(error) from error

    def packets(self) -> Iterator[tuple[bytes, int]]:
        """Take each whole packet that has been pulled, with where its body starts."""
        received = self._received
        while (size := len(received)) > 1:
            # A length has seven bits a byte, and the eighth says that more follow.
            start, length = 2, received[1] & 0x7F
            while received[start - 1] & 0x80:
                if start > 4:
                    raise BrokerError(NO_BROKER)
                if start == size:
                    return
                length |= (received[start] & 0x7F) << 7 * (start - 1)
                start += 1
            if size < start + length:
                return
            packet = bytes(received[: start + length])
            del received[: start + length]
            yield packet, start

    def wait(self, seconds: float) -> bool:
        """Block until there is something to pull or room to push. True for the first."""
        return bool(select.select([self], [self] if self.unsent else [], [], seconds)[0])

    def exchange(self, seconds: float) -> bytes:
        """Send what is unsent, and block for one packet."""
        deadline = time.monotonic() + seconds
        while not (found := next(self.packets(), None)):
            self.push()
            if (left := deadline - time.monotonic()) <= 0:
                raise BrokerError(f"The broker has not answered for {seconds:g} s.")
            if self.wait(left):
                self.pull()
        return found[0]

    def recv(self, size: int) -> bytes:
        data, self.offered = self.offered[:size], self.offered[size:]
        if data:
            return data
        raise BlockingIOError

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def fileno(self) -> int:
        return self.socket.fileno()

    def setblocking(self, flag: bool) -> None:
        self.socket.setblocking(flag)

    def close(self) -> None:
        """Paho calls this with its DISCONNECT still in the buffer, so the socket is closed later."""


class Dialler:
    """Reads the password and the certificates once, and opens any number of connections."""

    def __init__(self, settings: MqttSettings) -> None:
        self.settings = settings
        self.password = settings.read_password()
        self._tls = _tls_context(settings) if settings.tls else None

    def dial(self) -> PacketSocket:
        """Blocks for the name lookup, the connection and the TLS handshake."""
        try:
            connected = socket.create_connection(self.settings.address, CONNECT_TIMEOUT)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise _explain(error) from error
        try:
            if self._tls:
                connected = self._tls.wrap_socket(connected, server_hostname=self.settings.address[0])
        except ssl.SSLCertVerificationError as error:
            raise _distrust(error, self.settings) from error
        except OSError as error:
            raise _tls_failure(error) from error
        return PacketSocket(connected)


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InputError(
            f"mqtt.ca_file: cannot load {settings.ca_file} ({_cause(error)}). "
            "Give the certificate of the broker's authority, in PEM form."
        ) from error
    # From 3.13 Python insists on extensions that a plant's own authority, made with openssl, seldom has.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.certificate_file:
        key = credential_path(settings.key_credential) if settings.key_credential else settings.key_file
        try:
            # Given no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(settings.certificate_file, key, password="")
        except OSError as error:
            raise InputError(
                f"mqtt.certificate_file: cannot load {settings.certificate_file} with the key in "
                f"{key or 'the same file'} ({_cause(error)}). Both must be PEM, and belong together, "
                "and the key must have no passphrase."
            ) from error
    return context


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLError):
        return (getattr(error, "reason", None) or "TLS error").lower().replace("_", " ")
    return (error.strerror or str(error)).lower()


def _explain_end(error: OSError) -> BrokerError:
    closed = isinstance(error, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError)
    return Closed(_CLOSED) if closed else _explain(error)


def _distrust(error: ssl.SSLCertVerificationError, settings: MqttSettings) -> BrokerError:
    if error.verify_code in _OUT_OF_DATE:
        remedy = "Check the gateway's clock, and renew the certificate if that is right."
    elif error.verify_code in _OTHER_NAME:
        remedy = "In mqtt.url, use the host name that the certificate gives."
    elif settings.ca_file:
        remedy = f"Check that {settings.ca_file} is the authority that issued it, and has a name of its own."
    else:
        remedy = "Set mqtt.ca_file to its authority."
    cause = error.verify_message.rstrip(".")
    return BrokerError(f"The broker's certificate is not trusted: {cause}. {remedy}")


def _tls_failure(error: OSError) -> BrokerError:
    return BrokerError(
        f"TLS failed: {_cause(error)}. Check that the port speaks TLS, "
        "and whether the broker wants mqtt.certificate_file."
    )


def _explain(error: OSError) -> BrokerError:
    if isinstance(error, ssl.SSLError):
        return _tls_failure(error)
    return BrokerError(
        f"Cannot reach the broker: {_cause(error)}. Check that it is running, mqtt.url and the firewall."
    )
