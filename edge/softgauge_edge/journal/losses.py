"""How far the log has come, noted beside the record. A log that is older than the record then shows."""

from contextlib import suppress
from pathlib import Path

import msgspec

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError

Marks = dict[str, int]
"""By lineage, the id of each sensor's latest result or order. That of the gateway's latest note has none."""

_NAME = "marks.json"


def read_marks(record: Path) -> Marks:
    try:
        return msgspec.json.decode((record / _NAME).read_bytes(), type=Marks)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return {}


def write_marks(record: Path, marks: Marks) -> None:
    with suppress(InputError):  # The record reports a full disk.
        write_private(record / _NAME, msgspec.json.encode(marks))
