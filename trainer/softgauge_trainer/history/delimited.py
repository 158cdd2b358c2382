"""Text files, read in blocks so that memory follows the numbers and not the text."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from softgauge_edge.errors import InputError
from softgauge_trainer.history.header import HEAD_ROWS, NUMBER, TIME, find_header, kinds_of
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import (
    CELL_BYTES,
    ROW_BYTES,
    NoDataError,
    Table,
    check_memory,
    check_size,
)
from softgauge_trainer.history.vocabulary import NO_VALUE_PHRASES

BLOCK = 16_000_000
_SAMPLE = 1_000_000
_SEPARATORS = "\t;|, "
# In a file split by spaces, these spaces lie inside a cell.
_INNER_SPACES = [
    (r"(\d) ([A-Za-z]{3}) (\d{4})\b", "-"),
    (r"(\d[-/.]\w+[-/.]\d+) +(\d\d?:\d\d)()", " "),
    (r"(:\d\d) ([AaPp][Mm]\b)()", " "),
]


def read_delimited(path: Path, source: Source) -> Table:
    encoding = source.encoding or _encoding_of(path)
    blocks = _blocks(path, encoding)
    first = re.sub(r'\A"?sep=."?(?=\n)', "", next(blocks, ""))  # a line meant for Excel
    if not first.strip():
        raise NoDataError("It is empty. Check that the export finished.")
    if first.count("\0", 0, 2000) > 5:
        raise InputError(f"It is not {encoding} text. Give --encoding, or save it as CSV, xlsx or Parquet.")
    lines = first.removesuffix("\n").split("\n", HEAD_ROWS)[:HEAD_ROWS]
    lines = lines[: max(50, _SAMPLE * len(lines) // sum(map(len, lines)))]
    separator = source.separator or max(_SEPARATORS, key=lambda separator: _cells_read(lines, separator))
    rows, starts = _split_spaces(lines) if separator == " " else _split(lines, separator)
    header = find_header(rows, source)

    named = [rows[number - 1] for number in header.found["header_rows"]]
    width = max(map(len, named or rows[header.start :]))
    if separator == " ":
        width = len(rows[header.start])
    skipped = starts[header.start]
    length = path.stat().st_size / len(first.encode(encoding)) * first.count("\n")
    check_size(length, width)
    check_memory(length * (width * CELL_BYTES + ROW_BYTES))
    rest = chain([first.split("\n", skipped)[-1]], blocks)
    warnings: list[str] = []
    chunks = _chunks(rest, separator, width, skipped + 1, header.notes, warnings)
    found = {"encoding": encoding, "separator": separator, **header.found}
    return Table(
        header.columns[:width], chunks, skipped + 1, header.notes, found, warnings, header.titles, header.rows
    )


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE) + file.readline(_SAMPLE)
    sample += b"\0" * (len(sample) % 2) * (b"\0" in sample)  # a UTF-16 line end has a second byte
    # Windows-1252's "°C" is also a rare character of GBK. Real Chinese has bytes over 127 side by side.
    chinese = ["gb18030"] if re.search(rb"[\x80-\xff]{2}", sample) else []
    candidates = ["utf_8", "utf_16", "utf_16_le", *chinese, "cp1252"]
    # Text of another encoding is next to never valid UTF-8, however odd its words look.
    plain = b"\0" not in sample and sample.decode(errors="ignore").encode() == sample
    match = from_bytes(sample, cp_isolation=candidates[:1] if plain else candidates, threshold=1).best()
    if match is None:
        raise InputError(
            "It is not text in a usual encoding. Give --encoding, or save it as CSV, xlsx or Parquet."
        )
    return codecs.lookup(match.encoding).name


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, with any kind of line end turned into a newline."""
    try:
        with path.open(encoding=encoding) as file:
            while block := file.read(BLOCK) + file.readline(BLOCK):
                for _ in range(100):  # a quoted cell may hold line ends
                    if '"' not in block or block.count('"') % 2 == 0:
                        break
                    block += file.readline(BLOCK)
                yield block.removeprefix("\ufeff").rstrip("\0\x1a")
    except UnicodeError as error:
        raise InputError(
            f"It is not all {encoding} text. Give its encoding, as in --encoding gbk."
        ) from error
    except LookupError as error:
        raise InputError(f"{encoding!r} is not an encoding. Try --encoding utf-8, gbk or cp1252.") from error


def _cells_read(lines: list[str], separator: str) -> int:
    """How many numbers and times a separator finds in the last lines."""
    last = [line for line in lines if line.strip()][-30:]
    if separator != " " and not any(separator in line for line in last):
        return 0
    if separator == " ":  # whatever splits the file, it does not split a quoted cell
        last = [re.sub(r'"[^"]* [^"]*"', lambda cell: cell[0].replace(" ", "\xa0"), line) for line in last]
    rows = _split_spaces(last)[0] if separator == " " else _split(last, separator)[0]
    least = 1 if separator == " " else 2
    cells = [cell for row in rows if len(row) >= least for cell in row]
    return int(np.isin(kinds_of(cells), (NUMBER, TIME)).sum())


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the index of the line on which each starts."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error:
        pass  # the rows so far are enough to find the header, and the fault is reported when it is reached
    return rows, starts


def _spaced(lines: pl.Series) -> pl.Series:
    """Lines split by spaces, as lists of cells."""
    for pattern, joint in _INNER_SPACES:
        if lines.head(HEAD_ROWS).str.contains(pattern).any():
            lines = lines.str.replace_all(pattern, "${1}-${2}-${3}" if joint == "-" else "${1}\xa0${2}")
    if lines.str.contains('["A-DF-Za-df-z]').any():
        return lines.str.extract_all(rf'"[^"]*"|(?i:{NO_VALUE_PHRASES})|[^ \t]+')
    return lines.str.replace_all("\t", " ", literal=True).str.split(" ").list.filter(pl.element() != "")


def _split_spaces(lines: list[str]) -> tuple[list[list[str]], list[int]]:
    """A line that cannot be split into the usual number of cells is one cell, as a title is."""
    rows = _spaced(pl.Series(lines, dtype=pl.String)).to_list()
    width = Counter(len(row) for row in reversed(rows) if row).most_common(1)[0][0]
    for index, line in enumerate(lines):
        if len(rows[index]) != width:
            line = line.strip().lstrip("#% ")
            phrases = re.findall(r"(?i)(?:date +time|\S+)(?: +[(\[][^)\]]*[)\]])?", line)
            ways = [line.split(), phrases, re.split(r"\s{2,}", line)]
            rows[index] = next((way for way in ways if len(way) == width), [line])
    return rows, list(range(len(lines)))


def _chunks(
    blocks: Iterator[str], separator: str, width: int, line: int, notes: list[str], warnings: list[str]
) -> Iterator[pl.DataFrame]:
    """A row whose cells cannot be matched to the columns is left empty, so that line numbers stay right."""
    misfits: list[int] = []
    short: list[int] = []
    first = line
    for block in blocks:
        frame, unfit = (
            _parse_spaced(block, width) if separator == " " else _parse(block, separator, width, line)
        )
        if not block.endswith("\n") and len(frame) > 1 and _cut_short(block, separator):
            frame, unfit = frame[:-1], unfit[:-1]
            notes.append(f"Line {line + len(frame)} is cut short, and is dropped.")
        if separator != " " and '"' not in block and frame[:, -1].has_nulls():
            cells = pl.Series(block.split("\n")[: len(frame)]).str.count_matches(separator, literal=True) + 1
            short += (cells.is_between(2, width - 1).arg_true() + line).to_list()
        if unfit.any():
            misfits += (unfit.arg_true() + line).to_list()
            frame = frame.select(pl.when(~unfit).then(pl.all()))
        line += len(frame)
        if len(misfits) > max(3, (line - first) / 5) or len(misfits) == line - first > 0:
            raise InputError(
                f"Line {misfits[0]} and {len(misfits) - 1:,} more do not have the header's {width} cells. "
                "Name each column, and split cells by tabs or semicolons if they hold commas or spaces."
            )
        yield frame
    if short:
        notes.append(
            f"{len(short):,} lines have fewer than {width} cells, the first at line {short[0]}. Their last "
            "cells are taken to be blank."
        )
    if misfits:
        # Several such lines may be all those of one tag.
        (warnings if len(misfits) > 3 else notes).append(
            f"Dropped {len(misfits):,} lines that do not have {width} cells, the first at line {misfits[0]}."
        )


def _cut_short(block: str, separator: str) -> bool:
    *earlier, last = block.rsplit("\n", 5)[1:]
    return separator != " " and 0 < last.count(separator) < min(
        (line.count(separator) for line in earlier), default=0
    )


def _parse_spaced(block: str, width: int) -> tuple[pl.DataFrame, pl.Series]:
    cells = _spaced(pl.Series(block.removesuffix("\n").split("\n")))
    frame = cells.list.to_struct(fields=[str(index) for index in range(width)]).struct.unnest()
    return frame, ~cells.list.len().is_in([0, width])


def _parse(block: str, separator: str, width: int, line: int) -> tuple[pl.DataFrame, pl.Series]:
    """The cells, and the rows with a number beyond the last column."""
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    # A first line of full width, since polars takes the number of columns from it.
    data = (separator * width + "\n" + block).encode()
    quoted = b'"' in data
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True
        )[1:]
    except pl.exceptions.PolarsError:
        frame = None
    if frame is None or (quoted and (f'{separator} "' in block or len(frame) < block.count("\n"))):
        frame = pl.DataFrame(_parse_quoted(block, separator, width + 1, line), schema, orient="row")
    beyond = frame[:, width].str.contains(r"^\s*[-+]?\.?\d").fill_null(False)
    return frame[:, :width], beyond


def _parse_quoted(block: str, separator: str, width: int, line: int) -> list[list[str | None]]:
    """The slow way, for loose quotes and for cells of several lines. A quote left open would swallow rows."""
    reader = csv.reader(io.StringIO(block), delimiter=separator, skipinitialspace=True)
    rows: list[list[str | None]] = []
    done = 0
    try:
        for row in reader:
            if any(cell.count(separator) >= width - 2 > 0 for cell in row if "\n" in cell):
                raise csv.Error
            rows.append([cell or None for cell in [*row, *[""] * width][:width]])
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f'A quote (") on line {line + done} is never closed. Close it, or remove it.'
        ) from error
    return rows
