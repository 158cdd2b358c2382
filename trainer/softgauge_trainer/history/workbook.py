"""The sheets of a workbook, as tables of text."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.header import HEAD_ROWS, find_header
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.table import NoDataError, Table

MOST_BYTES = 300_000_000


def open_sheets(path: Path, wanted: str | None) -> dict[str, Callable[[], Table]]:
    """For the sheet wanted, or for each, the function that reads it."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"The limit for a workbook is {MOST_BYTES // 10**6} MB. Save it as CSV.")
    try:
        book = fastexcel.read_excel(path.read_bytes())
    except fastexcel.FastExcelError as error:
        raise InputError(
            "It is damaged, protected by a password, or no workbook. Save it as xlsx or CSV."
        ) from error
    names = [name for name in book.sheet_names if wanted is None or fold(name) == fold(wanted)]
    if not names:
        known = book.sheet_names
        raise InputError(
            f"It has no sheet {wanted!r}.{suggest(str(wanted), known)} Its sheets: {', '.join(known)}."
        )
    return {name: partial(_read_sheet, book, name, wanted is not None) for name in names}


def _read_sheet(book: fastexcel.ExcelReader, name: str, wanted: bool) -> Table:
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0, schema_sample_rows=1)
    try:
        sheet = load(dtypes="string")
        if sheet.visible != "visible" and not wanted:
            raise NoDataError("It is hidden.")
        text, numbers = sheet.to_polars(), load(dtypes="float").to_polars()
        if any(column.str.contains(r"\d,\d").any() for column in text):
            # Then the text 1.234 may mean thousands. Only true numbers can be read as Booleans.
            true_numbers = load(dtypes="boolean").to_polars()
            numbers = pl.DataFrame(
                [a.set(b.is_null(), None) for a, b in zip(numbers, true_numbers, strict=True)]
            )
    except fastexcel.FastExcelError as error:
        raise NoDataError("It is not a sheet of cells, or is damaged.") from error
    # A time of day is stored as a time on the day before 1900 began.
    text = text.select(pl.all().str.strip_prefix("1899-12-31 ").replace("1900-01-01 00:00:00", "24:00:00"))
    header = find_header(text.head(HEAD_ROWS).fill_null("").rows())
    cells = pl.DataFrame([_exact(*pair) for pair in zip(text, numbers, strict=True)])
    return Table(header.columns, iter([cells[header.start :]]), header.start + 1, notes=header.notes)


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds to nine decimals. An exponent keeps 1.234 from being taken for thousands."""
    rounded = text.cast(pl.Float64, strict=False).is_not_null() & ((numbers % 1) != 0).fill_null(False)
    written = numbers.cast(pl.String)
    return (
        written.zip_with(written.str.contains("e"), written + "e0").zip_with(rounded, text).alias(text.name)
    )
