"""Tables whose columns have types already: Parquet files, and pandas and polars DataFrames."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from softgauge_edge.errors import InputError
from softgauge_trainer.history.names import split_unit
from softgauge_trainer.history.table import CELL_BYTES, ROW_BYTES, Column, Table, check_memory, check_size

_CHUNK_CELLS = 20_000_000


def read_parquet(path: Path) -> Table:
    try:
        scan = pl.scan_parquet(path, glob=False)
        rows, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        check_size(rows, width)
        check_memory(rows * (2 * width * CELL_BYTES + ROW_BYTES))
        return _table(scan.collect())
    except pl.exceptions.PolarsError as error:
        raise InputError("It is a damaged or unfinished Parquet file. Export it again.") from error


def read_frame(frame: Any) -> Table:
    if isinstance(frame, pl.DataFrame):
        return _table(frame)
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise InputError(f"Expected a pandas or polars DataFrame, and got {type(frame).__name__}.")
    if frame.index.dtype.kind not in "iu" or any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_from_pandas(frame.iloc[:, index]).alias(str(index)) for index in range(frame.shape[1])]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    return _table(pl.DataFrame(columns), names)


def _from_pandas(column: Any) -> pl.Series:
    """Through NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype.kind == "M":
        if column.dt.tz is None:
            return pl.Series(column.to_numpy("datetime64[us]"))
        utc = pl.Series(column.dt.tz_convert(None).to_numpy("datetime64[us]"))
        zone = str(column.dt.tz)  # an IANA name, or a bare offset
        return utc.dt.convert_time_zone(zone if re.fullmatch(r"\w+/[\w/+-]+", zone) else "UTC")
    if column.dtype.kind in "iu" and not column.hasnans:
        return pl.Series(column.to_numpy("int64"))
    if column.dtype.kind in "fiub":
        return pl.Series(column.to_numpy("float64", na_value=float("nan")), nan_to_null=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if blank else str(cell) for cell, blank in cells], dtype=pl.String)


def _table(frame: pl.DataFrame, names: list[str] | None = None) -> Table:
    check_size(*frame.shape)
    names = [" ".join(name.split()) for name in names or frame.columns]
    frame = pl.DataFrame([_plain(column) for column in frame])
    chunks = frame.iter_slices(_CHUNK_CELLS // max(frame.width, 1))
    return Table([Column(name, split_unit(name)[1]) for name in names], chunks)


def _plain(column: pl.Series) -> pl.Series:
    """A column of numbers, dates or text."""
    kind = column.dtype
    if kind.is_numeric() or kind in (pl.String, pl.Datetime, pl.Date):
        return column
    if kind == pl.Boolean:
        return column.cast(pl.Int8)
    if kind == pl.Duration:
        return column.dt.total_microseconds().cast(pl.Datetime("us"))
    if kind in (pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return pl.Series(column.name, dtype=pl.String).extend_constant(None, len(column))
