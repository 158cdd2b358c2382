"""Output files that appear whole or not at all, and never in place of a file of the user's."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from softgauge_edge.errors import InputError

_ENDS = 1 << 16
"""The bytes at each end of a text file that a signature is sought in."""


class Kind(NamedTuple):
    """A kind of output. Without a signature it looks like a user's file, and is known by its time stamp."""

    what: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None


_OUR_PAGE = rb'(?=.*(?:<meta name="generator" content="softgauge|<footer>softgauge ))'
SENSOR = Kind("a sensor file", (".onnx",), rb"\x0a\x09softgauge\x12")
REPORT = Kind("a report", (".html",), rb"\A" + _OUR_PAGE)
PAGE = Kind("a page", (".html", ".htm"), rb"\A(?!.*soft sensor report</title>)" + _OUR_PAGE)
"""Any but a training's report, which belongs to its sensor."""
ESTIMATES = Kind(
    "a file of estimates",
    (".csv", ".txt"),
    rb"\Atime,value,lower,upper,quality,reason(?:,for_time|,flags|,uncorrected)*\r?\n",
)
HISTORY = Kind("a history", (".csv", ".parquet"))


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | str] = (), force: bool = False) -> None:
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


def is_ours(path: Path, kind: Kind) -> bool:
    status = path.stat()
    if kind.signature is None:
        return status.st_mtime_ns == _stamped(status, path.name)
    with path.open("rb") as file:
        start = file.read() if kind is SENSOR else file.read(_ENDS)
        file.seek(max(status.st_size - _ENDS, file.tell()))
        return bool(re.search(kind.signature, start + file.read(), re.DOTALL))


def stamp(path: Path, name: str | None = None) -> None:
    """Marks a finished file as softgauge's, for as long as it has its present name or else `name`."""
    with suppress(OSError):
        status = path.stat()
        os.utime(path, ns=(status.st_atime_ns, _stamped(status, name or path.name)))


def _stamped(status: os.stat_result, name: str) -> int:
    """The time of writing, with a checksum of the name and size as its digits below a tenth of a second.

    It needs no second file. An edit removes it, and so does a new name, as when a copy is put aside. A file
    system that cannot keep it errs toward refusing.
    """
    checksum = zlib.crc32(os.fsencode(name), status.st_size % 2**32)
    return status.st_mtime_ns // 10**8 * 10**8 + (checksum % 499_999 * 2 + 1) * 100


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
            if path.suffix.lower() in HISTORY.suffixes:
                stamp(partial, path.name)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def file_signature(path: Path) -> object:
    """Changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
