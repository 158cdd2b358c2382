"""Rows and columns as a file has them, before they are given a meaning."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from softgauge_edge.errors import InputError

MOST_COLUMNS = 20_000
MOST_ROWS = 50_000_000
MOST_CELLS = 600_000_000


@dataclass(frozen=True)
class Column:
    """`name` is empty where the header has none. `aliases` come from the other header rows."""

    name: str
    unit: str | None = None
    aliases: tuple[str, ...] = ()


@dataclass
class Table:
    """The chunks hold the rows below the header, one column for each of `columns`. Empty cells are null."""

    columns: list[Column]
    chunks: Iterator[pl.DataFrame]
    first_line: int = 1
    semicolons: bool = False
    notes: list[str] = field(default_factory=list)


class NoDataError(InputError):
    """There is no table of values here, which is no fault in one sheet among several."""


def check_size(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS or rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise InputError(
            f"It has about {rows:,.0f} rows of {columns:,} columns. The limits are {MOST_ROWS:,} rows, "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Export fewer tags or a shorter time."
        )


def share_matching(cells: pl.Series, pattern: str) -> float:
    """The share of the cells with text in them that match, in lower case."""
    text = cells.cast(pl.String).drop_nulls().str.strip_chars(" \t\"'=[]").str.to_lowercase()
    text = text.filter(text != "")
    return int(text.str.contains(pattern).sum()) / max(len(text), 1)
