"""A table's chunks gathered into whole columns, before any but the times have a meaning."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.header import BLANK, NUMBER, STAND_IN, WORD, kinds_of, repeated_headings
from softgauge_trainer.history.names import listed
from softgauge_trainer.history.numbers import Cells, Style, check_characters, number_styles, read_cells
from softgauge_trainer.history.quality import quality_stem
from softgauge_trainer.history.source import COLUMN_KEYS, Source
from softgauge_trainer.history.table import Column, Table, check_size, spellings_of

_BATCH_CELLS = 500_000
_MOST_WORDS = 1000


class Sheet:
    """Columns by index. Times and columns of words are kept as `written`, and the others only as numbers.

    `summary` marks the totals and repeated headers among the rows. `words` counts the cells without a value.
    """

    def __init__(self, table: Table, first: pl.DataFrame, timing: Sequence[int], source: Source) -> None:
        self.table, self.columns, self.notes, self._source = table, table.columns, table.notes, source
        self.words: Counter[str] = Counter()
        others = [index for index in range(first.width) if index not in timing]
        worded = set(_worded(first, {index: self.columns[index] for index in others}))
        skipped, *declared = (table.indices(getattr(source, key) or (), key) for key in COLUMN_KEYS)
        worded.update(*declared)
        if both := worded & set(timing):
            raise InputError(f"{listed(table.names(both))} holds the times, and cannot be declared as more.")
        unread = set(skipped) - worded - set(timing)
        check_characters(first.head(200), table.names(range(first.width)))
        self.styles = self._styles(
            {i: first[:20_000, i] for i in others if i not in worded and i not in unread}
        )

        parts: dict[int, list[Cells]] = {index: [] for index in self.styles}
        pieces: dict[int, list[pl.Series]] = {index: [] for index in (*timing, *worded)}
        summaries: list[Bools] = []
        for chunk in chain([first], table.chunks):
            done = sum(map(len, summaries))
            check_size(done + len(chunk), chunk.width)
            summary = repeated_headings(chunk, table, table.first_line + done)
            for index in {0, *timing} - worded:
                summary |= is_summary(chunk[:, index])
            summaries.append(summary)
            if summary.any():
                chunk = chunk.select(pl.when(pl.Series(~summary)).then(pl.all()))
            columns = chunk.get_columns()
            for index, cells in self._read({index: columns[index] for index in parts}):
                parts[index].append(cells)
            for index, kept in pieces.items():
                kept.append(
                    columns[index] if index in timing else columns[index].cast(pl.String).cast(pl.Categorical)
                )
        self.summary = np.concatenate(summaries)
        self.written = {index: pl.concat(kept) for index, kept in pieces.items()}
        self.written |= dict.fromkeys(unread, pl.repeat(None, len(self.summary), dtype=pl.String, eager=True))
        # Each column's chunks are let go as it is joined, so that a table is never in memory twice.
        self._cells = {i: Cells(*map(np.concatenate, zip(*parts.pop(i), strict=True))) for i in self.styles}

    def _styles(self, samples: Mapping[int, pl.Series]) -> dict[int, Style]:
        found, names = self.table.found, self.table.names(range(len(self.columns)))
        decimal = self._source.decimal or found.get("decimal")
        styles = number_styles(samples, names, decimal, found.get("separator") == ";")
        if {style.mark for style in styles.values()} == {","}:
            found["decimal"] = "comma"
        return styles

    def _read(self, columns: Mapping[int, pl.Series]) -> Iterable[tuple[int, Cells]]:
        """Columns of one style and type are read end to end, as there may be thousands of short ones."""
        groups: dict[object, list[int]] = {}
        for index, column in columns.items():
            groups.setdefault(
                (self.styles[index], column.dtype, index * len(column) // _BATCH_CELLS), []
            ).append(index)
        for indices in groups.values():
            text = pl.concat([columns[index] for index in indices])
            cells = read_cells(text, self.styles[indices[0]], self._source.missing)
            self._count_words(text, cells)
            for index, rows in zip(indices, np.arange(len(text)).reshape(len(indices), -1), strict=True):
                yield index, cells.take(rows)

    def _count_words(self, text: pl.Series, cells: Cells) -> None:
        invalid = text.gather(np.flatnonzero(np.isnan(cells.values) & ~cells.blank)).cast(pl.String)
        for word, count in invalid.str.strip_chars().alias("word").value_counts().iter_rows():
            self.words[word if word in self.words or len(self.words) < _MOST_WORDS else "…"] += count

    def cells(self, index: int) -> Cells:
        """Any column but the times, as values."""
        if index not in self._cells:
            spellings, which = spellings_of(self.written[index])
            self.styles |= self._styles({index: spellings.head(20_000)})
            read = read_cells(spellings, self.styles[index], self._source.missing)
            self._cells[index] = read.take(which)
            self._count_words(self.written[index], self._cells[index])
        return self._cells[index]

    def entries(self, index: int) -> pl.Series:
        """Any column, as labels."""
        if index in self.written:
            return self.written[index]
        numbers = pl.Series(self._cells[index].values, nan_to_null=True)
        return numbers.cast(pl.Int64, strict=False) if self.is_whole(index) else numbers

    def is_whole(self, index: int) -> bool:
        """Whether it holds words or whole numbers, as a column of labels or codes does."""
        if index in self.written:
            return True
        values = self._cells[index].values
        return not ((values[:100] % 1 > 0).any() or (values % 1 > 0).any() or np.isnan(values).all())

    def holds_values(self, index: int) -> bool:
        """Numbers or states, however seldom: a tag that is down says so in a word or two of its own."""
        if index not in self.written:
            return not self._cells[index].blank.all()
        spellings = self.written[index].drop_nulls().unique(maintain_order=True).cast(pl.String)
        kinds = kinds_of(spellings.gather_every(len(spellings) // 2000 + 1).to_list())
        numbers, stand_ins, text = (
            int(np.sum(test)) for test in (kinds == NUMBER, kinds == STAND_IN, kinds > STAND_IN)
        )
        return numbers + stand_ins > text or (numbers > 0 and text <= 2)

    def rows(self, marked: Bools | Ints) -> str:
        """Such as `3 rows, the first at line 17`."""
        count, line = int(marked.sum()), self.table.first_line + int(np.argmax(marked))
        return f"line {line}" if count == 1 else f"{count:,} rows, the first at line {line}"


def _worded(first: pl.DataFrame, wanted: Mapping[int, Column]) -> list[int]:
    """The columns that begin blank, with more words than numbers, or with codes such as 007 or 6A."""
    columns = first.get_columns()
    samples = {index: columns[index].drop_nulls() for index in wanted if columns[index].dtype == pl.String}
    texts = {index: cells.gather_every(len(cells) // 41 + 1).to_list() for index, cells in samples.items()}
    kinds = kinds_of([cell for text in texts.values() for cell in text])
    worded = []
    for index, text in texts.items():
        own, kinds = kinds[: len(text)], kinds[len(text) :]
        named = wanted[index].says(words.TAG, words.EQUIPMENT) or quality_stem(wanted[index].header)
        coded = named or WORD in own or any(re.match(r"0\d", cell) for cell in text)
        codes = (coded and all(map(str.isalnum, text))) or (named and _spelled_apart(samples[index]))
        if codes or np.sum(own == NUMBER) <= np.sum(own != BLANK) / 2:
            worded.append(index)
    return worded


def _spelled_apart(cells: pl.Series) -> bool:
    """Whether a few entries come again and again, of which two are one number, as 1.1 and 1.10 are."""
    spellings = cells.str.strip_chars().unique()
    numbers = spellings.cast(pl.Float64, strict=False).drop_nulls()
    return len(spellings) <= len(cells) / 3 and numbers.n_unique() < len(numbers)


def is_summary(cells: pl.Series, most_spaces: int = 3) -> Bools:
    """The rows labelled as a total, an average or the like."""
    if cells.dtype != pl.String or not cells.str.contains(r"[^\x00-@TZ]").any():
        return np.zeros(len(cells), bool)
    text = cells.str.strip_chars()
    labelled = text.str.contains(f"(?i){words.SUMMARY}") & (text.str.count_matches(" ") <= most_spaces)
    return labelled.fill_null(False).to_numpy()
