"""A file to read, and the declaration of its layout."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

DateOrder = Literal["dmy", "mdy", "ymd"]
COLUMN_KEYS = ("skip_columns", "series_columns", "unit_columns", "quality")
LAYOUT_KEYS = ("separator", "header_rows", "unit_row", "first_row", "time_column", "day_start", *COLUMN_KEYS)
DAY_START = r"^-?(?:[01]?\d|2[0-3]):[0-5]\d$"
RowNumber = Annotated[int, msgspec.Meta(ge=1)]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Also a recipe's `[[data]]` table. What is left out is worked out from the file."""

    path: Path
    timezone: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    missing: tuple[float | str, ...] = ()
    sheet: str | None = None
    decimal: Literal["point", "comma"] | None = None
    time_column: str | tuple[str, ...] | None = None
    """A list is exactly the columns that tell the time. One name may find its time of day beside it."""
    day_start: Annotated[str, msgspec.Meta(pattern=DAY_START)] | None = None
    """When the day of a date begins. Negative is before midnight."""
    change_only: bool | None = None
    map: dict[str, str] = {}
    """From the sensor's name for a tag to the file's."""
    shifts: dict[str, str] | None = None
    """Each shift's hours, such as 00:00-08:00. Empty says that the file has no shifts."""
    separator: Annotated[str, msgspec.Meta(pattern=r"^[\t !#-~]$")] | None = None
    header_rows: tuple[RowNumber, ...] | None = None
    """The rows whose cells, joined, name the columns."""
    unit_row: Annotated[int, msgspec.Meta(ge=0)] | None = None
    first_row: RowNumber | None = None
    series_columns: tuple[str, ...] | None = None
    """The columns whose entries name the series that a row belongs to."""
    unit_columns: tuple[str, ...] | None = None
    quality: dict[str, tuple[str | int, ...]] | None = None
    """Each quality column, with its entries that mean good."""
    skip_columns: tuple[str, ...] | None = None
    suffix: str | None = None
    """Added to each tag's name. Tags that then have one name are one series, whatever their values."""

    def as_toml(self) -> str:
        import tomlkit

        table = tomlkit.table()
        for key, value in msgspec.to_builtins(self, enc_hook=Path.as_posix).items():
            if isinstance(value, dict) and len(value) < 4:
                entries, value = value, tomlkit.inline_table()
                value.update(entries)
            table[key] = value
        return tomlkit.dumps({"data": [table]}).strip()
