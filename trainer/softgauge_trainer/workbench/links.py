"""Running a gateway's commands: over SSH, or on this computer."""

import base64
import hashlib
import io
import logging
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

import paramiko

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench.site import GatewayAddress

CONNECTING, PATIENCE, KEEPALIVE = 8, 600, 20
"""Seconds."""
SESSIONS = 6
"""At once, of the ten that OpenSSH allows a connection."""
NOT_FOUND = 127

logging.getLogger("paramiko").addHandler(logging.NullHandler())


class PasswordNeeded(InputError):
    pass


class CommandLink(Protocol):
    def run(self, arguments: Sequence[str], given: bytes, output: IO[bytes]) -> tuple[int, str]:
        """Of `softgauge-edge`: its exit status, and what it wrote to standard error."""


class LocalLink:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def run(self, arguments: Sequence[str], given: bytes, output: IO[bytes]) -> tuple[int, str]:
        # With -P, no file of the folder is taken for a module.
        program = [sys.executable, "-P", "-X", "utf8", "-c", "from softgauge_edge.cli import main; main()"]
        with tempfile.TemporaryFile() as printed:
            ended = subprocess.run(
                [*program, *arguments], input=given, stdout=printed, stderr=subprocess.PIPE, cwd=self._folder
            )
            printed.seek(0)
            shutil.copyfileobj(printed, output)
        return ended.returncode, ended.stderr.decode(errors="replace")


class SshLink:
    """Logs in with the user's keys, or with a password that is held only for as long as the process runs."""

    def __init__(self, address: GatewayAddress, password: str | None = None) -> None:
        self._address, self._password = address, password
        self._client, self._connecting = paramiko.SSHClient(), threading.Lock()
        self._sessions = threading.Semaphore(SESSIONS)
        self._refused = False
        try:
            kind, key = address.host_key.split()
            pinned = paramiko.PKey.from_type_string(kind, base64.b64decode(key))
        except (ValueError, paramiko.SSHException, paramiko.pkey.UnknownKeyType) as error:
            raise InputError(f"{address.name} has no usable host key. Remove it and add it again.") from error
        known_as = address.host if address.port == 22 else f"[{address.host}]:{address.port}"
        self._client.get_host_keys().add(known_as, kind, pinned)

    def run(self, arguments: Sequence[str], given: bytes, output: IO[bytes]) -> tuple[int, str]:
        address = self._address
        try:
            with self._sessions, self._transport().open_session(timeout=CONNECTING) as channel:
                channel.settimeout(PATIENCE)
                channel.exec_command(shlex.join([address.program, *arguments]))
                _feed(channel, given)
                while printed := channel.recv(io.DEFAULT_BUFFER_SIZE * 32):
                    output.write(printed)
                errors = channel.makefile_stderr().read().decode(errors="replace")
                status = channel.recv_exit_status()
        except (OSError, EOFError, paramiko.SSHException) as error:
            self._client.close()
            raise _unreachable(address, error) from error
        if status < 0:
            raise InputError(f"The link to {address.name} broke. Look whether the command took effect.")
        if status == NOT_FOUND:
            raise InputError(f"{address.host} has no {address.program}. Install softgauge on it first.")
        return status, errors

    def _transport(self) -> paramiko.Transport:
        with self._connecting:
            transport = self._client.get_transport()
            if not (transport and transport.is_authenticated()):
                self._log_in()
                transport = self._client.get_transport()
                assert transport
                transport.set_keepalive(KEEPALIVE)
            return transport

    def _log_in(self) -> None:
        """A refused login is not tried again, since that could lock the account."""
        address = self._address
        refusal = PasswordNeeded(f"{address.host} did not let {address.user} in. Give the password.")
        if self._refused:
            raise refusal
        key = Path(address.key_file).expanduser()
        if address.key_file and not key.is_file():
            raise InputError(f"There is no key file {key}.")
        try:
            self._client.connect(
                address.host,
                address.port,
                address.user,
                self._password,
                key_filename=str(key) if address.key_file else None,
                look_for_keys=not (address.key_file or self._password),
                allow_agent=not (address.key_file or self._password),
                timeout=CONNECTING,
                banner_timeout=CONNECTING,
            )
        except paramiko.BadHostKeyException as error:
            self._client.close()
            raise InputError(
                f"{address.host} shows another host key than the pinned one, so it may be another machine. "
                "If it was installed afresh, remove the gateway here and add it again."
            ) from error
        except paramiko.SSHException as error:
            transport = self._client.get_transport()
            self._refused = bool(transport and transport.is_active())
            self._client.close()
            if self._refused or isinstance(error, paramiko.AuthenticationException):
                raise refusal from error
            raise


def offered_key(address: GatewayAddress) -> str:
    """The host key that the machine shows, before anything is sent to it."""
    try:
        with (
            socket.create_connection((address.host, address.port), CONNECTING) as connection,
            paramiko.Transport(connection) as transport,
        ):
            transport.start_client(timeout=CONNECTING)
            key = transport.get_remote_server_key()
    except (OSError, EOFError, UnicodeError, paramiko.SSHException) as error:
        raise _unreachable(address, error) from error
    return f"{key.get_name()} {key.get_base64()}"


def fingerprint(host_key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    hashed = hashlib.sha256(base64.b64decode(host_key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(hashed).decode().rstrip('=')}"


def _feed(channel: paramiko.Channel, given: bytes) -> None:
    """A command that refuses at once reads nothing, and its message is then what matters."""
    try:
        channel.sendall(given)
        channel.shutdown_write()
    except OSError:
        if not channel.exit_status_ready():
            raise


def _unreachable(address: GatewayAddress, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error) or "no answer"
    return InputError(f"Cannot reach {address.host} by SSH on port {address.port}: {cause.rstrip('.')}.")
