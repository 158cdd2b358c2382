"""Passwords. The configuration says where one is kept and never holds it, so printing settings is safe."""

import os
from pathlib import Path

from msgspec import Struct

from softgauge_edge.errors import InputError


class Login(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that `[opcua]` and `[mqtt]` share."""

    username: str | None = None
    password_file: Path | None = None
    password_credential: str | None = None
    """The name of a systemd credential."""
    allow_clear_password: bool = False

    def __post_init__(self) -> None:
        if self.password_file and self.password_credential:
            raise ValueError("give either password_file or password_credential, not both")
        if self.has_password and not self.username:
            raise ValueError("a password needs a username")

    @property
    def has_password(self) -> bool:
        return bool(self.password_file or self.password_credential)

    def read_password(self) -> str | None:
        path = credential_path(self.password_credential) if self.password_credential else self.password_file
        if path is None:
            return None
        try:
            password = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise InputError(f"Cannot read the password in {path}: {error.strerror}.") from error
        except UnicodeDecodeError:
            # The decoder's own message quotes the secret's bytes.
            raise InputError(f"The password in {path} is not UTF-8 text. Save it as UTF-8.") from None
        if not password:
            raise InputError(f"{path} is empty. Put the password in it, on one line.")
        return password


def credential_path(name: str) -> Path:
    """Where systemd put the credential of that name for this service."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if not folder:
        raise InputError(
            f"The credential {name!r} exists only under systemd. Give the unit LoadCredential={name}:FILE, "
            "or set CREDENTIALS_DIRECTORY to a folder that holds a file of that name."
        )
    return Path(folder) / name
