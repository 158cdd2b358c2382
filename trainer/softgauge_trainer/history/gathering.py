"""A table's chunks gathered into whole columns: values as numbers, the rest as written."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools
from softgauge_edge.errors import InputError
from softgauge_trainer.history.layout import Layout
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.numbers import CellReader, Cells, Style
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import Table, check_size
from softgauge_trainer.history.vocabulary import SUMMARY


@dataclass
class Gathered:
    """By column index. `summary` marks totals and the like, and the `headers` repeated among the rows."""

    parts: dict[int, list[Cells]]
    written: dict[int, pl.Series]
    summary: Bools
    words: Counter[str]
    headers: int

    def take(self, index: int) -> Cells:
        """A column of values, once: its chunks are let go, so that a table is never in memory twice."""
        return Cells(*map(np.concatenate, zip(*self.parts.pop(index), strict=True)))

    def has_value(self, indices: Iterable[int]) -> Bools:
        found = np.zeros(len(self.summary), bool)
        for index in indices:
            found |= np.concatenate([~np.isnan(part.values) for part in self.parts[index]])
        return found


def gather(
    table: Table, chunks: Iterable[pl.DataFrame], layout: Layout, styles: dict[int, Style], source: Source
) -> Gathered:
    timing = {index for block in layout.blocks if block.clock for index in block.clock.columns}
    naming = {
        index
        for block in layout.blocks
        for index in (block.tag, block.unit, *block.keys)
        if index is not None
    }
    parts: dict[int, list[Cells]] = {index: [] for index in styles}
    written: dict[int, list[pl.Series]] = {
        index: [] for index in (*timing, *naming, *chain(*layout.quality.values()))
    }
    reader = CellReader(source.missing)
    summaries, rows, headers = [], 0, 0
    for chunk in chunks:
        repeated = _repeated_headers(chunk, table, table.first_line + rows)
        headers += int(repeated.sum())
        summary = repeated | _summary_rows(chunk, layout)
        summaries.append(summary)
        rows += len(chunk)
        check_size(rows, chunk.width)
        cells = chunk.get_columns()
        data = chunk.select(pl.when(pl.Series(~summary)).then(pl.all())) if summary.any() else chunk
        for index, part in reader.read(data, styles).items():
            parts[index].append(part)
        for index, pieces in written.items():
            pieces.append(
                cells[index] if index in timing else cells[index].cast(pl.String).cast(pl.Categorical)
            )
    whole = {index: pl.concat(pieces) for index, pieces in written.items()}
    return Gathered(parts, whole, np.concatenate(summaries), reader.words, headers)


def _summary_rows(chunk: pl.DataFrame, layout: Layout) -> Bools:
    """The label is in a column of text, of times, or the first. One on most rows names the kind of export."""
    found = np.zeros(len(chunk), bool)
    timing = [index for block in layout.blocks[:1] if block.clock for index in block.clock.columns]
    for index in {0, *timing, *layout.labels[:1]} - {block.tag for block in layout.blocks}:
        if chunk.dtypes[index] == pl.String and chunk[:, index].str.contains(r"[^\x00-@TZ]").any():
            text = chunk[:, index].str.strip_chars()
            # In a column of remarks, "max load test" is no label.
            short = text.str.count_matches(" ") <= (3 if index in timing or index == 0 else 0)
            labelled = (text.str.contains(f"(?i){SUMMARY}") & short).fill_null(False).to_numpy()
            found |= labelled & (index in timing or labelled.mean() < 0.5)
    return found


def _repeated_headers(chunk: pl.DataFrame, table: Table, line: int) -> Bools:
    """Exports pasted together repeat their header. If it changes on the way, the columns do too."""
    names = [column.name for column in table.columns]
    found = np.zeros(len(chunk), bool)
    index = next((index for index, name in enumerate(names) if name), 0)
    if not names[index] or chunk.dtypes[index] != pl.String or names[index][0].isdigit():
        return found
    for row in (chunk[:, index].str.strip_chars(" \ufeff") == names[index]).arg_true():
        found[row] = True
        for cell, name in zip(chunk.row(row), names, strict=True):
            if (
                isinstance(cell, str)
                and name
                and fold(cell.strip("\ufeff")) not in fold(name)
                and names.count(cell) < 2
            ):
                raise InputError(
                    f"Line {line + row} is a new header, with {cell!r} where the first has {name!r}. "
                    "Put each table in a file of its own; they are joined by time."
                )
    return found
