"""What the audit log says of one sensor, under whatever names it has had."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from softgauge_edge.errors import InputError


class Line(msgspec.Struct):
    time: str
    event: str
    sensor: str = ""
    model: str = ""
    previous: str = ""


def lines_about(state_dir: Path, name: str) -> Iterator[Line]:
    """The newest first."""
    for path in sorted((state_dir / "audit").glob("*.jsonl"), reverse=True):
        try:
            texts = path.read_bytes().splitlines()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Run as the service's user.") from error
        for text in reversed(texts):
            with suppress(msgspec.DecodeError):
                if (line := msgspec.json.decode(text, type=Line)).sensor == name:
                    yield line
                    name = line.previous if line.event == "renamed" else name


def earlier_names(state_dir: Path, name: str) -> Iterator[str]:
    """The latest first."""
    return (line.previous for line in lines_about(state_dir, name) if line.event == "renamed")
