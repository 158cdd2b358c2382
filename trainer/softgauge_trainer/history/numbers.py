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
    """The unit after the number in most cells, as in 12.5 MW."""
    suffixes = text.str.extract(r"^\s*[-+−]?[\d.,]*\d\s*([^\d\s.,].*?)\s*$").drop_nulls()
    if not len(suffixes):
        return ""
    unit = suffixes.mode().sort()[0]
    return unit if is_unit(unit) and (suffixes == unit).sum() > text.str.contains(r"\d").sum() / 2 else ""


def _without_unit(text: pl.Series, unit: str) -> pl.Series:
    return text.str.strip_suffix(tidy(pl.Series([unit]))[0]).str.strip_chars() if unit else text


class CellReader:
    """Reads the columns of one table. `words` counts the cells that are not blank and have no value."""

    def __init__(self, missing: Sequence[float | str]) -> None:
        self.words: Counter[str] = Counter()
        self._missing, self._sentinels = missing, _sentinels(missing)
        self._known: dict[Style, dict[str, tuple[float, bool, bool]]] = {}

    def read(self, chunk: pl.DataFrame, styles: Mapping[int, Style]) -> dict[int, Cells]:
        """The columns that have a style, by index."""
        columns = chunk.get_columns()
        plain = chunk.select(_plain(columns[index], style.mark) for index, style in styles.items())
        return {
            index: self._complete(columns[index], numbers.to_numpy(writable=True), styles[index])
            for index, numbers in zip(styles, plain, strict=True)
        }

    def _complete(self, column: pl.Series, values: Floats, style: Style) -> Cells:
        blank, state = np.zeros(len(column), bool), np.zeros(len(column), bool)
        if column.has_nulls():
            blank |= column.is_null().to_numpy()
        if column.dtype == pl.String and len(rest := np.flatnonzero(~np.isfinite(values) & ~blank)):
            values[rest], blank[rest], state[rest] = self._read_rest(column.gather(rest), style)
        values[np.abs(values) > 1e100] = np.nan  # infinity, or the largest float in its place
        for sentinel in self._sentinels:
            values[np.abs(values - sentinel) <= 1e-7 * abs(sentinel)] = np.nan
        if len(invalid := np.flatnonzero(np.isnan(values) & ~blank)):
            for word, count in Counter(column.gather(invalid).to_list()).items():
                word = str(word).strip()
                self.words[word if word in self.words or len(self.words) < _MOST_WORDS else "…"] += count
        return Cells(values, blank, state)

    def _read_rest(self, text: pl.Series, style: Style) -> Cells:
        """The same few words come up in every column and chunk, and are worked out once."""
        cells, known = text.to_list(), self._known.setdefault(style, {})
        spellings = {spelling: number for number, spelling in enumerate(dict.fromkeys(cells))}
        if len(spellings) > _MOST_WORDS:
            return _read_spelled(text, style, self._missing)
        if len(known) > 100 * _MOST_WORDS:
            known.clear()
        if new := [spelling for spelling in spellings if spelling not in known]:
            read = _read_spelled(pl.Series(new), style, self._missing)
            known.update(zip(new, zip(*read, strict=True), strict=True))
        which = np.fromiter(map(spellings.__getitem__, cells), np.int64, len(cells))
        return Cells(
            *(np.array(part)[which] for part in zip(*map(known.__getitem__, spellings), strict=True))
        )


def _sentinels(missing: Sequence[float | str]) -> list[float]:
    if not missing:
        return []
    written = pl.Series([str(entry).strip().replace(",", ".") for entry in missing])
    return written.cast(pl.Float64, strict=False).drop_nulls().to_list()


def _plain(cells: pl.Series, mark: str) -> pl.Expr:
    """The fast way, for cells that are just a number."""
    text = pl.col(cells.name)
    if cells.dtype == pl.String:
        if any(cell and cell != cell.strip() for cell in cells.head(5)):
            text = text.str.strip_chars()
        if mark == ",":
            text = text.str.replace(".", "?", literal=True).str.replace_all(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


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
