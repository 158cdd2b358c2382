"""The top of a table: where the data starts, and which of the rows above it are names, units and titles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.dates import CLOCK, DATE
from softgauge_trainer.history.names import is_unit, split_unit, unpadded
from softgauge_trainer.history.numbers import tidy
from softgauge_trainer.history.table import Column, NoDataError, check_size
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
    """`start` is the index of the first row of data, and `names` that of the row of names."""

    columns: list[Column]
    start: int
    names: int | None
    notes: list[str]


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


def find_header(head: Sequence[Row]) -> Header:
    width = max(map(len, head), default=0)
    check_size(len(head), width)
    head = head[: max(50, 500_000 // max(width, 1))]
    rows = [[*row, *[""] * (width - len(row))] for row in head]
    kinds = kinds_of([cell for row in rows for cell in row]).reshape(len(rows), width)
    bearing = np.flatnonzero(np.isin(kinds, (NUMBER, TIME)).any(axis=1))
    if not len(bearing):
        raise NoDataError("It has no rows of numbers. Check that the export finished.")
    settings = _settings_end(kinds, bearing)
    bearing = bearing[bearing >= settings]
    body = kinds[bearing[len(bearing) // 3 :]]
    counts = np.stack([(body == kind).sum(axis=0) for kind in range(5)])
    timing = counts[TIME] > counts[NUMBER:].sum(axis=0) / 3
    numeric = ~timing & (counts[NUMBER] + counts[STAND_IN] > counts[WORD])
    start = settings + _first_data_row(rows[settings:], kinds[settings:], timing, numeric)

    above = {
        index: [_clean(cell) for cell in rows[index]]
        for index in range(settings, start)
        if kinds[index].any()
    }
    if not timing.any() and ((kinds[settings:start] == TIME).sum(axis=1) > max(2, numeric.sum() / 2)).any():
        raise InputError("Its times run across the top. Transpose it, so that each row is one time.")
    for index, row in above.items():
        # Beside dates, different times of day name columns, as on a sheet of shifts.
        hours = [at for at, cell in enumerate(row) if numeric[at] and re.search(CLOCK, cell)]
        if timing.any() and len({row[at] for at in hours}) == len(hours) > 1:
            kinds[index, hours] = WORD
    covering = {index: row for index, row in above.items() if _covers(kinds[index], timing, numeric)}
    units = _units_row(covering, above, numeric)
    covering.pop(units, None)  # type: ignore[arg-type]
    names = max(
        covering, key=lambda index: _merit(covering[index], kinds[index], timing, numeric), default=None
    )

    if names is None and start - 1 in above:
        # Names for too few columns, as where decimal commas have split the cells. The rows will not fit them.
        given = sum(map(bool, above[start - 1]))
        if given == len(head[start - 1]) > 1 and 2 * given >= len(head[start]):
            names = start - 1

    notes = [f"Lines 1 to {settings} are settings, and not data."] * bool(settings)
    if names is None:
        columns = [Column("")] * width
        notes.append("There is no header, so the columns are named by their position.")
    else:
        columns = _columns(names, above, covering, above.get(units), numeric)  # type: ignore[arg-type]
    for index, row in above.items():
        if index != names and len(notes) < 6:
            role = "gives units" if index == units else "is not data"
            notes.append(f"Line {index + 1} {role}: {' '.join(filter(None, row))[:60]!r}.")
    return Header(columns, start, names, notes)


def _clean(cell: str) -> str:
    return unpadded(unpadded(cell).removeprefix("# "))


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


def _first_data_row(rows: Sequence[Row], kinds: Ints, timing: Bools, numeric: Bools) -> int:
    numbers, text = (kinds[:, numeric] == NUMBER).sum(axis=1), (kinds[:, numeric] == WORD).sum(axis=1)
    filled = (kinds != BLANK).sum(axis=1)
    heading = (kinds[:, timing | numeric] == WORD).sum(axis=1) > (timing | numeric).sum() / 2
    if timing.any():
        fits = (kinds[:, timing] == TIME).any(axis=1) & ~(kinds[:, timing] == WORD).any(axis=1)
    else:
        # Above the names, one word makes a row a header. Below them, it is one bad cell.
        below = np.concatenate([[False], np.logical_or.accumulate(heading)[:-1]])
        fits = (numbers > 0) & ((text == 0) | (below & (numbers >= text) & (kinds[:, 0] != WORD)))
        first = int(np.argmax(fits))
        counting = [cell.strip() for cell in rows[first] if cell.strip()]
        if not below[first] and len(counting) > 2 and counting == [str(n) for n in range(len(counting))]:
            fits[first] = False  # the names that pandas gives to columns that have none
    # Details of the export, such as its date, can look like a short row of data above the names.
    for index in np.flatnonzero(heading)[:50]:
        early = np.flatnonzero(fits[:index])
        if len(early) and (filled[early] < filled[index]).all() and fits[index:].sum() > len(early) < 20:
            fits[:index] = False
    if not fits.any():
        raise NoDataError("It has no rows of numbers below its header. Check that the export finished.")
    return int(np.argmax(fits))


def _covers(kinds: Ints, timing: Bools, numeric: Bools) -> bool:
    """Whether a row has enough cells to name the columns, which a title has not."""
    filled = kinds != BLANK
    enough = filled.sum() >= numeric.sum() or filled[numeric].sum() > numeric.sum() / 2
    return bool(enough and not (kinds[timing | numeric] == TIME).any())


def _label(row: Row, numeric: Bools) -> str:
    """What a header row calls itself, in the cell above the times."""
    return "" if numeric[0] and not says(words.TIME, row[0]) else row[0]


def _units_row(covering: dict[int, list[str]], above: dict[int, list[str]], numeric: Bools) -> int | None:
    """The first that is labelled so, or that lies below a row of names and is mostly units."""
    for index, row in above.items():
        cells = [cell for cell, wanted in zip(row, numeric, strict=True) if wanted and cell]
        labelled = says(words.UNIT, _label(row, numeric)) and any(map(is_unit, cells))
        if labelled and covering.keys() - {index}:
            return index
        earlier = [other for before, other in covering.items() if before < index]
        timely = [any(says(words.TIME, cell) for cell in other) for other in (*earlier, row)]
        # Beside the word "time", T, pH and F are names.
        if not earlier or (timely[-1] and not any(timely[:-1]) and all(len(cell) < 3 for cell in cells)):
            continue
        if cells and np.mean([cell in _NO_UNIT or cell[0] in "([" or is_unit(cell) for cell in cells]) >= 0.5:
            return index
    return None


def _merit(row: Row, kinds: Ints, timing: Bools, numeric: Bools) -> tuple[float, ...]:
    """How likely a row is to hold the names. Of equals, the first is taken."""
    cells = [cell for cell, wanted in zip(row, numeric, strict=True) if wanted and cell]
    full = len(cells) >= numeric.sum() * 0.8
    return (
        full and timing[0] and says(words.TAG, row[0]) and len(set(cells)) == len(cells),
        full and any(says(words.TIME, cell) for cell in row),
        len({cell for cell, kind in zip(row, kinds, strict=True) if kind in (WORD, STAND_IN)} & set(cells)),
        sum(bool(re.fullmatch(r"[!-~]+", cell)) for cell in cells),
        sum(map(bool, row)),
    )


def _columns(
    names: int, above: dict[int, list[str]], covering: dict[int, list[str]], units: Row | None, numeric: Bools
) -> list[Column]:
    columns = []
    over = takewhile(lambda row: sum(map(bool, row)) > 1, (above.get(at, []) for at in range(names)[::-1]))
    stacked = [row for row in over if row is not units]
    for index, name in enumerate(_full_names(names, above, units, numeric)):
        # A cell that is merged downwards has its text at the top.
        name = name or next((row[index] for row in stacked if row[index]), "")
        unit = None
        if units and (written := re.sub(r"^[(\[](.*)[)\]]$", r"\1", units[index])).lower() not in _NO_UNIT:
            unit = written
        aliases = tuple(other[index] for at, other in covering.items() if at != names and other[index])
        units_elsewhere = (split_unit(alias)[1] for alias in (name, *aliases))
        columns.append(Column(name, unit or next(filter(None, units_elsewhere), None), aliases))
    return columns


def _full_names(names: int, above: dict[int, list[str]], units: Row | None, numeric: Bools) -> list[str]:
    """Where a merged cell spans several columns, each is named by that cell and the one below it."""
    row = above[names]
    lacking = any(wanted and not name for name, wanted in zip(row, numeric, strict=True))
    upper, lower = (row, above[names + 1]) if lacking and names + 1 in above else (above.get(names - 1), row)
    if upper is None or upper is units or lower is units or sum(map(bool, upper)) < 2:
        return row
    repeats = Counter(cell for cell, wanted in zip(lower, numeric, strict=True) if wanted)
    full, group = list(row), ""
    for index, name in enumerate(lower):
        group = upper[index] or group  # a merged cell has its text at the left
        if numeric[index] and name and repeats[name] > 1:
            full[index] = group if says(words.VALUE, name) else f"{group} {name}".strip()
        elif numeric[index]:
            merged = upper is row and name and "" in upper[index : index + 2]
            full[index] = f"{group} {name}" if merged else row[index] or upper[index] or name
    return full
