"""Cells read as numbers: decimal commas, grouped thousands, states such as ON, and historian words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import is_unit
from softgauge_trainer.history.vocabulary import STATES

_OTHER = {".": ",", ",": "."}
_MOST_WORDS = 1000


@dataclass(frozen=True)
class Style:
    """How a column writes numbers. `mark` decides only the cells that could go either way, such as 1,234."""

    mark: str = "."
    unit: str = ""
    ledger_signs: bool = False


class Cells(NamedTuple):
    """Values, NaN where invalid or blank. `state` marks the 1s and 0s that were words."""

    values: Floats
    blank: Bools
    state: Bools


def _either_way(mark: str) -> str:
    return rf"^[-+(]?[1-9]\d{{0,2}}[{mark}]\d{{3}}[-)]?$"


def _grouped(mark: str) -> str:
    """Thousands set off by the other mark, by spaces or by apostrophes."""
    return rf"^[-+(]?[1-9]\d{{0,2}}(?:[{_OTHER[mark]} '’]\d{{3}})+(?:[{mark}]\d*)?[-)]?$"


def _decimal(mark: str) -> str:
    exponent = r"(?:e[-+]?\d+)?" if mark == "," else ""  # a workbook's own numbers come as 1.5e0
    return rf"^[-+(]?\d*[{mark}]\d+{exponent}[-)]?$"


def tidy(text: pl.Series) -> pl.Series:
    """In lower case, with plain digits and minus signs, and without padding or a spreadsheet's text marks."""
    plain = text.str.normalize("NFKC").str.strip_chars(" \t\r\n\"'=").str.to_lowercase()
    return plain.str.replace_all("[−–]", "-")


def check_characters(sample: pl.DataFrame, names: Sequence[str]) -> None:
    """Numbers with a garbled minus sign or space would pass for junk, and only the other values be read."""
    pattern = r"^[^\x00-\x7f]{2,3}[0-9]+[.,][0-9]+$|^[0-9]{1,3}[^\x00-\x7f’]{1,2}[0-9]{3}[0-9.,]*$"
    garbled = sample.select(pl.col(pl.String).str.contains(pattern).any())
    for name in (column.name for column in garbled if column.any()):
        text = sample[name].filter(sample[name].str.contains(pattern))
        text = text.filter(tidy(text).str.contains(r"[^\x00-\x7f]"))
        if len(text) > len(sample) / 10:
            raise InputError(
                f"Column {names[sample.columns.index(name)]!r} has stray characters in its numbers, as in "
                f"{text[0]!r}. Give the file's encoding, as in --encoding utf-8, or remove them."
            )


def number_styles(
    columns: Mapping[int, pl.Series], names: Sequence[str], decimal: str | None, semicolons: bool
) -> dict[int, Style]:
    """A style for each column, from a sample of its text. A column without evidence follows the others."""
    texts = {index: column.drop_nulls() for index, column in columns.items() if column.dtype == pl.String}
    styles = dict.fromkeys(columns, Style("," if decimal == "comma" else "."))
    odd = {index: text for index, text in texts.items() if text.cast(pl.Float64, strict=False).has_nulls()}
    odd = {index: tidy(text) for index, text in odd.items()}
    if any(text.str.contains(r"^\([\d., ]+\)$|^[\d., ]+-$").any() for text in odd.values()):
        ledger = not any(text.str.contains(r"^\s*-\.?\d").any() for text in texts.values())
        styles = {index: replace(style, ledger_signs=ledger) for index, style in styles.items()}
    for index, text in odd.items():
        styles[index] = replace(styles[index], unit=_unit_in_cells(texts[index]))
        odd[index] = _without_unit(text, styles[index].unit)
    if decimal or not any(text.str.contains(r"\d,\d|\d\.\d{3}\.\d").any() for text in odd.values()):
        return styles

    texts |= odd
    shown = {index: _marks_shown(text) for index, text in texts.items()}
    votes = Counter(mark for marks in shown.values() for mark in marks)
    usual = max(".,", key=lambda mark: votes[mark]) if votes else "," if semicolons else None
    for index, text in texts.items():
        mark = max(shown[index], key=lambda mark: shown[index][mark]) if shown[index] else usual
        doubtful = text.filter(text.str.contains(_either_way(_OTHER[mark or "."])))
        # Beside plain decimals, 3,125 is as likely a slip of the finger as three thousand.
        grouping = mark is not None and text.str.contains(rf"\d[{_OTHER[mark]}]\d{{3}}[.,]\d").any()
        if len(doubtful) and (mark is None or (shown[index] and not grouping)):
            raise InputError(
                f"In column {names[index]!r}, the {doubtful[0][-4]!r} in {doubtful[0]!r} could mark decimals or "
                "thousands. Say which is the decimal mark with --decimal point or --decimal comma."
            )
        styles[index] = replace(styles[index], mark=mark or ".")
    return styles


def _marks_shown(text: pl.Series) -> dict[str, int]:
    """How many cells prove each mark to be the decimal mark."""
    counts = {}
    for mark in ".,":
        own = text.str.contains(f"{_decimal(mark)}|{_grouped(mark)}") & text.str.contains("[.,]")
        counts[mark] = int((own & ~text.str.contains(_either_way(".,"))).sum())
    return {mark: count for mark, count in counts.items() if count}


def _unit_in_cells(text: pl.Series) -> str:
    """The unit after the number in most cells, as in 12.5 MW."""
    suffixes = text.str.extract(r"^\s*[-+−]?[\d.,]*\d\s*([^\d\s.,].*?)\s*$").drop_nulls()
    if not len(suffixes):
        return ""
    unit = suffixes.mode().sort()[0]
    return unit if is_unit(unit) and (suffixes == unit).sum() > text.str.contains(r"\d").sum() / 2 else ""


def _without_unit(text: pl.Series, unit: str) -> pl.Series:
    return text.str.strip_suffix(tidy(pl.Series([unit]))[0]).str.strip_chars() if unit else text


def read_cells(column: pl.Series, style: Style, missing: Sequence[float | str], words: Counter[str]) -> Cells:
    """Counts in `words` each cell that is not blank and has no value."""
    blank = column.is_null().to_numpy(writable=True)
    state = np.zeros(len(column), bool)
    if column.dtype == pl.String:
        values = _plain(column, style.mark).to_numpy(writable=True)
        rest = np.flatnonzero(~np.isfinite(values) & ~blank)
        if len(rest):
            text = column.gather(rest)
            spellings = text.unique()
            which = text.cast(pl.Enum(spellings)).to_physical().to_numpy()
            read = _read_spelled(spellings, style, missing)
            values[rest], blank[rest], state[rest] = (part[which] for part in read)
    else:
        values = column.cast(pl.Float64).to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    for sentinel in _sentinels(missing):
        values[np.abs(values - sentinel) <= 1e-7 * abs(sentinel)] = np.nan
    invalid = np.flatnonzero(np.isnan(values) & ~blank)
    if len(invalid):
        found = column.gather(invalid).cast(pl.String).str.strip_chars().alias("word").value_counts(sort=True)
        for word, count in found.head(_MOST_WORDS).iter_rows():
            words[word if word in words or len(words) < _MOST_WORDS else "…"] += count
        words["…"] += int(found["count"][_MOST_WORDS:].sum())
    return Cells(values, blank, state)


def _sentinels(missing: Sequence[float | str]) -> list[float]:
    if not missing:
        return []
    written = pl.Series([str(entry).strip().replace(",", ".") for entry in missing])
    return written.cast(pl.Float64, strict=False).drop_nulls().to_list()


def _plain(text: pl.Series, mark: str) -> pl.Series:
    """The fast way, for cells that are just a number."""
    if mark == ",":
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count() + len(text) // 10:
        return text.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers


def _read_spelled(spellings: pl.Series, style: Style, missing: Sequence[float | str]) -> Cells:
    text = _without_unit(tidy(spellings), style.unit)
    cell, mark, other = pl.col("cell"), style.mark, _OTHER[style.mark]
    digits = (
        pl.when(cell.str.contains(_grouped(mark)))
        .then(cell.str.replace_all(f"[{other} '’]", ""))
        .when(cell.str.contains(_grouped(other)) & ~cell.str.contains(_either_way(mark)))
        .then(cell.str.replace_all(f"[{mark} '’]", ""))
        .otherwise(cell)
        .str.replace(",", ".", literal=True)
    )
    if style.ledger_signs:
        digits = digits.str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
    numbers = text.to_frame("cell").select(digits.cast(pl.Float64, strict=False)).to_series()
    unwanted = {str(entry).strip().lower() for entry in missing}
    known = {word: value for word, value in STATES.items() if word not in unwanted}
    states = text.replace_strict(known, default=None, return_dtype=pl.Float64)
    return Cells(
        numbers.fill_null(states).to_numpy(), (text == "").to_numpy(), states.is_not_null().to_numpy()
    )
