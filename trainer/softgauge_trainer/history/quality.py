"""Quality columns: telling them from tags, and telling which of their entries mean good."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import fold, listed
from softgauge_trainer.history.numbers import tidy
from softgauge_trainer.history.table import Column, spellings_of
from softgauge_trainer.history.vocabulary import GOOD, NOT_GOOD, QUALITY, STATES, STATUS, says

_UA_NOT_GOOD = 0x4000_0000
_DA_GOOD = range(192, 220)
_TRUTHS = {**STATES, "y": 1, "n": 0, "t": 1, "f": 0, "ja": 1, "nein": 0}
MOST_CODES = 16
USUAL = 0.9
"""The share of the values that an unknown code must have to be taken for good."""


def quality_stem(name: str) -> tuple[str, str] | None:
    """The tag that a header such as `NOx.Quality` speaks of, folded, and its last word.

    >>> quality_stem("NOx out (Quality)"), quality_stem("Status"), quality_stem("Load")
    (('noxout', 'Quality'), ('', 'Status'), None)
    """
    if says(QUALITY, name) or says(STATUS, name):
        return "", name
    match = re.fullmatch(
        r"(.+?)(?:[\W_]+([^\W_]+)\W*|(Quality|Status|质量码?|品质|状态|Flag|(?:数据)?标[记识志]))", name
    )
    if match and (says(QUALITY, word := match[2] or match[3]) or says(STATUS, word)):
        return fold(match[1]), word
    return None


def holds_signs(cells: pl.Series) -> bool:
    """A laboratory may put the < of a result below its limit in a column of its own, among other marks."""
    entries = tidy(cells.drop_nulls().unique().head(200).cast(pl.String))
    return entries.str.contains("^[<>≤≥]=?$").any() and entries.str.contains(r"^\D{0,3}$").all()


def is_quality(header: str, cells: pl.Series, sure: bool) -> bool:
    """`sure` says that the column can hardly be a tag: it is in a long table, or named after another column.

    Otherwise its entries must prove it, since `Pump status` and `Steam quality` are tags.
    """
    stem = quality_stem(header)
    entries = [entry for entry in tidy(cells.drop_nulls().unique().head(200).cast(pl.String)) if entry]
    judging = sum(bool(re.match(f"{GOOD}|{NOT_GOOD}", entry)) for entry in entries)
    if judging > 0.8 * len(entries) and any(entry.startswith(("good", "好")) for entry in entries):
        return True
    if holds_signs(cells):
        return True
    if stem is None:
        return False
    codes = [code for code in map(_code, entries) if code is not None]
    if judging and len(codes) <= MOST_CODES and (sure or not stem[0]):
        return True
    if not 0 < len(entries) <= MOST_CODES or any(code % 1 for code in codes):
        return False
    if 192 in codes or any(abs(code) >= _UA_NOT_GOOD for code in codes):
        return True
    if says(QUALITY, stem[1]):
        truths = not stem[0] and all(entry in _TRUTHS for entry in entries)
        return sure or "valid" in stem[1].lower() or not (stem[0] or codes) or truths
    # Letters are flags, but a `State` of on and off, or of other words on every row, is the plant's.
    flags = all(len(entry) <= 2 and entry.isalpha() for entry in entries)
    coded = cells.has_nulls() and not codes if stem[0] else bool(codes) or cells.has_nulls()
    return ((sure and coded) or (flags and (sure or not stem[0]))) and not any(
        entry in STATES for entry in entries
    )


def _code(entry: str) -> float | None:
    try:
        return _TRUTHS[entry] if entry in _TRUTHS else int(entry, 16) if entry[:2] == "0x" else float(entry)
    except ValueError:
        return None


def good_entries(column: Column, cells: pl.Series, values: Floats) -> tuple[str, ...]:
    """By a standard's codes or by their words. Else the usual one, if the `values` that they judge agree."""
    spellings, which = spellings_of(cells)
    plain = {entry: tidied for entry, tidied in zip(spellings, tidy(spellings), strict=True) if tidied}
    if holds_signs(cells):
        return ()  # a bare = is tidied to a blank
    codes = {entry: code for entry, tidied in plain.items() if (code := _code(tidied)) is not None}
    good = [entry for entry, tidied in plain.items() if re.match(GOOD, tidied) or tidied == "g"]
    word = (quality_stem(column.header) or ("", column.header))[1].lower()
    if any(code in _DA_GOOD for code in codes.values()):
        return (*good, *(entry for entry, code in codes.items() if code in _DA_GOOD))
    if any(abs(code) >= _UA_NOT_GOOD for code in codes.values()):
        return (*good, *(entry for entry, code in codes.items() if 0 <= code < _UA_NOT_GOOD))
    objects = bool(re.match(NOT_GOOD, word))
    if codes and (objects or re.search("valid|good", word)):
        good += [entry for entry, code in codes.items() if code == (not objects)]
    if good or all(re.match(NOT_GOOD, tidied) for tidied in plain.values()) or (codes and objects):
        return tuple(good)

    # Historians disagree on whether 0 or 1 is good, and some mark only the values that are not.
    valued = ~np.isnan(values)
    counts = np.bincount(which[valued], minlength=len(spellings))
    counts[[bool(re.match(NOT_GOOD, plain.get(entry, ""))) for entry in spellings]] = 0
    usual = int(np.argmax(counts))
    own, rest = values[valued & (which == usual)], values[valued & (which != usual)]
    stuck = len(np.unique(own)) == 1 < len(np.unique(rest))
    blank = spellings[usual] not in plain
    denied = codes.get(spellings[usual]) == 0 and re.search("valid|good", word)
    if stuck or denied or not (blank or counts[usual] >= USUAL * counts.sum()):
        raise unclear(column, list(plain))
    return tuple(entry for entry in plain if _key(plain[entry]) == _key(plain.get(spellings[usual], "")))


def unclear(column: Column, entries: list[str]) -> InputError:
    return InputError(
        f"It is not clear which of {listed(entries)} means good in column {column.name!r}. "
        f'Name those that do, as in --quality "{column.name}=GOOD,GOOD", '
        "or give --quality none if it is no quality."
    )


def rejected(cells: pl.Series, good: Iterable[str | int]) -> Bools:
    """The rows whose quality is not good. A blank entry objects to nothing."""
    spellings, which = spellings_of(cells)
    accepted = {"", *map(_key, tidy(pl.Series(list(map(str, good)), dtype=pl.String)))}
    return np.array([_key(entry) not in accepted for entry in tidy(spellings)])[which]


def _key(entry: str) -> str | float:
    """So that 1, 1.0 and True are one entry."""
    return entry if (code := _code(entry)) is None else code
