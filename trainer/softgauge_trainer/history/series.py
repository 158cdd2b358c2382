"""The series of a table that has several below one another, and the columns that tell them apart.

A column of labels may name series, as a tag or a sampling point does, or only remark on one, as an analyst or
a mode does. The rows show which: series share times, or take turns with levels or schedules of their own.

A header such as `Tag` or `Sampling point` also names series, unless its entries come and go on one schedule,
as the mill in use does. Entries that change now and then, or cut one range into grades, are remarks. The
user is asked where entries take turns and nothing else tells, or where every tag jumps between them.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.dates import DAY, NO_TIME
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.names import is_unit, listed, unpadded
from softgauge_trainer.history.table import MOST_COLUMNS, spellings_of

OWN_LEVEL = 4
"""How many times nearer a series' value is to its own last one than to another's, which is more recent."""
FEW_NUMBERS = 12
SAMPLE_SPACING = DAY // 12
Role = Literal["series", "remark", "unclear"]


class SeriesLabels(NamedTuple):
    """Each series' name, with a part from each column, and the series of each row."""

    names: list[tuple[str, ...]]
    numbers: Ints

    def split(self, cells: pl.Series) -> "SeriesLabels":
        """By one more column."""
        spellings, which = spellings_of(_unmerged(cells))
        _check_count(len(spellings))
        parts, own = spellings_of(pl.Series(_without_slips(spellings, np.bincount(which))))
        codes = self.numbers * len(parts) + own[which]
        found = pl.Series(codes).unique().sort().to_numpy()
        _check_count(len(found))
        names = [(*self.names[code // len(parts)], parts[code % len(parts)]) for code in found.tolist()]
        return SeriesLabels(names, found.searchsorted(codes))

    def moments(self, times: Ints) -> int:
        """The rows that there would be, if no series repeated a time."""
        return pl.DataFrame({"series": self.numbers, "time": times}).filter(times != NO_TIME).n_unique()


def _without_slips(spellings: pl.Series, counts: Ints) -> list[str]:
    """A rare spelling that differs from a usual one in case or a full stop is that one. Co and CO are two."""
    entries = [re.sub(r"^(\d+)\.0$", r"\1", unpadded(spelling)) for spelling in spellings]
    usual: dict[str, int] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        like = usual.setdefault(normalize("NFKC", entries[index]).casefold().rstrip("."), index)
        if counts[index] < counts[like] / 4:
            entries[index] = entries[like]
    return entries


def _unmerged(cells: pl.Series) -> pl.Series:
    """A label that heads blank cells, time after time, was merged over them."""
    filled = cells.is_not_null().to_numpy()
    merged = filled[0] and not (filled[1:] & filled[:-1]).any() and cells.drop_nulls().n_unique() > 1
    return cells.cast(pl.String).forward_fill() if merged else cells


def series_by(sheet: Sheet, columns: Sequence[int]) -> SeriesLabels:
    series = SeriesLabels([()], np.zeros(len(sheet.summary), np.int64))
    for index in columns:
        series = series.split(sheet.entries(index))
    return series


def find_series(sheet: Sheet, times: Ints, labels: Sequence[int], values: Sequence[int]) -> list[int]:
    """Among the `labels`, and those of the `values` that may be codes. The tags' column comes first."""
    columns, dated = sheet.columns, times != NO_TIME
    rows, moments = int(dated.sum()), max(pl.Series(times[dated]).n_unique(), 1)
    codes = [index for index in values if _may_be_codes(sheet, index, rows / moments, len(values))]
    counts = {index: sheet.entries(index).drop_nulls().n_unique() for index in (*labels, *codes)}
    # A name on each row, never the same, is a sample's.
    candidates = [
        i
        for i in counts
        if 0 < counts[i] < max(rows, 4)
        and not columns[i].says(words.CREW, words.MILLISECONDS, *words.CALENDAR)
    ]
    nameless = any(columns[index].says(words.VALUE) or not columns[index].header for index in values)
    tags = [
        index for index in candidates if columns[index].says(words.TAG) and (nameless or len(values) == 1)
    ]
    tags = sorted(
        tags, key=lambda index: (index in codes, columns[index].header.lower() in ("name", "名称"))
    )[:1]
    candidates = [index for index in candidates if counts[index] <= min(rows / 2, MOST_COLUMNS)]

    def judged(index: int, series: SeriesLabels) -> tuple[Role, int]:
        """What the column is within these series, and how well it tells their rows apart."""
        finer, named = series.split(sheet.entries(index)), _names_series(sheet, index)
        if len(finer.names) == len(series.names):
            return "remark", 0
        levels = [sheet.cells(other).values for other in values if other not in (index, *used)][:5]
        turns = _Turns(series, finer, times, levels)
        if index in codes:
            least = np.fmin.reduce(sheet.cells(index).values)
            return turns.of_numbers(named, moments, least), turns.moments
        return turns.of_words(named), turns.moments

    # Stepwise selection, since a unit or a method tells tags apart too, until their names are in.
    used = list(tags)
    while True:
        series = series_by(sheet, used)
        roles = {index: judged(index, series) for index in candidates if index not in used}
        if not (telling := [index for index, (role, _) in roles.items() if role == "series"]):
            break
        used.append(
            max(telling, key=lambda index: (index in labels, roles[index][1], _names_series(sheet, index)))
        )
    for index in used[len(tags) : -1]:
        if judged(index, series_by(sheet, [other for other in used if other != index]))[0] == "remark":
            used.remove(index)
    if used != tags and series.moments(times) < 0.9 * rows:
        # Where seconds were cut off, a coarse tag or a remark differs within a time, but explains nothing.
        used = [
            i for i in used if _names_series(sheet, i) or (i in labels and not sheet.entries(i).has_nulls())
        ]
    if not used and nameless and len(values) == 1:  # the value's name must be somewhere
        plain = [index for index in candidates if not columns[index].says(words.UNIT, words.STATUS)]
        used = [index for index in plain if not sheet.entries(index).filter(dated).has_nulls()][:1]
    for index, (role, _) in roles.items():
        if role == "unclear" and index not in used and not columns[index].says(words.STATUS):
            name, entries = columns[index].name, spellings_of(sheet.entries(index).drop_nulls())[0].to_list()
            options = "".join(f' --series "{other}"' for other in sheet.table.names(used))
            raise InputError(
                f"Column {name!r} may tell different series apart: {listed(entries)}. If it does, "
                f'give{options} --series "{name}". If not, give{options or " --series none"}.'
            )
    return used


def named_series(sheet: Sheet, labels: Sequence[int]) -> list[int]:
    """Without times, only a header can tell, if the entries under it come again."""
    named = [index for index in labels if _names_series(sheet, index)]
    return [
        index for index in named if 1 < sheet.entries(index).drop_nulls().n_unique() <= len(sheet.summary) / 3
    ]


def _may_be_codes(sheet: Sheet, index: int, rows_at_a_time: float, width: int) -> bool:
    """A few numbers may be boilers, depths or sieves. A wide table has too many to try without cause."""
    if width == 1 or sheet.columns[index].says(words.VALUE):
        return False
    if _names_series(sheet, index) and sheet.is_whole(index):
        return True
    values, _, state = sheet.cells(index)
    few = max(FEW_NUMBERS, 2 * rows_at_a_time)
    if len(np.unique(values[:200])) > few:
        return False
    restless = np.count_nonzero(np.diff(values[:100])) > len(values[:100]) / 2
    worth_trying = (width <= 5 or rows_at_a_time > 1.4 or restless) and not state.any()
    return bool(worth_trying) and sheet.entries(index).n_unique() <= few


def holds_units(sheet: Sheet, index: int) -> bool:
    """Under `Unit`, a power plant may list its boilers instead, as A and B."""
    if not sheet.columns[index].says(words.UNIT) or index not in sheet.written:
        return False
    entries = sheet.written[index].drop_nulls().unique().cast(pl.String).str.strip_chars()
    return any(is_unit(entry) and (len(entry) > 1 or len(entries) == 1 or entry in "%V") for entry in entries)


def _names_series(sheet: Sheet, index: int) -> bool:
    return sheet.columns[index].says(words.TAG, words.EQUIPMENT) and not holds_units(sheet, index)


class _Turns:
    """How the entries of a column follow one another in time, within the series that it would split."""

    def __init__(
        self, series: SeriesLabels, finer: SeriesLabels, times: Ints, values: Sequence[Floats]
    ) -> None:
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
        # Where seconds were cut off, a mode shares the time at which it changes, and no other.
        shared = total - rows.n_unique(["series", "time"])
        self.share_times = shared > others / 2 and (shared > total / 5 or len(rows) < 1.5 * total)
        self.come_back, self.often = turns > len(sizes), turns > max(others / 2, 4)
        self.stacked = self.come_back and turns > 3 * turns_as_written
        weekdays = (step, own_step) == (DAY, 7 * DAY)
        self.rota = self.often and own_step > 1.5 * step and not weekdays
        # On one schedule, with a row at each tick, a label says which mill or mode is in use.
        self.one_schedule = bool(step) and self.come_back and not self.rota
        nearer = _nearer_its_own(rows.filter("turn").drop_nulls("own_last"), values)
        # A mode or an alarm moves one tag, and the others go on. Another series has other values of all.
        self.own_levels = self.come_back and (np.median if self.rota else np.min)(nearer) > OWN_LEVEL
        # Values that run on smoothly from one entry to the next are of one series.
        smooth = self.one_schedule or (np.median(nearer) < 0.7 and turns > 30)
        self.unexplained = self.rota or (self.often and not smooth)
        self.bursts = self.rota and not step
        self.jumps = _jumps(rows, values)
        self.unbroken = bool(step) and (rows.filter("turn")["step"] <= 2 * step).all()
        # A purge or an alarm is the exception. Streams through one analyser share its time.
        shared_span = self.come_back and others > total / 8
        self.multiplexed = shared_span and (self.jumps.all() or (self.own_levels and turns > 8))
        bands = [_bands(rows, column) for column in values]
        gaps = [own for own in map(_gaps_between, bands) if len(own)]
        self.grades = self.often and not self.rota and any(own.is_between(0, 0.25).all() for own in gaps)
        # Among samples, however seldom an entry comes, a level far from all the others is another stream's.
        self.apart = self.come_back and not 0 < step < SAMPLE_SPACING and any((own > 1).any() for own in gaps)
        # Where no entry's value ever moves, the label may only spell it, as `on` does 1.
        self.constant = all(own["low"].equals(own["high"]) for own in bands)
        self.moments = finer.moments(times)

    def of_words(self, named: bool) -> Role:
        if self.size < 2:
            return "remark"
        if self.share_times or self.stacked or (named and not self.one_schedule):
            return "series"
        if self.grades:
            return "remark"
        if self.often and self.own_levels and (named or not self.one_schedule):
            return "unclear" if self.constant else "series"
        # Beside its analyser, the table of several stacks may have a load that they all share.
        stacks = named and self.come_back and self.jumps.any()
        return "unclear" if self.unexplained or self.multiplexed or self.apart or stacks else "remark"

    def of_numbers(self, named: bool, moments: int, least: float) -> Role:
        """They are a measurement unless they show otherwise."""
        if self.size < 2:
            return "remark"
        if self.stacked or (self.share_times and (named or self.size > moments / 2)):
            return "series"
        if self.entries > FEW_NUMBERS:
            return "remark"
        if self.bursts or (self.rota and self.own_levels):
            return "series"
        if named and self.often and not self.one_schedule:
            return "series"
        # A count of mills, too, may go from 3 to 4, but then the table runs on as before.
        if named and not self.come_back:
            return "remark" if self.unbroken and not self.jumps.all() else "unclear"
        # Streams are numbered, while a pump that stops and takes the flow with it goes to 0.
        streams = self.multiplexed and least == 1
        unexplained = self.unexplained and (least == 1 or self.own_levels)
        return "unclear" if self.size >= 8 and (streams or unexplained) else "remark"


def _schedule(steps: pl.Series) -> int:
    """The usual step if nearly all are like it, or else 0."""
    lengths = steps.filter(steps > 0).to_numpy()
    usual = int(np.median(lengths)) if len(lengths) else 0
    return usual if usual and np.mean(np.abs(lengths - usual) <= usual / 4) >= 0.75 else 0


def _nearer_its_own(turns: pl.DataFrame, values: Sequence[Floats]) -> Floats:
    """Each tag's step from the last value, over that from the entry's own last: its geometric mean."""
    ratios = []
    for column in values:
        now, last, own_last = (column[turns[name].to_numpy()] for name in ("row", "last", "own_last"))
        steps = np.abs([now - last, now - own_last])
        steps = steps[:, ~np.isnan(steps).any(axis=0)]
        if steps.any():
            across, within = np.log(steps + steps.mean() / 100)
            ratios.append(np.mean(across - within))
    return np.exp(ratios or [0.0])


def _jumps(rows: pl.DataFrame, values: Sequence[Floats]) -> Bools:
    """Which tags leap where the entry changes. Rows after a pause are no evidence."""
    rows = rows.drop_nulls("last").filter(pl.col("step") <= 2 * pl.col("step").median())
    steps = (np.abs(column[rows["row"].to_numpy()] - column[rows["last"].to_numpy()]) for column in values)
    return leaping(steps, rows["turn"].to_numpy().astype(bool))


def leaping(steps: Iterable[Floats], marked: Bools) -> Bools:
    """For each tag that moves, whether its `marked` steps are far above the rest. The fewer, the further."""
    leaps = []
    for own in steps:
        these, others = (part[~np.isnan(part)] for part in (own[marked], own[~marked]))
        if len(these) and len(others) and (these.any() or others.any()):
            leaps.append(np.median(these) > (2 + 4 / len(these)) * others.mean())
    return np.array(leaps or [False])


def _bands(rows: pl.DataFrame, values: Floats) -> pl.DataFrame:
    """The range of each entry's values, in its series' standard deviations, from the lowest up."""
    value = pl.col("value")
    rows = rows.with_columns(value=values[rows["row"].to_numpy()]).drop_nans("value")
    rows = rows.with_columns(value / value.std().over("series"))
    return rows.group_by("series", "entry").agg(low=value.min(), high=value.max()).sort("low")


def _gaps_between(bands: pl.DataFrame) -> pl.Series:
    """From each entry's values up to the next's. Grades and verdicts touch."""
    return bands.select(pl.col("low") - pl.col("high").shift().over("series")).to_series().drop_nulls()


def _check_count(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(f"It names {count:,} tags, and the limit is {MOST_COLUMNS:,}. Export fewer.")
