"""Writing in the state folder, which the service and the commands that an administrator runs both do."""

import os
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_edge.files import replacing


def make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    make_folder(folder.parent)
    try:
        folder.mkdir(mode=0o750, exist_ok=True)
        _hand_over(folder)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Check state_dir.") from error


def write_private(path: Path, data: bytes) -> None:
    """Write a whole file that only the folder's owner can read."""
    make_folder(path.parent)
    with replacing(path) as partial:
        partial.chmod(0o600)
        partial.write_bytes(data)
        _hand_over(partial)


def _hand_over(path: Path) -> None:
    """What root makes under `sudo` goes to the folder's owner, or the service could not read it."""
    if os.name == "posix" and os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
