"""Cells read as numbers: decimal commas, grouped thousands, states such as ON, and historian words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import is_unit, with_other_prefixes
from softgauge_trainer.history.table import spellings_of
from softgauge_trainer.history.vocabulary import STATES

_OTHER = {".": ",", ",": "."}
_WITH_UNIT = r"^\s*([-+−]?[\d.,' ]*\d)\s*([^\d\s.,].*?)\s*$"


@dataclass(frozen=True)
class Style:
    """How a column writes numbers. `mark` decides only the cells that could go either way, such as 1,234.

    `unit` is written after the number in its cells, with one SI prefix or another.
    """

    mark: str = "."
    unit: str = ""
    ledger_signs: bool = False


class Cells(NamedTuple):
    """Values, NaN where invalid or blank. `state` marks the 1s and 0s that were words."""

    values: Floats
    blank: Bools
    state: Bools

    def take(self, rows: Ints | slice) -> "Cells":
        return Cells(self.values[rows], self.blank[rows], self.state[rows])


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
    return plain.str.replace_all("[−–]", "-").str.replace(r"^([-+]) +(\d)", "${1}${2}")


def as_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are plain finite numbers, with either decimal mark. The others are null."""
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~(numbers.abs() < 1e100).fill_null(True), None)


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
        odd[index] = tidy(_without_unit(texts[index], styles[index].unit)[0]) if styles[index].unit else text
    if decimal or not any(text.str.contains(r"\d,\d|\d\.\d{3}\.\d").any() for text in odd.values()):
        return styles

    texts |= odd
    shown = {index: _marks_shown(text) for index, text in texts.items()}
    votes = Counter(mark for marks in shown.values() for mark in marks)
    usual = max(".,", key=lambda mark: votes[mark]) if votes else "," if semicolons else None
    points_group = any(text.str.contains(r"\d\.\d{3}[.,]\d").any() for text in odd.values())
    # Points in threes are also how versions and codes are written, so alone they speak for no other column.
    points_group &= any(text.str.contains(r"\d,\d").any() for text in odd.values())
    for index, text in texts.items():
        mark = max(shown[index], key=lambda mark: shown[index][mark]) if shown[index] else usual
        doubtful = text.filter(text.str.contains(_either_way(_OTHER[mark or "."])))
        # Beside plain decimals, 3,125 is as likely a slip of the finger as three thousand.
        grouping = mark is not None and text.str.contains(rf"\d[{_OTHER[mark]}]\d{{3}}[.,]\d").any()
        # Beside decimal commas, 1.234 may be a column that another system wrote.
        unproven = not grouping if shown[index] else mark == "," and not points_group
        if len(doubtful) and (mark is None or unproven):
            raise InputError(
                f"In column {names[index]!r}, the {doubtful[0][-4]!r} in {doubtful[0]!r} could mark "
                "decimals or thousands. Name the decimal mark with --decimal point or --decimal comma."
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
    """The unit after the number in most cells, as in 12.5 MW. Of its usual prefixes, the smallest."""
    suffixes = text.str.extract(_WITH_UNIT, 2).drop_nulls()
    if not len(suffixes) or not is_unit(commonest := suffixes.mode().sort()[0]):
        return ""
    factors = with_other_prefixes(commonest)
    counts = Counter(suffixes.filter(suffixes.is_in(list(factors))))
    usual = [unit for unit in counts if counts[unit] >= counts[commonest] / 5]
    return min(usual, key=factors.__getitem__) if counts.total() > text.str.contains(r"\d").sum() / 2 else ""


def _without_unit(text: pl.Series, unit: str) -> tuple[pl.Series, pl.Series]:
    """The cells, and the factor that brings each to `unit`."""
    number, suffix = text.str.extract_groups(_WITH_UNIT).struct.unnest()
    factors = suffix.replace_strict(with_other_prefixes(unit), default=None, return_dtype=pl.Float64)
    return number.zip_with(factors.is_not_null(), text), factors.fill_null(1.0)


def read_cells(cells: pl.Series, style: Style, missing: Sequence[float | str]) -> Cells:
    values = _plain(cells, style.mark).to_numpy(writable=True)
    blank, state = cells.is_null().to_numpy(writable=True), np.zeros(len(cells), bool)
    if cells.dtype == pl.String and len(rest := np.flatnonzero(~np.isfinite(values) & ~blank)):
        spellings, which = spellings_of(cells.gather(rest))
        values[rest], blank[rest], state[rest] = _read_spelled(spellings, style, missing).take(which)
    values[np.abs(values) > 1e100] = np.nan  # infinity, or the largest float in its place
    for sentinel in _sentinels(missing):
        values[np.abs(values - sentinel) <= 1e-7 * abs(sentinel)] = np.nan
    return Cells(values, blank, state)


def _sentinels(missing: Sequence[float | str]) -> list[float]:
    if not missing:
        return []
    written = pl.Series([str(entry).strip().replace(",", ".") for entry in missing])
    return written.cast(pl.Float64, strict=False).drop_nulls().to_list()


def _plain(cells: pl.Series, mark: str) -> pl.Series:
    """The fast way, for cells that are just a number."""
    if cells.dtype == pl.String:
        if any(cell and cell != cell.strip() for cell in cells.gather_every(len(cells) // 50 + 1)):
            cells = cells.str.strip_chars()
        if mark == ",":
            cells = cells.str.replace(".", "?", literal=True).str.replace_all(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _read_spelled(spellings: pl.Series, style: Style, missing: Sequence[float | str]) -> Cells:
    spellings, factors = _without_unit(spellings, style.unit)
    text = tidy(spellings)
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
    numbers = text.to_frame("cell").select(digits.cast(pl.Float64, strict=False)).to_series() * factors
    unwanted = {str(entry).strip().lower() for entry in missing}
    known = {word: value for word, value in STATES.items() if word not in unwanted}
    states = text.replace_strict(known, default=None, return_dtype=pl.Float64)
    return Cells(
        numbers.fill_null(states).to_numpy(), (text == "").to_numpy(), states.is_not_null().to_numpy()
    )
