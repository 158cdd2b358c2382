"""A file to read, with what cannot be told from its contents."""

from pathlib import Path
from typing import Literal

import msgspec

DateOrder = Literal["dmy", "mdy", "ymd"]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Also a recipe's `[[data]]` table. What is left out is worked out from the file."""

    path: Path
    timezone: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    missing: tuple[float | str, ...] = ()
    sheet: str | None = None
    decimal: Literal["point", "comma"] | None = None
    time_column: str | None = None
    change_only: bool | None = None
    map: dict[str, str] = {}
    """From the sensor's name for a tag to the file's."""
    shifts: dict[str, str] | None = None
    """Each shift's hours, such as 00:00-08:00. Empty says that the file has no shifts."""
