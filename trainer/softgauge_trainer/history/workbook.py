"""The sheets of a workbook, as tables of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import ascii_uppercase, digits

import fastexcel
import polars as pl

from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.header import HEAD_ROWS, find_header
from softgauge_trainer.history.names import fold
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import NoDataError, Table, check_memory

MOST_BYTES = 300_000_000
_BYTES_PER_XML = 4
_ROOMY = 5_000_000
"""Cells that a sheet may span, however few of them are filled."""
_FILLED_CELL = r'<(?:\w+:)?c (?:[^>]* )?r="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>'
_CODE_PAGE = re.compile(rb"(\x09\x08\x10\x00\x00\x06\x05\x00.{12,400}?\x42\x00\x02\x00)..", re.DOTALL)


def open_sheets(path: Path, source: Source) -> dict[str, Callable[[], Table]]:
    """For the sheet wanted, or for each, the function that reads it."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"The limit for a workbook is {MOST_BYTES // 10**6} MB. Save it as CSV.")
    # Text in BIFF8 is Unicode whatever the code page record says, but the reader obeys that record.
    content = _CODE_PAGE.sub(rb"\1" + (1200).to_bytes(2, "little"), path.read_bytes(), count=1)
    try:
        if content.startswith(b"PK"):
            _check_extents(zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            "It is damaged, protected by a password, or no workbook. Save it as xlsx or CSV."
        ) from error
    wanted = source.sheet
    names = [name for name in book.sheet_names if wanted is None or fold(name) == fold(wanted)]
    if not names:
        known = book.sheet_names
        raise InputError(
            f"It has no sheet {wanted!r}.{suggest(str(wanted), known)} Its sheets: {', '.join(known)}."
        )
    return {name: partial(_read_sheet, book, name, source) for name in names}


def _check_extents(book: zipfile.ZipFile) -> None:
    """The reader sets memory aside for the whole rectangle around a sheet's cells, and aborts without it."""
    check_memory(_BYTES_PER_XML * sum(member.file_size for member in book.infolist()))
    for member in (name for name in book.namelist() if re.search(r"(?i)worksheets/[^/]+\.xml$", name)):
        count, lowest, rightmost = 0, (0, ""), (0, "")
        with book.open(member) as file:
            while block := file.read(1 << 24):
                tags = (
                    pl.Series([block.decode("latin-1")]).str.extract_all(_FILLED_CELL).explode().drop_nulls()
                )
                if len(places := tags.str.extract(r'r="(\w+)')):
                    rows = places.str.strip_chars_start(ascii_uppercase).cast(pl.Int64)
                    letters = places.str.strip_chars_end(digits).str.pad_start(3, "@")
                    last = str(letters.max())
                    column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(last[::-1]))
                    lowest = max(lowest, (rows[rows.arg_max() or 0], places[rows.arg_max() or 0]))
                    rightmost = max(rightmost, (column, places.filter(letters == last)[0]))
                    count += len(places)
        if lowest[0] * rightmost[0] > max(_ROOMY, 50 * count):
            corners = " and ".join(dict.fromkeys([lowest[1], rightmost[1]]))
            raise InputError(
                f"A sheet has {count:,} cells, but reaches as far as {corners}. Delete what is stray there, "
                "or save the table as CSV."
            )


def _read_sheet(book: fastexcel.ExcelReader, name: str, source: Source) -> Table:
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0, schema_sample_rows=1)
    try:
        sheet = load(dtypes="string")
        if sheet.visible != "visible" and source.sheet is None:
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
    header = find_header(text.head(HEAD_ROWS).fill_null("").rows(), source)
    cells = pl.DataFrame([_exact(*pair) for pair in zip(text, numbers, strict=True)])
    found = {"sheet": name, **header.found}
    chunks = iter([cells[header.start :]])
    return Table(
        header.columns, chunks, header.start + 1, header.notes, found, [], header.titles, header.rows
    )


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds to nine decimals. An exponent keeps 1.234 from being taken for thousands."""
    rounded = text.cast(pl.Float64, strict=False).is_not_null() & ((numbers % 1) != 0).fill_null(False)
    written = numbers.cast(pl.String)
    return (
        written.zip_with(written.str.contains("e"), written + "e0").zip_with(rounded, text).alias(text.name)
    )
