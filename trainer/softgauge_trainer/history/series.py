"""The series of a table that has several below one another, and the columns that tell them apart."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.history.dates import NO_TIME
from softgauge_trainer.history.names import unpadded
from softgauge_trainer.history.table import MOST_COLUMNS


class Series(NamedTuple):
    """Each series' name in parts, the first from the tag column, and the series of each row."""

    names: list[tuple[str, ...]]
    numbers: Ints


def series_of(cells: pl.Series) -> Series:
    """By one column. Case and padding are ignored."""
    cells = cells.cast(pl.String).fill_null("")
    spellings = cells.unique(maintain_order=True)
    known: dict[str, tuple[int, str]] = {}
    cleaned = map(unpadded, _checked(spellings))
    numbers = np.array(
        [known.setdefault(normalize("NFKC", name).casefold(), (len(known), name))[0] for name in cleaned]
    )
    which = cells.cast(pl.Enum(spellings)).to_physical().to_numpy()
    return Series([(name,) for _, name in known.values()], numbers[which])


def split(series: Series, cells: pl.Series, times: Ints, values: Floats | None) -> Series:
    """Further by another column, wherever its entries run side by side in time.

    They do if they share their times. They also do if they take turns and have levels of their own, unlike
    those of an analyst or a remark. Without `values`, the column names equipment and need not show that.
    """
    if not 1 < cells.n_unique() <= min(len(cells) / 2, MOST_COLUMNS):
        return series
    entries = series_of(cells)
    rows = pl.DataFrame({"series": series.numbers, "entry": entries.numbers, "time": times})
    rows = rows.with_columns(value=0.0 if values is None else pl.Series(values, nan_to_null=True))
    named = np.array([bool(name) for (name,) in entries.names])[entries.numbers]
    entry, time, value = pl.col("entry"), pl.col("time"), pl.col("value")
    rows = rows.with_columns(named=named).sort("time")
    whole = rows.group_by("series").agg(
        pl.mean("named"),
        moments=time.n_unique(),
        turns=(entry.diff() != 0).sum(),
        spread=value.var(0) * value.count(),
    )
    parts = rows.group_by("series", "entry").agg(own=time.n_unique(), rest=value.var(0) * value.count())
    parts = parts.group_by("series").agg(
        pl.sum("own", "rest"), fewer=pl.sum("own") - pl.max("own"), usual=pl.median("own")
    )
    shared = pl.col("own") - pl.col("moments") > pl.col("fewer") / 2
    levels = (pl.col("rest") < 0.2 * pl.col("spread")) | (values is None)
    alternate = (pl.col("turns") > pl.max_horizontal("fewer", 4)) & levels & (pl.col("named") > 0.9)
    several = pl.min_horizontal("usual", "fewer") > 1
    apart = whole.join(parts, "series").filter(several & (shared | alternate))["series"]
    if apart.is_empty():
        return series
    width = len(entries.names) + 1
    suffixes = [(), *entries.names]
    codes = series.numbers * width + np.where(np.isin(series.numbers, apart) & named, entries.numbers + 1, 0)
    found, numbers = np.unique(codes, return_inverse=True)
    return Series([series.names[code // width] + suffixes[code % width] for code in _checked(found)], numbers)


def numbering(series: Series, times: Ints, columns: Mapping[int, Floats]) -> dict[int, pl.Series]:
    """Those of the columns of whole numbers that are no measurements, but number boilers or the like.

    Each of their numbers is there at most times, and with them no two rows of a series share a time.
    """
    rows = pl.DataFrame({"series": series.numbers, "time": times}).with_columns(
        pl.Series(str(index), cells, nan_to_null=True).cast(pl.Int64, strict=False)
        for index, cells in columns.items()
    )
    dated = rows.filter(times != NO_TIME)
    least = dated["time"].n_unique() / 2
    keys = [
        key
        for key in rows.columns[2:]
        if dated.group_by(key).agg(pl.n_unique("time")).select(pl.median("time") > least).item()
    ]
    apart = dated.n_unique(["series", "time", *keys]) > 0.98 * len(dated)
    return {int(key): rows[key] for key in keys if apart}


def _checked(names: pl.Series | Ints) -> Iterable:  # type: ignore[type-arg]
    if len(names) > MOST_COLUMNS:
        raise InputError(f"It names {len(names):,} tags, and the limit is {MOST_COLUMNS:,}. Export fewer.")
    return names
