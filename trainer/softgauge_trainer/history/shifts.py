"""Tables whose rows are for a shift or another interval, put into one form: `2026-01-05 00:00~08:00`.

A shift's hours are written beside the date or in the header, or else `--shift` gives them for its name.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.clocks import Clock, as_days, find_clocks, has_time_of_day
from softgauge_trainer.history.dates import CLOCK
from softgauge_trainer.history.names import fold, listed, split_unit
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import Column, share_matching
from softgauge_trainer.history.vocabulary import says

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]
_HOUR = r"(\d\d?)(?:[:：.h时点](\d\d)?分?)?(?::\d\d)?(?: ?([ap])m)?(?: ?uhr| ?h\b)?"
_HOURS = re.compile(
    rf"(?i)(?<![\d:.-]){_HOUR} ?(?:[-–—−~～〜]+|to|bis|à|a|至|到) ?(?:次日)?{_HOUR}(?![\d:.-])"
)


def hours_in(text: str) -> str | None:
    """
    >>> hours_in("Night (10pm - 6am)"), hours_in("0点-8点"), hours_in("16-24"), hours_in("2026-01-05")
    ('22:00~06:00', '00:00~08:00', '16:00~24:00', None)
    """
    if not (found := _HOURS.search(text.lower())):
        return None
    clocks = []
    for hour, minute, half in (found.groups()[:3], found.groups()[3:]):
        clocks.append(f"{int(hour) % 12 + 12 * (half == 'p') if half else int(hour):02}:{minute or '00'}")
    return "~".join(clocks) if all(clock <= "24:00" and clock[3] < "6" for clock in clocks) else None


def as_intervals(
    columns: list[Column], sample: pl.DataFrame, source: Source, notes: list[str]
) -> tuple[list[Column], Rewrite] | None:
    """The new columns, and what to do to each chunk of rows. None for a table of instants."""
    clocks = find_clocks(columns, sample.head(300), source.time_column)
    if not clocks or clocks[0].kind not in ("date", "serial", "calendar"):
        return None
    if ends := _start_and_end(columns, sample, clocks):
        return _without(columns, ends[1]), lambda rows: _joined(rows, *ends)
    clock = clocks[0]
    if clock.kind == "calendar":
        dates, timed = clock.columns[:3], len(clock.columns) > 3
    else:
        dates, timed = clock.columns[:1], has_time_of_day(clock, sample[:, clock.columns[0]])
    if timed or source.shifts == {}:
        return None
    sheet = _Sheet(columns, sample.head(5000), clock._replace(columns=dates), source.shifts or {}, notes)
    others = [index for index in range(len(columns)) if index not in dates]
    if len(clock.columns) > len(dates):  # a time of day beside the date
        return sheet.by_rows(clock.columns[1:])
    if not (found := sheet.by_rows(others) or sheet.by_columns(others)):
        sheet.refuse_unknown_shifts(others)
    return found


def _start_and_end(
    columns: list[Column], sample: pl.DataFrame, clocks: list[Clock]
) -> tuple[int, int] | None:
    """Two columns so named, unless the table has other times, as beside the range of a query."""
    timing = {index for clock in clocks if clock.kind == "date" for index in clock.columns}
    starts, ends = (
        [index for index, column in enumerate(columns) if says(word, column.name)]
        for word in (words.START, words.END)
    )
    if len(starts) != 1 or len(ends) != 1 or starts[0] not in timing or len(timing - {*starts, *ends}) > 1:
        return None
    whole = len(clocks) == 2 and timing == {*starts, *ends}
    return (starts[0], ends[0]) if whole or share_matching(sample[:300, ends[0]], CLOCK) > 0.5 else None


def _without(columns: Sequence[Column], *dropped: int) -> list[Column]:
    return [column for index, column in enumerate(columns) if index not in dropped]


def _joined(rows: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    first, last = (rows[:, index].cast(pl.String) for index in (start, end))
    both = (first + "~" + last).zip_with((first + last).str.contains(r"\d").fill_null(False), first)
    return rows.with_columns(both.alias(first.name)).drop(last.name)


class _Sheet:
    """A table with dates and no times of day."""

    def __init__(
        self,
        columns: list[Column],
        sample: pl.DataFrame,
        clock: Clock,
        shifts: Mapping[str, str],
        notes: list[str],
    ) -> None:
        self.columns, self.sample, self.clock, self.notes = columns, sample, clock, notes
        self.shifts: dict[str, str] = {}
        for name, text in shifts.items():
            if (hours := hours_in(text)) is None:
                raise InputError(f"The shift {name!r} has the hours {text!r}. Write them like 22:00-06:00.")
            self.shifts[_bare(name)] = hours

    def by_rows(self, candidates: Sequence[int]) -> tuple[list[Column], Rewrite] | None:
        """A column has each row's shift."""
        for index in sorted(candidates, key=lambda index: not says(words.SHIFT, self.columns[index].name)):
            entries, name = self._entries(index), self.columns[index].name
            known = [hours for entry in entries if (hours := self._hours(entry))]
            sure = says(words.SHIFT, name) or says(words.TIME, name)
            if len(known) <= len(entries) / 2 or (says(words.EQUIPMENT, name) and not sure):
                continue
            if len({hours[6:] for hours in known}) <= len({hours[:5] for hours in known}) / 2:
                continue  # times of day with their offset from UTC
            if sure or self._are_shifts(index, entries, known):
                self.notes.append(f"Column {name!r} gives each row's shift.")
                columns = _without(self._with_date(), index, *self.clock.columns[1:])
                return columns, partial(self._stamped, index=index)
        return None

    def by_columns(self, candidates: Sequence[int]) -> tuple[list[Column], Rewrite] | None:
        """Each shift has columns of its own. What else their headers say names the tag."""
        found = {i: parted for i in candidates if (parted := self._parted(self.columns[i].name))}
        shifts = list(dict.fromkeys(hours for hours, _ in found.values()))
        if len(shifts) < 2:
            return None
        tags = {tag: replace(self.columns[i], name=tag, aliases=()) for i, (_, tag) in found.items()}
        places = {parted: index for index, parted in found.items()}
        if len(places) < len(found):
            raise InputError("Several columns are for the same shift. Add each one's tag to its header.")
        rest = [index for index in candidates if index not in found]
        # A figure for the whole day is no shift's. A label, such as the side, is every shift's.
        labels = [i for i in rest if share_matching(self.sample[:, i], r"^[-+]?\d*[.,]\d") < 0.1]
        if daily := [self.columns[index].name for index in rest if index not in labels]:
            self.notes.append(f"Columns left out, as they are for no one shift: {listed(daily)}.")
        self.notes.append(f"The columns are shifts, of {listed(list(tags))}.")

        def rewrite(rows: pl.DataFrame) -> pl.DataFrame:
            days = self._days(rows).forward_fill()
            dated = days.str.contains(r"\d").fill_null(False)
            rows, days = rows.filter(dated), days.filter(dated)
            parts = [
                rows.select(
                    (days + " " + hours).alias("time"),
                    *(pl.nth(index).alias(f"label {index}") for index in labels),
                    *(
                        (pl.nth(places[hours, tag]) if (hours, tag) in places else pl.lit(None))
                        .cast(pl.String)
                        .alias(f"tag {tag}")
                        for tag in tags
                    ),
                ).with_row_index()
                for hours in sorted(shifts)
            ]
            return pl.concat(parts).sort("index", maintain_order=True).drop("index")

        return [Column("time"), *(self.columns[index] for index in labels), *tags.values()], rewrite

    def refuse_unknown_shifts(self, candidates: Sequence[int]) -> None:
        """In any language, the sign is a column with a few entries that take turns within each day."""
        headers = [self.columns[index].name for index in candidates]
        if len(named := list(dict.fromkeys(filter(None, map(_shift_named, headers))))) > 1:
            raise _needs_hours("The header", named)
        days = self._days(self.sample).forward_fill().alias("day")
        for index, name in zip(candidates, headers, strict=True):
            entries, cells = self._entries(index), self.sample[:, index].alias("cell")
            labels = all(re.search(r"[^\W\d_e]|^[0-5]$", entry) for entry in entries)
            turns = pl.DataFrame([days, cells]).drop_nulls().n_unique() > 1.4 * days.n_unique()
            other = any(says(word, name) for word in (words.TAG, words.EQUIPMENT, words.UNIT, words.VALUE))
            other |= any(says(word, name) for word in (words.QUALITY, words.STATUS))
            known = says(words.SHIFT, name) or len(set(map(_shift_named, entries)) - {None}) > 1
            if entries and labels and (known or (turns and len(entries) <= 4 and not other)):
                raise _needs_hours(f"Column {name!r}", entries)

    def _entries(self, index: int) -> list[str]:
        cells = self.sample[:, index].cast(pl.String).str.strip_chars().str.strip_suffix(".0").drop_nulls()
        cells = cells.filter(
            ~cells.str.contains(f"(?i){words.SUMMARY}|^$") & (cells != self.columns[index].name)
        )
        return cells.unique(maintain_order=True).head(100).to_list()

    def _hours(self, entry: str) -> str | None:
        return self.shifts.get(_bare(entry)) or hours_in(entry)

    def _are_shifts(self, index: int, entries: list[str], known: list[str]) -> bool:
        """Under another header, 1 or 0-8 may be anything, unless they follow one another through a day."""
        if all(entry.isdigit() for entry in entries):
            days = self._days(self.sample).forward_fill()
            return days.n_unique() < 0.7 * len(days) and len(entries) > 1
        joined = {hours[:5] for hours in known} & {hours[6:] for hours in known}
        return bool(joined) or any(":" in entry or _bare(entry) in self.shifts for entry in entries)

    def _parted(self, header: str) -> tuple[str, str] | None:
        """The hours that a header names, and the rest of it."""
        text = split_unit(header)[0]
        if re.search(CLOCK, text) and not hours_in(text):
            return text, "Value"
        # Mill 1 is no shift, and neither is a size of 0-8 mm.
        if (found := _HOURS.search(text)) and (":" in found[0] or found[0] == text):
            text, hours = text.replace(found[0], " "), hours_in(found[0])
        else:
            hours = None
        for piece in (text, *_pieces(text)):
            if _bare(piece) in self.shifts and (len(piece) > 1 or piece == text):
                text, hours = text.replace(piece, " "), hours or self.shifts[_bare(piece)]
        kept = [part for part in text.split() if re.search(r"[^\W_]", part) and not says(words.SHIFT, part)]
        kept = [part for part in kept if not _shift_named(part)]
        return (hours, " ".join(kept).strip("_-/,:") or "Value") if hours else None

    def _days(self, rows: pl.DataFrame) -> pl.Series:
        return as_days(self.clock, [rows[:, index] for index in self.clock.columns])

    def _with_date(self) -> list[Column]:
        first = self.clock.columns[0]
        return (
            [*self.columns[:first], Column("time"), *self.columns[first + 1 :]]
            if self.clock.kind == "calendar"
            else self.columns
        )

    def _stamped(self, rows: pl.DataFrame, index: int) -> pl.DataFrame:
        days, cells = (
            self._days(rows),
            rows[:, index].cast(pl.String).str.strip_chars().str.strip_suffix(".0"),
        )
        # Under a merged cell, both are blank.
        cells = cells.zip_with(days.is_not_null(), cells.forward_fill())
        idle = cells.str.contains(f"(?i){words.SUMMARY}").fill_null(False)
        days = days.forward_fill()
        dated = days.str.contains(r"\d").fill_null(False)
        hours = {
            entry: self._hours(entry) for entry in cells.filter(dated & ~idle).unique().drop_nulls() if entry
        }
        if unknown := sorted(entry for entry in hours if not hours[entry]):
            raise _needs_hours(f"Column {self.columns[index].name!r}", unknown)
        stamps = days + " " + cells.replace_strict(hours, default=None, return_dtype=pl.String)
        stamps = cells.zip_with(idle, stamps.zip_with(dated, days))
        date, *dropped = (rows.columns[at] for at in (*self.clock.columns, index))
        return rows.with_columns(stamps.alias(date)).drop(dropped)


def _bare(name: str) -> str:
    """
    >>> _bare("Night shift"), _bare("Frühschicht"), _bare("Shift 2"), _bare("夜班")
    ('night', 'früh', '2', '夜')
    """
    bare = re.sub(r"[^\w:~-]", "", fold(name))
    return re.sub(rf"^{words.SHIFT.pattern}(?=\d|.$)|(?<=.)(?:shift|schicht|班)$", "", bare) or bare


def _pieces(text: str) -> list[str]:
    """Words, of which `Shift 1` and `夜班` are one each."""
    return re.findall(rf"(?i){words.SHIFT.pattern}[ _]?[^\W_](?![^\W_])|\w班|(?:(?!\w班)[^\W_])+", text)


def _shift_named(text: str) -> str | None:
    known = (p for p in _pieces(text) if says(words.SHIFT_NAME, p) or _bare(p) != fold(p))
    return next(known, None)


def _needs_hours(place: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{place} seems to name shifts: {listed(names)}. Give the hours of each, as in "
        f'--shift "{names[0]}=00:00-08:00", or `shifts` in a recipe. If they are not, give --shift none.'
    )
