"""Output files that appear whole or not at all, and never in place of a file of the user's."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from softgauge_edge.errors import InputError

_ENDS = 1 << 16
"""The bytes at each end of a text file that a signature is sought in."""


class OutputKind(NamedTuple):
    """A kind of output. Without a signature it looks like a user's file, and needs a receipt."""

    what: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None


_OUR_PAGE = rb'(?=.*(?:<meta name="generator" content="softgauge|<footer>softgauge ))'
SENSOR = OutputKind("a sensor file", (".onnx",), rb"\x0a\x09softgauge\x12")
REPORT = OutputKind("a report", (".html",), rb"\A" + _OUR_PAGE)
PAGE = OutputKind("a page", (".html", ".htm"), rb"\A(?!.*soft sensor report</title>)" + _OUR_PAGE)
"""Any but a training's report, which belongs to its sensor."""
ESTIMATES = OutputKind(
    "a file of estimates",
    (".csv", ".txt"),
    rb"\Atime,value,lower,upper,quality,reason(?:,for_time|,flags|,uncorrected)*\r?\n",
)
HISTORY = OutputKind("a history", (".csv", ".parquet"))


def check_output(
    path: Path, kind: OutputKind, inputs: Iterable[Path | str] = (), force: bool = False
) -> None:
    """Before the work starts. `force` allows replacing a file of the user's, but never one of `inputs`."""
    try:
        if path.exists() and any(read.exists() and path.samefile(read) for read in map(Path, inputs)):
            raise InputError(f"{path} is one of the files to read. Give another name for the output.")
        if path.suffix.lower() not in kind.suffixes:
            endings = " or ".join(kind.suffixes)
            raise InputError(f"The name of {kind.what} ends in {endings}, and {path} does not.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if path.exists() and path.stat().st_size and not force and not is_ours(path, kind):
            its = "a training's report" if is_ours(path, REPORT) else f"not {kind.what} that softgauge wrote"
            raise InputError(
                f"{path} is already there, and is {its}. Give another name, or --force to replace it."
            )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def is_ours(path: Path, kind: OutputKind) -> bool:
    if kind.signature is None:
        return _receipt(path).is_file() and _receipt(path).read_bytes() == _checksum(path)
    with path.open("rb") as file:
        start = file.read() if kind is SENSOR else file.read(_ENDS)
        file.seek(max(path.stat().st_size - _ENDS, file.tell()))
        return bool(re.search(kind.signature, start + file.read(), re.DOTALL))


def write_receipt(path: Path) -> None:
    """Marks a finished file as softgauge's, until it is edited or renamed. Without one it is the user's."""
    with suppress(OSError):
        _receipt(path).write_bytes(_checksum(path))


def _receipt(path: Path) -> Path:
    return path.with_name(f"{path.name}.softgauge")


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"sha256 {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends without an error."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.touch()
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def file_hash(path: Path) -> str:
    """As `sha256sum` gives it."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return ""


def file_signature(path: Path) -> object:
    """Changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
