"""Quality columns: telling them from tags, and telling which of their entries mean good."""

import re

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools
from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.numbers import tidy
from softgauge_trainer.history.table import share_matching
from softgauge_trainer.history.vocabulary import GOOD, NOT_GOOD, QUALITY, STATES, STATUS, says

_UA_NOT_GOOD = 0x4000_0000
_DA_GOOD = range(192, 220)


def quality_stem(name: str) -> tuple[str, str] | None:
    """The tag that a header such as `NOx.Quality` speaks of, folded, and its last word.

    >>> quality_stem("NOx out (Quality)"), quality_stem("Status"), quality_stem("Load")
    (('noxout', 'Quality'), ('', 'Status'), None)
    """
    if says(QUALITY, name) or says(STATUS, name):
        return "", name
    match = re.fullmatch(r"(.+?)(?:[\W_]+([^\W_]+)\W*|(Quality|Status|质量码?|品质|状态))", name)
    if match and (says(QUALITY, word := match[2] or match[3]) or says(STATUS, word)):
        return fold(match[1]), word
    return None


def is_quality(name: str, cells: pl.Series, sure: bool) -> bool:
    """`sure` says that the column can hardly be a tag: it is in a long table, or named after another column.

    Otherwise its entries must prove it, since `Pump status` and `Steam quality` are tags.
    """
    stem = quality_stem(name)
    if cells.dtype == pl.String and not cells.head(20).cast(pl.Float64, strict=False).is_not_null().any():
        if share_matching(cells, "^(?:good|好)") > 0 and share_matching(cells, f"{GOOD}|{NOT_GOOD}") > 0.8:
            return True
        if stem and share_matching(cells, f"{GOOD}|{NOT_GOOD}") > 0.3:
            return True
    if stem is None:
        return False
    entries = tidy(cells.cast(pl.String).drop_nulls().unique())
    codes = [code for code in map(_code, entries) if code is not None]
    if len(entries) > 16 or any(code % 1 for code in codes):
        return False
    if 192 in codes or any(abs(code) >= _UA_NOT_GOOD for code in codes):
        return True
    named = says(QUALITY, stem[1])
    if named:
        return sure or "valid" in stem[1].lower()
    # A bare `State` that is always filled with words may be the plant's.
    return sure and not stem[0] and (bool(codes) or cells.has_nulls() or "n" in entries)


def _code(entry: str) -> float | None:
    try:
        return STATES[entry] if entry in STATES else int(entry, 16) if entry[:2] == "0x" else float(entry)
    except ValueError:
        return None


def rejected(name: str, cells: pl.Series) -> tuple[Bools, str]:
    """The rows whose quality is not good, and the entries taken as good. A blank entry objects to nothing."""
    counted = cells.drop_nulls().alias("entry").value_counts(sort=True, name="rows")
    entries = counted["entry"].cast(pl.String)
    spelled = {entry: plain for entry, plain in zip(entries, tidy(entries), strict=True) if plain}
    codes = {entry: code for entry, plain in spelled.items() if (code := _code(plain)) is not None}
    good = {entry for entry, plain in spelled.items() if re.match(GOOD, plain) or plain in ("g", "n")}
    word = (quality_stem(name) or ("", name))[1].lower()
    if any(code in _DA_GOOD for code in codes.values()):
        good |= {entry for entry, code in codes.items() if code in _DA_GOOD}
    elif any(abs(code) >= _UA_NOT_GOOD for code in codes.values()):
        good |= {entry for entry, code in codes.items() if 0 <= code < _UA_NOT_GOOD}
    elif "valid" in word or "good" in word or "questionable" in word:
        good |= {entry for entry, code in codes.items() if code == ("questionable" not in word)}
    elif not good and (
        unknown := [entry for entry, plain in spelled.items() if not re.match(NOT_GOOD, plain)]
    ):
        # Historians disagree on whether 0 or 1 is good, but most samples are. Some mark only the others.
        rows = dict(zip(entries, counted["rows"], strict=True))
        usual = [entry for entry in unknown if codes.get(entry, entry) == codes.get(unknown[0], unknown[0])]
        marked = sum(rows[entry] for entry in spelled)
        if marked > len(cells) / 2 or codes.get(usual[0]) == 0:
            if sum(rows[entry] for entry in usual) < 0.6 * sum(rows[entry] for entry in unknown):
                raise InputError(
                    f"It is not clear which of {', '.join(unknown[:5])} means good in column {name!r}. "
                    "Write Good and Bad there, or remove the column."
                )
            good = set(usual)
    bad = [entry for entry in spelled if entry not in good]
    mask = cells.is_in(bad).fill_null(False).to_numpy() if bad else np.zeros(len(cells), bool)
    return mask, ", ".join(sorted(good)[:4]) or "a blank"
