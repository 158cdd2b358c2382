"""Rows and columns as a file has them, before they are given a meaning."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
import psutil

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.vocabulary import says

MOST_COLUMNS = 20_000
MOST_ROWS = 50_000_000
MOST_CELLS = 600_000_000
CELL_BYTES, ROW_BYTES = 12, 150


@dataclass(frozen=True)
class Column:
    """`header` may be empty, or the same as another's. `name` is the column's alone.

    `aliases` come from the other header rows, and `labels` are those that may tell two series apart.
    """

    header: str
    unit: str | None = None
    aliases: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    name: str = ""

    def says(self, *words: re.Pattern[str]) -> bool:
        return any(says(word, self.header) for word in words)


@dataclass
class Table:
    """The chunks hold the rows below the header, one column for each of `columns`. Empty cells are null.

    `found` gathers the keys of the table's `Source` as they are worked out.
    """

    columns: list[Column]
    chunks: Iterator[pl.DataFrame]
    first_line: int = 1
    notes: list[str] = field(default_factory=list)
    found: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    titles: Sequence[str] = ()
    heading: dict[int, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        written, taken = {column.header for column in self.columns}, set()
        for index, column in enumerate(self.columns):
            name, number = column.header or f"column_{index + 1}", 1
            while name in taken or (name in written and name != column.header):
                number += 1
                name = f"{column.header or 'column'}_{number}"
            taken.add(name)
            self.columns[index] = replace(column, name=name)

    def names(self, indices: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.columns[index].name for index in indices)

    def indices(self, names: Iterable[str], key: str) -> list[int]:
        """Of the columns that the declaration's `key` names."""
        known: Sequence[str] = [column.name for column in self.columns]
        places = {fold(name): index for index, name in enumerate(known)}
        places |= {name: index for index, name in enumerate(known)}
        indices = []
        for name in names:
            if (index := places.get(name, places.get(fold(name)))) is None:
                raise InputError(f"There is no column {name!r} for `{key}`.{suggest(name, known)}")
            indices.append(index)
        return list(dict.fromkeys(indices))


class NoDataError(InputError):
    """There is no table of values here, which is no fault in one sheet among several."""


def check_size(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS or rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise InputError(
            f"It has about {rows:,.0f} rows of {columns:,} columns. The limits are {MOST_ROWS:,} rows, "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Export fewer tags or a shorter time."
        )


def check_memory(needed: float) -> None:
    """Beforehand, since polars ends the process when memory runs out, and so does the kernel."""
    process, free = psutil.Process(), psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, limit - process.memory_info().vms)
    if needed > free:
        raise InputError(
            f"Reading it takes about {needed / 1e9:.1f} GB more memory, and {free / 1e9:.1f} GB is free. "
            "Export fewer tags or a shorter time."
        )


def share_matching(cells: pl.Series, pattern: str) -> float:
    """The share of the cells with text in them that match, in lower case."""
    text = cells.cast(pl.String).drop_nulls().str.strip_chars(" \t\"'=[]").str.to_lowercase()
    text = text.filter(text != "")
    return int(text.str.contains(pattern).sum()) / max(len(text), 1)


def spellings_of(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct texts in order of appearance, and which of them each cell has. A blank's is empty."""
    cells = cells.cast(pl.String).fill_null("")
    spellings = cells.unique(maintain_order=True)
    return spellings, cells.cast(pl.Enum(spellings)).to_physical().to_numpy()
