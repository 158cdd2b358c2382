"""Tables whose rows are for a shift or another interval, put into one form: `2026-01-05 00:00~08:00`.

A shift's hours are written beside the date or in the header, or else `--shift` gives them for its name.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from unicodedata import normalize

import polars as pl

from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.clocks import Clock, as_days, find_clocks, has_time_of_day
from softgauge_trainer.history.dates import CLOCK, DATES
from softgauge_trainer.history.names import fold, listed, split_unit
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import Column, share_matching
from softgauge_trainer.history.vocabulary import says

Rewrite = Callable[[pl.DataFrame], pl.DataFrame]
_HOUR = (
    r"(?>(\d\d?)(?:[:.h时点時시]?(\d\d))?(?:[:分]\d\d)?"
    r"(?: ?([ap])\.?m\b\.?| ?(?:uhr|hrs?|h)\b|[分时点時시])?)"
)
# Whatever stands between two times of day says "until", in some language.
_HOURS = re.compile(rf"(?i)(?<![\d:.-])(?=({_HOUR}[^\d:.+]{{1,8}}{_HOUR})(?![\d:.-]))")
_DATE_AND_MORE = rf"(?i)^\s*((?:{'|'.join(DATES)}))[\s,日]+(\S.*)$"
MOST_SHIFTS = 6


def _spelled(text: str) -> re.Match[str] | None:
    """The two numbers of a text that look most like times of day."""
    pairs = _HOURS.finditer(normalize("NFKC", text).lower())
    return max(pairs, key=lambda found: (sum(map(str.isdigit, found[1])), found.start()), default=None)


def hours_in(text: str) -> str | None:
    """
    >>> hours_in("Shift 3 (10pm - 6am)"), hours_in("0点-8点"), hours_in("1600/2400"), hours_in("2026-01-05")
    ('22:00~06:00', '00:00~08:00', '16:00~24:00', None)
    """
    if not (found := _spelled(text)):
        return None
    clocks = []
    for hour, minute, half in (found.group(2, 3, 4), found.group(5, 6, 7)):
        clocks.append(f"{int(hour) % 12 + 12 * (half == 'p') if half else int(hour):02}:{minute or '00'}")
    return "~".join(clocks) if all(clock <= "24:00" and clock[3] < "6" for clock in clocks) else None


def _are_hours(texts: Sequence[str], sure: bool = False) -> bool:
    """0-8 may be a size, unless such pairs follow one another through the day. `sure` if a header says so.

    >>> _are_hours(["0-8", "8-16"]), _are_hours(["1-2", "2-3"]), _are_hours(["7-3", "3-11", "11-7"])
    (True, False, False)
    """
    texts = [text for text in texts if hours_in(text)]
    spans = {(hours[:5], hours[6:]) for text in texts if (hours := hours_in(text))}
    starts, ends = ({span[side].replace("24:00", "00:00") for span in spans} for side in (0, 1))
    if len(ends) <= len(starts) / 2:
        return False  # times of day with their offset from UTC
    if any("01" <= end[:2] < start[:2] <= "12" for start, end in spans):
        return False  # a 12-hour clock
    length = sum((int(end[:2]) - int(start[:2])) % 24 for start, end in spans)
    plain = r"\d:\d\d\D+\d\d?:\d" + r"|^[\W\d]+$|\d ?[ap]m" * sure
    return all(re.search(plain, text) for text in texts) or (bool(starts & ends) and length >= 12)


def as_intervals(
    columns: list[Column], sample: pl.DataFrame, source: Source, notes: list[str]
) -> tuple[list[Column], Rewrite] | None:
    """The new columns, and what to do to each chunk of rows. None for a table of instants."""
    if (index := _date_with_shift(sample.head(300), source)) is not None:
        part = partial(_apart, index=index)
        if found := as_intervals(
            [*columns, Column(f"after {columns[index].name}")], part(sample), source, notes
        ):
            return found[0], lambda rows: found[1](part(rows))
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
    if shifts := sheet.by_rows(others) or sheet.by_columns(others):
        return shifts
    sheet.refuse_unknown_shifts(others)
    notes.append("The rows have dates alone, and stand at midnight. If the columns are shifts, give --shift.")
    return None


def _date_with_shift(sample: pl.DataFrame, source: Source) -> int | None:
    """The column that has cells such as `2026-01-05 Night`. Those with a time of day are read as times."""
    given = set(map(_bare, source.shifts or ()))
    for index, cells in enumerate(sample.get_columns()[:5]):
        if cells.dtype == pl.String and (rests := cells.str.extract(_DATE_AND_MORE, 2)).count():
            entries = rests.drop_nulls().unique()
            named = (_bare(e) in given or hours_in(e) or _shift_named(e) or e.isalpha() for e in entries)
            clocked = entries.str.contains(r"^\d\d?:\d").any()
            if rests.count() > cells.count() / 2 and len(entries) > 1 and not clocked and all(named):
                return index
    return None


def _apart(rows: pl.DataFrame, index: int) -> pl.DataFrame:
    cells = rows[:, index]
    days, shifts = cells.str.extract_groups(_DATE_AND_MORE).struct.unnest()
    return rows.with_columns(days.fill_null(cells).alias(cells.name), shifts.alias(f"{cells.name} +"))


def _start_and_end(
    columns: list[Column], sample: pl.DataFrame, clocks: list[Clock]
) -> tuple[int, int] | None:
    """A table's only two times, if they are so named, or if each row starts where the one before ends."""
    timing = {index for clock in clocks if clock.kind == "date" for index in clock.columns}
    days = {clock.columns[0] for clock in clocks[:1] if len(clock.columns) > 1}
    after = {index + 1 for index in timing if index + 1 < len(columns)} - timing
    both = sorted(timing - days | {i for i in after if share_matching(sample[:300, i], CLOCK) > 0.5})
    if len(both) != 2:
        return None
    names = [columns[index].name for index in both]
    for first, last in ((0, 1), (1, 0)):
        if says(words.START, names[first]) and says(words.END, names[last]) and both[first] in timing:
            return both[first], both[last]
    starts, ends = sample[:5000, both].cast(pl.String).drop_nulls().unique(maintain_order=True)
    chained = (starts[1:] == ends[:-1]).sum() > 0.6 * max(len(starts) - 1, 2)
    # An hourly table may have its times in two zones, an hour apart.
    other = any(says(words.TIME, name) or re.search("(?i)utc|gmt", name) for name in names)
    return (both[0], both[1]) if chained and not other else None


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
        self.given, self.shifts = shifts, dict[str, str]()
        for name, text in shifts.items():
            if (hours := hours_in(text)) is None:
                raise InputError(f"The shift {name!r} has the hours {text!r}. Write them like 22:00-06:00.")
            self.shifts[_bare(name)] = hours

    def by_rows(self, candidates: Sequence[int]) -> tuple[list[Column], Rewrite] | None:
        """A column has each row's shift."""
        for index in sorted(candidates, key=lambda index: not says(words.SHIFT, self.columns[index].name)):
            entries, name = self._entries(index), self.columns[index].name
            sure = says(words.SHIFT, name) or says(words.TIME, name)
            hours = partial(self._hours, spelled=_are_hours(entries, sure))
            if sum(map(bool, map(hours, entries))) <= len(entries) / 2:
                continue
            # Under another header, 1 and 2 may be anything, unless they take turns within a day.
            vague = all(map(str.isdigit, entries)) and not self._take_turns(index)
            if sure or not (vague or says(words.EQUIPMENT, name)):
                self.notes.append(f"Column {name!r} gives each row's shift.")
                columns = _without(self._with_date(), index, *self.clock.columns[1:])
                return columns, partial(self._stamped, index=index, hours_of=hours)
        return None

    def by_columns(self, candidates: Sequence[int]) -> tuple[list[Column], Rewrite] | None:
        """Each shift has columns of its own. What else their headers say names the tag."""
        headers = {index: split_unit(self.columns[index].name)[0] for index in candidates}
        spelled = _are_hours([text for text in headers.values() if _may_have_hours(text)])
        found = {i: parted for i, header in headers.items() if (parted := self._parted(header, spelled))}
        shifts = list(dict.fromkeys(hours for hours, _ in found.values()))
        if len(shifts) < 2:
            return None
        tags = {tag: replace(self.columns[i], name=tag, aliases=()) for i, (_, tag) in found.items()}
        places = {parted: index for index, parted in found.items()}
        if len(places) < len(found):
            raise InputError("Several columns are for the same shift. Add each one's tag to its header.")
        rest = [index for index in candidates if index not in found]
        # A figure or remark for the day is no shift's. A label that tells its rows apart is every shift's.
        labels = [i for i in rest if share_matching(self.sample[:, i], r"^[-+]?\d*[.,]\d") < 0.1]
        labels = [i for i in labels if self._take_turns(i) or says(words.TAG, self.columns[i].name)]
        if daily := [self.columns[index].name for index in rest if index not in labels]:
            if unmet := [name for name, hours in self.given.items() if hours_in(hours) not in shifts]:
                raise InputError(
                    f"No column is for the shift {unmet[0]!r}, and no shift is given for {listed(daily)}. "
                    "Name each --shift as the header does."
                )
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
        for index, name in zip(candidates, headers, strict=True):
            entries = self._entries(index)
            labels = not any(re.fullmatch(r"(?![0-6]$)[-+]?[\d., ]+(?:e[-+]?\d+)?", e) for e in entries)
            roles = (words.TAG, words.EQUIPMENT, words.UNIT, words.VALUE, words.QUALITY, words.STATUS)
            likely = len(entries) <= MOST_SHIFTS and not any(says(role, name) for role in roles)
            known = says(words.SHIFT, name) or len(set(map(_shift_named, entries)) - {None}) > 1
            if entries and labels and (known or (likely and self._take_turns(index))):
                raise _needs_hours(f"Column {name!r}", entries)

    def _take_turns(self, index: int) -> bool:
        days = self._days(self.sample).forward_fill().alias("day")
        pairs = pl.DataFrame([days, self.sample[:, index].alias("cell")]).drop_nulls()
        return pairs.n_unique() > 1.4 * days.n_unique()

    def _entries(self, index: int) -> list[str]:
        cells = self.sample[:, index].cast(pl.String).str.strip_chars().str.strip_suffix(".0").drop_nulls()
        cells = cells.filter(
            ~cells.str.contains(f"(?i){words.SUMMARY}|^$") & (cells != self.columns[index].name)
        )
        return cells.unique(maintain_order=True).head(100).to_list()

    def _hours(self, entry: str, spelled: bool) -> str | None:
        return self.shifts.get(_bare(entry)) or (hours_in(entry) if spelled else None)

    def _parted(self, text: str, spelled: bool) -> tuple[str, str] | None:
        """The hours that a header names, and the rest of it."""
        if re.search(CLOCK, text) and not hours_in(text):
            return text, "Value"
        hours = None
        if spelled and _may_have_hours(text) and (found := _spelled(text)):
            text, start = normalize("NFKC", text), found.start()
            text, hours = f"{text[:start]} {text[found.end(1) :]}", hours_in(found[1])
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

    def _stamped(self, rows: pl.DataFrame, index: int, hours_of: Callable[[str], str | None]) -> pl.DataFrame:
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
            entry: hours_of(entry) for entry in cells.filter(dated & ~idle).unique().drop_nulls() if entry
        }
        if unknown := sorted(entry for entry in hours if not hours[entry]):
            raise _needs_hours(f"Column {self.columns[index].name!r}", unknown)
        stamps = days + " " + cells.replace_strict(hours, default=None, return_dtype=pl.String)
        stamps = cells.zip_with(idle, stamps.zip_with(dated, days))
        date, *dropped = (rows.columns[at] for at in (*self.clock.columns, index))
        return rows.with_columns(stamps.alias(date)).drop(dropped)


def _may_have_hours(header: str) -> bool:
    """Beside a name, bare numbers are something else: `Mill 1-2`, or a size of `0-8 mm`."""
    found = _spelled(header)
    return bool(found and (len(found[1]) >= len(header) - 2 or (found[3] and found[6]) or found[7]))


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
