"""The top of a table: where the data starts, and which of the rows above it are names, units and titles."""

import re
from collections.abc import Sequence
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.dates import CLOCK, DATE
from softgauge_trainer.history.names import fold, is_unit, split_unit, unpadded
from softgauge_trainer.history.numbers import as_numbers, tidy
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import Column, NoDataError, Table, check_size
from softgauge_trainer.history.vocabulary import says

HEAD_ROWS = 2000
BLANK, NUMBER, STAND_IN, TIME, WORD = range(5)
_NUMBER = (
    r"^[-+(<>]?(?:(?:\d{1,3}(?:[ ,.'’]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?[-)]?"
    r"(?: ?%| [a-z°µμ][a-z°/]*[23]?)?$"
)
_ADDRESS = r"^(?:(?:25[0-5]|2[0-4]\d|1?\d\d?)(?:\.|$)){4}$"
_NO_UNIT = ("", "-", "--", "/", "—", "1", "none")

Row = Sequence[str]


class Header(NamedTuple):
    """`start` is the index of the first row of data. `found` is the header's part of the declaration."""

    columns: list[Column]
    start: int
    notes: list[str]
    found: dict[str, Any]
    titles: list[str]
    rows: dict[int, list[str]]
    """Those that name, describe or give units, by their distance from the last row of names."""


def kinds_of(cells: Sequence[str]) -> Ints:
    """What each cell holds. A stand-in is a word in the place of a number, such as Bad Input or ON."""
    text = pl.Series(cells, dtype=pl.String)
    kinds = np.full(len(text), NUMBER)
    rest = text.cast(pl.Float64, strict=False).is_null().arg_true()
    text = tidy(text.gather(rest))
    tests = {
        BLANK: text == "",
        WORD: text.str.contains(_ADDRESS),
        NUMBER: text.str.contains(_NUMBER),
        TIME: text.str.contains(CLOCK)
        | (text.str.contains(DATE) & text.str.contains(r"^\W*(?:\d|[a-z]{3,9},? )")),
        STAND_IN: text.str.contains(words.NO_VALUE) | text.is_in(list(words.STATES)),
    }
    kinds[rest.to_numpy()] = np.select([test.to_numpy() for test in tests.values()], list(tests), WORD)
    return kinds


def find_header(head: Sequence[Row], source: Source) -> Header:
    top = _Top(head, source)
    start = top.first_data_row() if source.first_row is None else source.first_row - 1
    above = {at: list(map(_clean, top.rows[at])) for at in range(top.floor, start) if top.kinds[at].any()}
    covering = {index: row for index, row in above.items() if top.covers(index)}
    units = top.units_row(covering, above) if source.unit_row is None else source.unit_row - 1
    covering.pop(units, None)
    if source.header_rows is None:
        names = top.name_rows(covering, {index: row for index, row in above.items() if index != units})
    else:
        names = [number - 1 for number in source.header_rows]
    if not names and source.header_rows is None and start - 1 in above and not top.measures(start - 1):
        # Names for too few columns, as where decimal commas have split the cells. The rows will not fit them.
        given = sum(map(bool, above[start - 1]))
        if given == len(head[start - 1]) > 1 and 2 * given >= len(head[start]):
            names = [start - 1]

    notes = [] if names else ["There is no header, so the columns are named by their position."]
    for index in [index for index in above if index not in (*names, units)][-5:]:
        role = "describes the columns" if index in covering else "is not data"
        notes.append(f"Line {index + 1} {role}: {' '.join(filter(None, above[index]))[:60]!r}.")
    found = {"header_rows": tuple(at + 1 for at in names), "unit_row": units + 1, "first_row": start + 1}
    titles = [" ".join(filter(None, row)) for row in top.rows[: min(names, default=start)]]
    rows = {at - max(names): above[at] for at in above if names and (at in covering or at in (*names, units))}
    return Header(top.columns(names, units, covering), start, notes, found, titles, rows)


def repeated_headings(chunk: pl.DataFrame, table: Table, line: int) -> Bools:
    """Exports pasted together repeat their heading. If any word of it changes, the columns do too."""
    found, seen = np.zeros(len(chunk), bool), set()
    names = list(zip(table.heading.get(0, ()), chunk, strict=False))
    keys = [
        (name, cells) for name, cells in names if cells.dtype == pl.String and name and not name[0].isdigit()
    ]
    places = {at for name, cells in keys[:3] for at in (cells.str.strip_chars(" \ufeff") == name).arg_true()}
    for place, (offset, first) in product(sorted(places), table.heading.items()):
        if not 0 <= place + offset < len(chunk):
            continue
        row = tuple(_clean(cell or "") for cell in chunk.row(place + offset))
        if (offset, row) not in seen:
            pairs = list(zip(row, kinds_of(row), first, kinds_of(first), strict=False))
            if any(kind in (NUMBER, TIME) and was in (BLANK, WORD) for _, kind, _, was in pairs):
                continue  # a row of data
            for cell, kind, name, was in pairs:
                if kind == was == WORD and fold(cell) != fold(name):
                    raise InputError(
                        f"Line {line + place + offset} is a new header, with {cell!r} where the first has "
                        f"{name!r}. Put each table in a file of its own; they are joined by time."
                    )
            seen.add((offset, row))
        found[place + offset] = True
    return found


def _clean(cell: str) -> str:
    return unpadded(unpadded(cell).removeprefix("# "))


class _Top:
    """A table's first rows. Those further down show which columns hold times, and which numbers."""

    def __init__(self, head: Sequence[Row], source: Source) -> None:
        width = max(map(len, head), default=0)
        check_size(len(head), width)
        self._declared = max([*(source.header_rows or ()), source.unit_row or 0])
        if source.first_row and source.first_row <= self._declared:
            raise InputError("`first_row` must lie below `header_rows` and `unit_row`.")
        known = source.first_row - 1 if source.first_row else self._declared
        head = head[: known + max(50, 500_000 // max(width, 1))]
        self.rows = [[*row, *[""] * (width - len(row))] for row in head]
        self.kinds = kinds_of([cell for row in self.rows for cell in row]).reshape(len(head), width)
        bearing = np.flatnonzero(np.isin(self.kinds, (NUMBER, TIME)).any(axis=1))
        if not len(bearing):
            raise NoDataError("It has no rows of numbers. Check that the export finished.")
        if bearing[-1] < known:
            raise InputError(f"Its first {len(head):,} rows have no numbers below row {known}.")
        self.floor = _settings_end(self.kinds, bearing)
        bearing = bearing[bearing >= max(self.floor, known)]
        self._body = bearing[len(bearing) // 3 :]
        counts = np.stack([(self.kinds[self._body] == kind).sum(axis=0) for kind in range(5)])
        self.timing: Bools = counts[TIME] > counts[NUMBER:].sum(axis=0) / 3
        self.numeric: Bools = ~self.timing & (counts[NUMBER] + counts[STAND_IN] > counts[WORD])

    def first_data_row(self) -> int:
        kinds, timing, numeric = self.kinds, self.timing, self.numeric
        numbers, text = (kinds[:, numeric] == NUMBER).sum(axis=1), (kinds[:, numeric] == WORD).sum(axis=1)
        heading = (kinds[:, timing | numeric] == WORD).sum(axis=1) > (timing | numeric).sum() / 2
        heading[: self.floor] = False
        if timing.any():
            fits = (kinds[:, timing] == TIME).any(axis=1) & ~(kinds[:, timing] == WORD).any(axis=1)
        else:
            # Above the names, one word makes a row a header. Below them, it is one bad cell.
            below = np.concatenate([[False], np.logical_or.accumulate(heading)[:-1]])
            fits = (numbers > 0) & ((text == 0) | (below & (numbers >= text) & (kinds[:, 0] != WORD)))
            first = int(np.argmax(fits))
            fits[first] &= below[first] or not self._numbers_columns(first)
            if ((kinds[self.floor : first + 1] == TIME).sum(axis=1) > max(2, numeric.sum() / 2)).any():
                raise InputError("Its times run across the top. Transpose it, so that each row is one time.")
        fits[: max(self.floor, self._declared)] = False
        # Details of the export, such as its date, can look like a short row of data above the names.
        filled = (kinds != BLANK).sum(axis=1)
        for index in np.flatnonzero(heading)[:50]:
            early = np.flatnonzero(fits[:index])
            if len(early) and (filled[early] < filled[index]).all() and fits[index:].sum() > len(early) < 20:
                fits[:index] = False
        for index in np.flatnonzero(fits):
            # A tag that is down says so in the same words as the next. Names and units differ.
            cells = {_clean(self.rows[index][at]) for at in np.flatnonzero(numeric & (kinds[index] == WORD))}
            if numbers[index] or not (len(cells) > max(1, numeric.sum() / 2) or any(map(is_unit, cells))):
                return int(index)
        raise NoDataError("It has no rows of numbers below its header. Check that the export finished.")

    def covers(self, index: int) -> bool:
        """Whether a row could name the columns: a title has too few cells, and a header no measurements."""
        filled, numeric = self.kinds[index] != BLANK, self.numeric
        enough = filled.sum() >= numeric.sum() or filled[numeric].sum() > numeric.sum() / 2
        times = [self.rows[index][at] for at in np.flatnonzero(numeric & (self.kinds[index] == TIME))]
        # Beside dates, different times of day name columns, as on a sheet of shifts.
        hours = {cell for cell in times if re.search(CLOCK, cell)}
        detail = any(cell.strip().endswith(":") for cell in compress(self.rows[index], self.timing))
        detail &= bool((self.kinds[index, numeric] == NUMBER).any())
        return bool(enough and not detail and len(hours) == len(times) != 1 and not self.measures(index))

    def measures(self, index: int) -> bool:
        """Whether most of a row's cells are numbers like those below them."""
        places = np.flatnonzero(self.numeric & (self.kinds[index] == NUMBER))
        if len(places) <= self.numeric.sum() / 2 or self._numbers_columns(index) or _timely(self.rows[index]):
            return False
        own, *below = (
            as_numbers(pl.Series([self.rows[row][at] for at in places])).to_numpy()
            for row in (index, *self._body[:50])
        )
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        margin = np.maximum(high - low, np.abs(high) / 2)
        return bool(np.mean((own >= low - margin) & (own <= high + margin)) > 0.5)

    def _numbers_columns(self, index: int) -> bool:
        """As pandas does from 0, and beside times a logger from 1."""
        cells = [
            cell.strip() for cell, numeric in zip(self.rows[index], self.numeric, strict=True) if numeric
        ]
        counting = [str(number) for number in range(len(cells) + 1)]
        cells = list(filter(None, cells))
        return len(cells) > 2 and (
            cells == counting[: len(cells)] or (bool(self.timing.any()) and cells == counting[1:])
        )

    def _over_numbers(self, row: Row) -> list[str]:
        return [cell for cell, numeric in zip(row, self.numeric, strict=True) if numeric and cell]

    def units_row(self, covering: dict[int, list[str]], above: dict[int, list[str]]) -> int:
        """The first that is labelled so, or that lies below a row of names and is mostly units. Else -1."""
        for index, row in above.items():
            cells = self._over_numbers(row)
            labelled = any(says(words.UNIT, cell) for cell in compress(row[:3], ~self.numeric))
            if labelled and any(map(is_unit, cells)) and covering.keys() - {index}:
                return index
            earlier = [other for before, other in covering.items() if before < index]
            # Beside the word "time", T, pH and F are names.
            named = _timely(row) and not any(map(_timely, earlier)) and all(len(cell) < 3 for cell in cells)
            units = [cell in _NO_UNIT or cell[0] in "([" or is_unit(cell) for cell in cells]
            if earlier and cells and not named and np.mean(units) >= 0.5:
                return index
        return -1

    def name_rows(self, covering: dict[int, list[str]], above: dict[int, list[str]]) -> list[int]:
        """The likeliest row, with those near it for as long as they tell more columns apart."""
        if not covering:
            return []

        wanted = ~self.timing
        wanted[0] = self.numeric[0]  # there a header row may say what it is

        def told_apart(rows: list[int]) -> int:
            return len(set(compress(self._joined(rows), wanted)) - {""})

        rows = [max(covering, key=lambda index: self._merit(index, covering[index]))]
        others = [index for index, row in above.items() if any(row[1:]) and not self.measures(index)]
        others = sorted(others, key=lambda index: (abs(index - rows[0]), index < rows[0]))[:5]
        while (
            best := max([rows, *(sorted({*rows, other}) for other in others)], key=told_apart)
        ) is not rows:
            rows = best
        return rows

    def _merit(self, index: int, row: Row) -> tuple[float, ...]:
        """How likely a row is to hold the names. Of equals, the first is taken."""
        cells = self._over_numbers(row)
        full = len(cells) >= self.numeric.sum() * 0.8
        worded = {cell for cell, kind in zip(row, self.kinds[index], strict=True) if kind in (WORD, STAND_IN)}
        return (
            full and self.timing[0] and says(words.TAG, row[0]) and len(set(cells)) == len(cells),
            full and _timely(row),
            len(worded & set(cells)),
            sum(bool(re.fullmatch(r"[!-~]+", cell)) for cell in cells),
            sum(map(bool, row)),
        )

    def _joined(self, indices: Sequence[int]) -> list[str]:
        """Each column's cells in these rows. A merged cell has its text at the left."""
        rows = [list(map(_clean, self.rows[index])) for index in indices]
        names, spanning = [], [""] * len(rows)
        for at, timing in enumerate(self.timing):
            parts: list[str] = []
            for level, row in enumerate(rows):
                if row[at] or not any(lower[at] for lower in rows[level + 1 :]):
                    spanning[level:] = [row[at]] + [""] * (len(rows) - level - 1)
                parts.append(spanning[level])
                if says(words.TIME, spanning[level]):
                    spanning[level] = ""
            parts = list(dict.fromkeys(filter(None, parts)))
            plain = [part for part in parts if says(words.TIME if timing else words.VALUE, part)]
            telling = plain[-1:] if timing else [part for part in parts if part not in plain]
            names.append(" ".join(telling or parts))
        for row in self.rows[self.floor : min(indices, default=0)][::-1][:2]:
            for at, cell in enumerate(map(_clean, row) if any(row[1:]) else ()):
                # A cell that is merged downwards has its text at the top.
                if not names[at] and (says(words.TIME, cell) or not (self.numeric[at] or self.timing[at])):
                    names[at] = cell
        for at in np.flatnonzero(self.timing[:-1] & self.numeric[1:]).tolist():
            if not names[at + 1] and not says(words.TIME, names[at]):  # a block, named above its times
                names[at : at + 2] = "", names[at]
        return names

    def columns(self, names: Sequence[int], units: int, covering: dict[int, list[str]]) -> list[Column]:
        rows = {index: list(map(_clean, self.rows[index])) for index in names} | covering
        # Above the names, a row that begins in the first column is a title or a detail of the export.
        labelling = [
            index
            for index in covering
            if index not in names and (index > min(names, default=0) or not rows[index][0])
        ]
        columns = []
        for at, name in enumerate(self._joined(names)):
            aliases = tuple(row[at] for row in rows.values() if row[at] not in ("", name))
            labels = tuple(rows[index][at] for index in labelling if self.kinds[index, at] == WORD)
            written = re.sub(r"^[(\[](.*)[)\]]$", r"\1", _clean(self.rows[units][at])) if units >= 0 else ""
            given = [None if written.lower() in _NO_UNIT else written]
            given += [split_unit(text)[1] for text in (name, *aliases)]
            columns.append(Column(name, next(filter(None, given), None), aliases, labels))
        return columns


def _timely(row: Row) -> bool:
    return any(says(words.TIME, cell) for cell in row)


def _settings_end(kinds: Ints, bearing: Ints) -> int:
    """Where the table starts, if it has settings above it: rows that each begin with their own label.

    A long table's rows may begin with a word too, but then all of them do.
    """
    unlabelled = bearing[kinds[bearing, 0] != WORD]
    if (
        not len(unlabelled)
        or unlabelled[0] == bearing[0]
        or np.mean(kinds[bearing[bearing >= unlabelled[0]], 0] == WORD) > 0.5
    ):
        return 0
    last = int(bearing[bearing < unlabelled[0]][-1])
    words_below = (kinds[last + 1 : unlabelled[0]] == WORD).sum(axis=1)
    return last + 1 if words_below.max(initial=0) >= np.count_nonzero(kinds[unlabelled[0]]) > 1 else 0
