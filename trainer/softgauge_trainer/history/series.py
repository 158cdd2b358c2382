"""The series of a table that has several below one another, and the columns that tell them apart.

A column of labels may name series, as a tag or a sampling point does, or only remark on one, as an analyst or
a mode does. The rows show which: series share times, or take turns with levels or schedules of their own.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.dates import DAY, NO_TIME
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.names import is_unit, listed, unpadded
from softgauge_trainer.history.table import MOST_COLUMNS, spellings_of

OWN_LEVEL = 4
"""How many times nearer a series' value is to its own last one than to another's, which is more recent."""
Role = Literal["series", "remark", "unclear"]


class Series(NamedTuple):
    """Each series' name, with a part from each column, and the series of each row."""

    names: list[tuple[str, ...]]
    numbers: Ints

    def split(self, cells: pl.Series) -> "Series":
        """By one more column. Case and padding are ignored."""
        spellings, which = spellings_of(cells)
        _check_count(len(spellings))
        known: dict[str, tuple[int, str]] = {}
        cleaned = (unpadded(spelling).removesuffix(".0") for spelling in spellings)
        entries = np.array(
            [known.setdefault(normalize("NFKC", e).casefold(), (len(known), e))[0] for e in cleaned]
        )
        parts = [name for _, name in known.values()]
        if len(self.names) == 1:
            return Series([(*self.names[0], part) for part in parts], entries[which])
        found, numbers = np.unique(self.numbers * len(parts) + entries[which], return_inverse=True)
        _check_count(len(found))
        return Series(
            [(*self.names[code // len(parts)], parts[code % len(parts)]) for code in found], numbers
        )


def series_by(sheet: Sheet, columns: Sequence[int]) -> Series:
    series = Series([()], np.zeros(len(sheet.summary), np.int64))
    for index in columns:
        series = series.split(sheet.entries(index))
    return series


def find_series(sheet: Sheet, times: Ints, labels: Sequence[int], values: Sequence[int]) -> list[int]:
    """Among the `labels`, and those of the `values` that are whole numbers. The tags' column comes first."""
    columns, dated = sheet.columns, times != NO_TIME
    unnamed = any(columns[index].says(words.VALUE) or not columns[index].header for index in values)
    # Whole numbers may number boilers or channels. In a wide table they are too many to try without cause.
    worth_trying = len(values) <= 4 or pl.Series(times[dated]).n_unique() < 0.7 * dated.sum()
    numbers = [
        index
        for index in values
        if len(values) > 1 and (worth_trying or _names_series(sheet, index)) and _may_be_codes(sheet, index)
    ]
    candidates = [index for index in (*labels, *numbers) if not columns[index].says(words.CREW)]
    counts = {index: sheet.entries(index).drop_nulls().n_unique() for index in candidates}
    # A name on each row, never the same, is a sample's.
    candidates = [
        index for index in candidates if 0 < counts[index] <= min(MOST_COLUMNS, max(dated.sum() - 1, 3))
    ]
    candidates.sort(
        key=lambda i: (i not in labels, not columns[i].says(words.TAG), not _names_series(sheet, i))
    )

    tagged = [
        i
        for i in candidates
        if columns[i].says(words.TAG) and (unnamed or (i in labels and len(values) == 1))
    ]
    used = sorted(tagged, key=lambda i: (i not in labels, columns[i].header.lower() in ("name", "名称")))[:1]
    roles: dict[int, Role] = {}
    while True:
        series = series_by(sheet, used)
        finer = {
            index: series.split(sheet.entries(index))
            for index in candidates
            if index not in used and counts[index] <= dated.sum() / 2
        }
        finer = {index: split for index, split in finer.items() if len(split.names) > len(series.names)}
        levels = {i: sheet.cells(i).values for i in [i for i in values if i not in used][:6]}
        roles = {
            index: _role(
                sheet,
                index,
                index in labels,
                _turns(series, split, times),
                [v for i, v in levels.items() if i != index],
            )
            for index, split in finer.items()
        }
        telling = [index for index in finer if roles[index] == "series"]
        if not telling:
            break
        # A unit or a method tells tags apart too, but less well than their names.
        used.append(max(telling, key=lambda index: (index in labels, _moments(finer[index], times))))
    if used and _moments(series, times) < 0.98 * dated.sum():
        # Where seconds were cut off, a coarse tag or a remark differs within a time, but explains nothing.
        used = [
            i for i in used if _names_series(sheet, i) or (i in labels and not sheet.entries(i).has_nulls())
        ]
    if not used and unnamed and len(values) == 1:
        plain = [
            i
            for i in candidates
            if not columns[i].says(words.UNIT, words.STATUS) and counts[i] <= dated.sum() / 3
        ]
        if used := [index for index in plain if sheet.entries(index).filter(dated).null_count() == 0][:1]:
            return used
    for index in (index for index, role in roles.items() if role == "unclear"):
        entries = sheet.entries(index).drop_nulls().unique(maintain_order=True).cast(pl.String).to_list()
        options = "".join(f' --series "{name}"' for name in sheet.table.names(used))
        raise InputError(
            f"Column {columns[index].name!r} may tell different series apart: {listed(entries)}. If it does, "
            f'give{options} --series "{columns[index].name}". If not, give{options or " --series none"}.'
        )
    return used


def _may_be_codes(sheet: Sheet, index: int) -> bool:
    stated = index in sheet.written and sheet.cells(index).state.any()
    return (
        sheet.is_whole(index) and not stated and not sheet.columns[index].says(words.VALUE, *words.CALENDAR)
    )


def holds_units(sheet: Sheet, index: int) -> bool:
    """Under `Unit`, a power plant may list its boilers instead, as A and B."""
    if not sheet.columns[index].says(words.UNIT) or index not in sheet.written:
        return False
    entries = sheet.written[index].drop_nulls().unique().cast(pl.String).str.strip_chars()
    return any(is_unit(entry) and (len(entry) > 1 or len(entries) == 1 or entry in "%V") for entry in entries)


def _names_series(sheet: Sheet, index: int) -> bool:
    return sheet.columns[index].says(words.TAG, words.EQUIPMENT) and not holds_units(sheet, index)


def _moments(series: Series, times: Ints) -> int:
    return (
        pl.DataFrame([pl.Series("series", series.numbers), pl.Series("time", times)])
        .filter(times != NO_TIME)
        .n_unique()
    )


def _turns(series: Series, finer: Series, times: Ints) -> pl.DataFrame:
    """The rows of the series that `finer` would split, in order of time. At a turn, the entry changes."""
    rows = pl.DataFrame({"series": series.numbers, "entry": finer.numbers, "time": times}).with_row_index(
        "row"
    )
    entry, time = pl.col("entry"), pl.col("time")
    rows = rows.filter(time != NO_TIME).filter(entry.n_unique().over("series") > 1)
    rows = rows.with_columns(turn_as_written=entry.diff().over("series") != 0).sort(
        "time", maintain_order=True
    )
    return rows.with_columns(
        turn=entry.diff().over("series") != 0,
        step=time.diff().over("series"),
        own_step=time.diff().over("entry"),
        last=pl.col("row").shift().over("series"),
        own_last=pl.col("row").shift().over("entry"),
    )


def _role(sheet: Sheet, index: int, worded: bool, rows: pl.DataFrame, values: Sequence[Floats]) -> Role:
    sizes = rows.group_by("series", "entry").agg(size=pl.n_unique("time"))
    # The entries other than each series' commonest must be more than a slip, and most of them come again.
    others = int(sizes["size"].sum()) - int(sizes.group_by("series").agg(pl.max("size"))["size"].sum())
    if others < 2 or np.median(sizes["size"]) < 2:
        return "remark"
    if sizes["size"].sum() - rows.n_unique(["series", "time"]) > others / 2:
        return "series"
    if sheet.columns[index].says(words.STATUS):
        return "remark"
    turns = rows["turn"].sum()
    come_back, often = turns > len(sizes), turns > max(others / 2, 4)
    step, own_step = _schedule(rows["step"]), _schedule(rows["own_step"])
    rota = (
        often and own_step is not None and own_step > 1.5 * (step or 0) and (step, own_step) != (DAY, 7 * DAY)
    )
    # On one schedule, with a row at each tick, a label says which mill or mode is in use.
    one_schedule = step is not None and come_back and not rota
    if _names_series(sheet, index) and not one_schedule:
        return "series"
    if not come_back:
        return "remark"
    nearer = _nearer_its_own(rows.filter("turn").drop_nulls("own_last"), values)
    if not worded:
        return "series" if rota and nearer > OWN_LEVEL else "remark"
    if turns > 3 * rows["turn_as_written"].sum() or (often and nearer > OWN_LEVEL):
        return "series"
    if rota or (nearer > OWN_LEVEL and len(values) == 1 and turns > 4):
        return "unclear"
    remarks = sheet.entries(index).null_count() > len(rows) / 2
    return "unclear" if often and not (one_schedule or remarks or nearer < 0.7) else "remark"


def _schedule(steps: pl.Series) -> int | None:
    """The usual step, if nearly all are like it."""
    lengths = steps.filter(steps > 0).to_numpy()
    usual = int(np.median(lengths)) if len(lengths) else 0
    return usual if usual and np.mean(np.abs(lengths - usual) <= usual / 4) >= 0.75 else None


def _nearer_its_own(turns: pl.DataFrame, values: Sequence[Floats]) -> float:
    """The step from the last value, over that from the entry's own last: its geometric mean at the turns."""
    ratios = []
    for column in values:
        now, last, own_last = (column[turns[name].to_numpy()] for name in ("row", "last", "own_last"))
        steps = np.abs([now - last, now - own_last])
        steps = steps[:, ~np.isnan(steps).any(axis=0)]
        if steps.any():
            across, within = np.log(steps + steps.mean() / 100)
            ratios.append(np.mean(across - within))
    return float(np.exp(np.median(ratios))) if ratios else 1.0


def _check_count(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(f"It names {count:,} tags, and the limit is {MOST_COLUMNS:,}. Export fewer.")
