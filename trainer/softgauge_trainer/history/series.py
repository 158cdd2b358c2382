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
FEW_NUMBERS = 12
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
    """Among the `labels`, and those of the `values` that may be codes. The tags' column comes first."""
    columns, rows = sheet.columns, int(np.sum(times != NO_TIME))
    moments = max(_moments(series_by(sheet, []), times), 1)
    nameless = any(columns[index].says(words.VALUE) or not columns[index].header for index in values)
    codes = [
        index for index in values if len(values) > 1 and _may_be_codes(sheet, index, rows / moments, values)
    ]
    counts = {
        i: sheet.entries(i).drop_nulls().n_unique()
        for i in (*labels, *codes)
        if not columns[i].says(words.CREW)
    }
    # A name on each row, never the same, is a sample's.
    candidates = [index for index, count in counts.items() if 0 < count < max(rows, 4)]
    candidates.sort(
        key=lambda i: (i in codes, not _names_series(sheet, i), columns[i].header.lower() in ("name", "名称"))
    )
    long = nameless or len(values) == 1
    used = [index for index in candidates if long and columns[index].says(words.TAG)][:1]
    candidates = [index for index in candidates if counts[index] <= min(rows / 2, MOST_COLUMNS)]

    while True:
        series, splits, roles = series_by(sheet, used), {}, {}
        for index in candidates:
            if len((finer := series.split(sheet.entries(index))).names) > len(series.names):
                levels = [sheet.cells(other).values for other in values if other not in (index, *used)][:5]
                turns = _Turns(series, finer, times, levels)
                named = _names_series(sheet, index)
                if index in codes:
                    roles[index] = turns.of_numbers(named, moments, np.nanmin(sheet.cells(index).values) == 1)
                else:
                    roles[index] = turns.of_words(named)
                splits[index] = _moments(finer, times)
        if not (telling := [index for index, role in roles.items() if role == "series"]):
            break
        # A unit or a method tells tags apart too, but less well than their names.
        used.append(max(telling, key=lambda index: (index in labels, splits[index])))
    if used and _moments(series, times) < 0.98 * rows:
        # Where seconds were cut off, a coarse tag or a remark differs within a time, but explains nothing.
        used = [
            i for i in used if _names_series(sheet, i) or (i in labels and not sheet.entries(i).has_nulls())
        ]

    unclear = [
        index for index, role in roles.items() if role == "unclear" and not columns[index].says(words.STATUS)
    ]
    if not used and nameless and len(values) == 1:
        plain = [index for index in candidates if not columns[index].says(words.UNIT, words.STATUS)]
        used = [index for index in plain if not sheet.entries(index).filter(times != NO_TIME).has_nulls()][:1]
    for index in (index for index in unclear if index not in used):
        entries = sheet.entries(index).drop_nulls().unique(maintain_order=True).cast(pl.String).to_list()
        options = "".join(f' --series "{name}"' for name in sheet.table.names(used))
        raise InputError(
            f"Column {columns[index].name!r} may tell different series apart: {listed(entries)}. If it does, "
            f'give{options} --series "{columns[index].name}". If not, give{options or " --series none"}.'
        )
    return used


def _may_be_codes(sheet: Sheet, index: int, rows_at_a_time: float, values: Sequence[int]) -> bool:
    """Whole numbers may number boilers or channels. A wide table has too many to try without cause."""
    if sheet.columns[index].says(words.VALUE, *words.CALENDAR) or not sheet.is_whole(index):
        return False
    if _names_series(sheet, index):
        return True
    worth_trying = (len(values) <= 5 or rows_at_a_time > 1.4) and not sheet.cells(index).state.any()
    return worth_trying and sheet.entries(index).n_unique() <= max(FEW_NUMBERS, 2 * rows_at_a_time)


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


class _Turns:
    """How the entries of a column follow one another in time, within the series that it would split."""

    def __init__(self, series: Series, finer: Series, times: Ints, values: Sequence[Floats]) -> None:
        entry, time, row = pl.col("entry"), pl.col("time"), pl.col("row")
        turn = entry.diff().over("series") != 0
        rows = pl.DataFrame({"series": series.numbers, "entry": finer.numbers, "time": times}).with_row_index(
            "row"
        )
        rows = rows.filter(time != NO_TIME).filter(entry.n_unique().over("series") > 1)
        turns_as_written = rows.select(turn.sum()).item()
        rows = rows.sort("time", maintain_order=True).with_columns(
            turn=turn,
            step=time.diff().over("series"),
            own_step=time.diff().over("entry"),
            last=row.shift().over("series"),
            own_last=row.shift().over("entry"),
        )
        sizes = rows.group_by("series", "entry").agg(size=time.n_unique())
        total, turns = int(sizes["size"].sum()), int(rows["turn"].sum())
        others = total - int(sizes.group_by("series").agg(pl.max("size"))["size"].sum())
        step, own_step = _schedule(rows["step"]), _schedule(rows["own_step"])

        self.entries = len(sizes) / max(rows["series"].n_unique(), 1)
        self.size = float(np.median(sizes["size"])) if others > 1 else 0.0
        self.share_times = total - rows.n_unique(["series", "time"]) > others / 2
        self.come_back, self.often = turns > len(sizes), turns > max(others / 2, 4)
        self.stacked = self.come_back and turns > 3 * turns_as_written
        weekdays = (step, own_step) == (DAY, 7 * DAY)
        self.rota = self.often and own_step > 1.5 * step and not weekdays
        # On one schedule, with a row at each tick, a label says which mill or mode is in use.
        self.one_schedule = bool(step) and self.come_back and not self.rota
        nearer = _nearer_its_own(rows.filter("turn").drop_nulls("own_last"), values)
        self.own_levels = self.come_back and nearer > OWN_LEVEL
        # Values that run on smoothly from one entry to the next are of one series.
        smooth = self.one_schedule or (nearer < 0.7 and turns > 30)
        self.unexplained = self.rota or (self.often and not smooth)
        self.bursts, self.lone_value = self.rota and not step, len(values) == 1

    def of_words(self, named: bool) -> Role:
        if self.size < 2:
            return "remark"
        if (
            self.share_times
            or self.stacked
            or (self.often and self.own_levels)
            or (named and not self.one_schedule)
        ):
            return "series"
        return "unclear" if self.unexplained or (self.own_levels and self.lone_value) else "remark"

    def of_numbers(self, named: bool, moments: int, from_one: bool) -> Role:
        """They are a measurement unless they show otherwise."""
        if self.size < 2:
            return "remark"
        if self.stacked or (self.share_times and (named or self.size > moments / 2)):
            return "series"
        if self.entries > FEW_NUMBERS:
            return "remark"
        if self.bursts or (self.rota and self.own_levels) or (named and not self.one_schedule):
            return "series"
        return (
            "unclear" if self.unexplained and self.size >= 8 and (from_one or self.own_levels) else "remark"
        )


def _schedule(steps: pl.Series) -> int:
    """The usual step if nearly all are like it, or else 0."""
    lengths = steps.filter(steps > 0).to_numpy()
    usual = int(np.median(lengths)) if len(lengths) else 0
    return usual if usual and np.mean(np.abs(lengths - usual) <= usual / 4) >= 0.75 else 0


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
