"""Shifts, beside a date or in the header, put into one form: `2026-01-05 00:00~08:00`.

A shift's hours are written in the table, or else `--shift` gives them for its name. A word alone makes no
shift: hours must follow one another through the day, and names must take turns within it.
"""

import re
from collections.abc import Mapping, Sequence
from unicodedata import normalize

import polars as pl

from softgauge_edge.errors import InputError
from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.clocks import DATE_AND_MORE, Clock, as_days, has_time_of_day
from softgauge_trainer.history.dates import CLOCK
from softgauge_trainer.history.gathering import Sheet
from softgauge_trainer.history.names import fold, listed, split_unit
from softgauge_trainer.history.vocabulary import says

_HOUR = (
    r"(?>(\d\d?)(?:[:.h时点時시]?(\d\d))?(?:[:分]\d\d)?"
    r"(?: ?([ap])\.?m\b\.?| ?(?:uhr|hrs?|h)\b|[分时点時시])?)"
)
# Whatever stands between two times of day says "until", in some language.
_HOURS = re.compile(rf"(?i)(?<![\d:.-])(?=({_HOUR}[^\d:.+]{{1,8}}{_HOUR})(?![\d:.-]))")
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
    plain = r"\d:\d\d\D+\d\d?:\d" + (r"|^[\W\d]+$|\d ?[ap]m" if sure else "")
    return all(re.search(plain, text) for text in texts) or (bool(starts & ends) and length >= 12)


class Shifts:
    """Those of one sheet. `given` is the declared hours of each, by its name."""

    def __init__(self, sheet: Sheet, given: Mapping[str, str]) -> None:
        self._sheet, self._names, self._hours = sheet, list(given), dict[str, str]()
        for name, text in given.items():
            if (hours := hours_in(text)) is None:
                raise InputError(f"The shift {name!r} has the hours {text!r}. Write them like 22:00-06:00.")
            self._hours[_bare(name)] = hours

    def by_rows(self, clock: Clock, candidates: Sequence[int]) -> Clock:
        """With the column that has each row's shift, if there is one. Its entries are rewritten as hours."""
        sheet, date = self._sheet, clock.columns[0]
        cells = sheet.written[date].cast(pl.String)
        rests = cells.head(300).str.extract(DATE_AND_MORE, 2).drop_nulls()
        if len(rests) > cells.head(300).count() / 2 and not rests.str.contains(r"^\d\d?:\d").any():
            days, rests = cells.str.extract_groups(DATE_AND_MORE).struct.unnest()
            if (hours := self._hours_of(rests, days, date)) is not None:
                sheet.written[date] = days + " " + hours
                return clock
        if not self._dates_alone(clock._replace(beside=None)):
            return clock
        days = as_days(clock, sheet.written)
        if clock.beside is not None:
            candidates = [clock.beside]
        for index in sorted(candidates, key=lambda index: not sheet.columns[index].says(words.SHIFT)):
            cells = sheet.entries(index).cast(pl.String).str.strip_chars()
            # Under a merged cell, both are blank.
            cells = cells.zip_with(sheet.written[date].is_not_null(), cells.forward_fill())
            if (hours := self._hours_of(cells, days, index)) is not None:
                sheet.written[index] = hours
                return clock._replace(beside=index, scale=0)
        return clock

    def _dates_alone(self, clock: Clock) -> bool:
        if clock.kind == "calendar":
            return len(clock.used) == 3
        single = len(clock.used) == 1 and clock.kind in ("date", "serial")
        return single and not has_time_of_day(clock, self._sheet.written[clock.columns[0]])

    def _hours_of(self, cells: pl.Series, days: pl.Series, index: int) -> pl.Series | None:
        """Each row's hours, if the cells are shifts."""
        column = self._sheet.columns[index]
        summary = cells.str.contains(f"(?i){words.SUMMARY}").fill_null(False)
        rows = pl.DataFrame({"day": days, "entry": cells}).filter(
            ~summary, cells != "", days.str.contains(r"\d")
        )
        entries = rows["entry"].unique(maintain_order=True).to_list()
        if not 0 < len(entries) <= 300:
            return None
        sure = column.says(words.SHIFT, words.TIME)
        spelled, take_turns = _are_hours(entries, sure), rows.n_unique() > 1.4 * rows["day"].n_unique()
        hours = {e: self._hours.get(_bare(e)) or (hours_in(e) if spelled else None) for e in entries}
        unknown = [entry for entry in entries if not hours[entry]]
        if len(unknown) < len(entries) / 2:
            # Under another header, 1 and 2 may be anything, unless they take turns within a day.
            vague = all(map(str.isdigit, entries)) and not take_turns
            shifts = sure or not (vague or column.says(words.EQUIPMENT))
        else:
            named = column.says(words.SHIFT) or len(set(map(_shift_named, entries)) - {None}) > 1
            shifts = named and take_turns and rows.n_unique() <= MOST_SHIFTS * rows["day"].n_unique()
        if not shifts:
            return None
        if unknown:
            raise _needs_hours(f"Column {column.name!r}", unknown)
        self._sheet.summary |= summary.to_numpy()
        self._sheet.notes.append(f"Column {column.name!r} gives each row's shift.")
        return cells.replace_strict(hours, default=None, return_dtype=pl.String)

    def by_columns(self, clock: Clock, candidates: Sequence[int]) -> dict[str, dict[int, str]]:
        """For the hours of each shift, its columns with the tag that the rest of their headers names."""
        if not self._dates_alone(clock):
            return {}
        headers = {index: split_unit(self._sheet.columns[index].header)[0] for index in candidates}
        spelled = _are_hours([text for text in headers.values() if _may_have_hours(text)])
        shifts: dict[str, dict[int, str]] = {}
        unknown: dict[str, list[str]] = {}
        for index, header in headers.items():
            hours, tag = self._parted(header, spelled)
            if hours and tag in shifts.get(hours, {}).values():
                raise InputError("Several columns are for the same shift. Add each one's tag to its header.")
            if hours:
                shifts.setdefault(hours, {})[index] = tag
            elif name := _shift_named(header):
                unknown.setdefault(tag, []).append(name)
        # `Day tank` and `Night tariff` are no shifts, as they are not of one tag.
        if names := next((names for names in unknown.values() if len(set(names)) > 1), None):
            raise _needs_hours("The header", names)
        if len(shifts) < 2:
            self._sheet.notes.append(
                "The rows have dates alone, and stand at midnight. For shifts, give --shift."
            )
            return {}
        daily = [header for i, header in headers.items() if not any(i in own for own in shifts.values())]
        if daily and (unmet := [name for name in self._names if self._hours[_bare(name)] not in shifts]):
            raise InputError(
                f"No column is for the shift {unmet[0]!r}, and no shift is given for {listed(daily)}. "
                "Name each --shift as the header does."
            )
        return shifts

    def _parted(self, text: str, spelled: bool) -> tuple[str | None, str]:
        """The hours that a header names, and the rest of it."""
        if re.search(CLOCK, text) and not hours_in(text):
            return text, "Value"
        hours = None
        if spelled and _may_have_hours(text) and (found := _spelled(text)):
            text, start = normalize("NFKC", text), found.start()
            text, hours = f"{text[:start]} {text[found.end(1) :]}", hours_in(found[1])
        for piece in (text, *_pieces(text)):
            if _bare(piece) in self._hours and (len(piece) > 1 or piece == text):
                text, hours = text.replace(piece, " "), hours or self._hours[_bare(piece)]
        while name := _shift_named(text):
            text = text.replace(name, " ")
        kept = [part for part in text.split() if re.search(r"[^\W_]", part) and not says(words.SHIFT, part)]
        return hours, " ".join(kept).strip("_-/,:") or "Value"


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
