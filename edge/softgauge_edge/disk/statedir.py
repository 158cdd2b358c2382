"""The state folder, which the service shares with the commands that an administrator runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError


class FolderInUse(InputError):
    pass


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's only gateway. The system lets go of the lock however the process ends."""
    make_folder(folder)
    try:
        if sys.platform == "win32":
            handle = os.open(folder / "lock", os.O_RDWR | os.O_CREAT)
        else:
            handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot open {folder}: {error.strerror}. Run as the service's user.") from error
    try:
        _lock(handle, folder)
        yield
    finally:
        os.close(handle)


def in_use(folder: Path) -> bool:
    """Whether a gateway is running on it."""
    if folder.is_dir():
        try:
            with holding(folder):
                pass
        except FolderInUse:
            return True
    return False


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


def append_private(path: Path, data: bytes, sync: bool = False) -> int:
    """Returns the file's new size. Raises OSError."""
    flags = getattr(os, "O_NOFOLLOW", 0)
    with open(path, "ab", opener=lambda name, mode: os.open(name, mode | flags, 0o600)) as file:
        _hand_over(path)
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())
        return file.tell()


def _lock(handle: int, folder: Path) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise FolderInUse(
            f"Another gateway is running on {folder}. Stop it, or give this one a state_dir of its own."
        ) from error


def _hand_over(path: Path) -> None:
    """What root makes under `sudo` goes to the folder's owner, or the service could not read it."""
    if os.name == "posix" and os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
