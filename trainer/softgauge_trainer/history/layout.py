"""What each column is for: a wide table, a long one, or blocks side by side."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from softgauge_trainer.history import vocabulary as words
from softgauge_trainer.history.clocks import Clock, find_clocks
from softgauge_trainer.history.header import BLANK, WORD, kinds_of
from softgauge_trainer.history.names import before_colon, fold, listed, split_unit
from softgauge_trainer.history.quality import is_quality, quality_stem
from softgauge_trainer.history.table import Column
from softgauge_trainer.history.vocabulary import says


@dataclass
class ColumnBlock:
    """Columns that share their times. In a long table, `tag` and `unit` are columns too.

    `keys` are further columns that may tell series apart. Only all the rows can show whether they do.
    """

    clock: Clock | None
    values: list[int]
    tag: int | None = None
    unit: int | None = None
    keys: tuple[int, ...] = ()


@dataclass
class Layout:
    """`quality` maps a column of values to the columns that judge it. `labels` are columns of text."""

    columns: list[Column]
    blocks: list[ColumnBlock]
    quality: dict[int, list[int]] = field(default_factory=dict)
    labels: list[int] = field(default_factory=list)


def find_layout(
    columns: list[Column], sample: pl.DataFrame, whole: bool, time_column: str | None, notes: list[str]
) -> Layout:
    """`sample` is the first rows, or with `whole` all of them."""
    clocks = find_clocks(columns, sample.head(300), time_column)
    timing = {index for clock in clocks for index in clock.columns}
    others = [index for index in range(len(columns)) if index not in timing]
    text = [index for index in others if _is_text(sample[:, index])]
    stems = {_stem(column.name): index for index, column in enumerate(columns) if column.name}
    tags = _tag_columns(columns, sample, clocks, others, text)

    judges = []
    for index in others:
        stem = quality_stem(columns[index].name)
        sure = bool(stem and (stem[0] in stems if stem[0] else tags or _after_value(columns, index)))
        if index not in tags and is_quality(columns[index].name, sample[:, index], sure):
            judges.append(index)
    values = [index for index in others if index not in (*text, *tags, *judges)]
    values = [
        index for index in values if not _counts_rows(index, columns[index], sample[:, index], bool(clocks))
    ]
    if tags:
        values = [index for index in values if says(words.VALUE, columns[index].name)] or values

    blocks = _blocks(clocks, values, sample)
    if len(blocks) == 1 and not tags:
        values += [index for index in text if index not in judges and _may_recover(sample[:, index], whole)]
        blocks[0].values = sorted(values)
    units = [index for index in others if says(words.UNIT, columns[index].name) and index in text]
    if len(tags) in (1, len(blocks)) and tags:
        for number, block in enumerate(blocks):
            block.tag = tags[number % len(tags)]
            block.unit = units[number] if len(units) == len(blocks) and units[number] != block.tag else None
    if len(blocks) == 1 and clocks:
        spare = [index for index in others if index not in (*tags, *judges)]
        spare = [
            index for index in spare if index in text or index not in values or _equipment(columns[index])
        ]
        blocks[0].keys = tuple(
            index
            for index in sorted(spare, key=lambda index: (index not in text, not _equipment(columns[index])))
            if not says(words.CREW, columns[index].name)
            and sample[:, index].n_unique() <= min(len(sample) / 2, 300)
        )
    layout = Layout(
        _named(columns, blocks, notes), blocks, labels=[i for i in text if i not in (*tags, *judges)]
    )
    for judge in judges:
        for index in _judged(judge, judges, columns, stems, values):
            layout.quality.setdefault(index, []).append(judge)

    used = {*values, *tags, *chain(*layout.quality.values()), *(block.unit for block in blocks)}
    used |= {index for block in blocks if block.clock for index in block.clock.columns}
    used |= {index for block in blocks for index in block.keys}  # the reader says what becomes of these
    for reason, group in (
        ("they hold text", text),
        ("they are neither values nor the times in use", range(len(columns))),
    ):
        unused = [index for index in group if index not in used and sample[:, index].is_not_null().any()]
        used.update(unused)
        if unused:
            notes.append(
                f"Columns left out, as {reason}: {listed([layout.columns[i].name for i in unused])}."
            )
    return layout


def _equipment(column: Column) -> bool:
    return says(words.EQUIPMENT, column.name)


def _stem(name: str) -> str:
    return fold(re.sub(r"(?i)[\W_]+(?:valuey?|val|pv)$", "", split_unit(name)[0]))


def _after_value(columns: list[Column], index: int) -> bool:
    """A bare `Quality` is one if it follows `Value`, or comes again after each tag."""
    again = sum(column.name == columns[index].name for column in columns) > 1
    return again or says(words.VALUE, columns[index - 1].name)


def _is_text(cells: pl.Series) -> bool:
    """Words with hardly a number among them, other than the known words for no value."""
    if cells.dtype != pl.String:
        return not cells.dtype.is_numeric()
    cells = cells.drop_nulls()
    if cells.cast(pl.Float64, strict=False).count() > len(cells) / 20:
        return False
    kinds = kinds_of(cells.gather_every(len(cells) // 500 + 1).to_list())
    return bool(np.sum(kinds >= WORD - 1) > 0.95 * np.sum(kinds != BLANK))


def _may_recover(cells: pl.Series, whole: bool) -> bool:
    """Whether a column of text could be a tag that is down, in words of its own, in most of the sample."""
    if cells.dtype != pl.String:
        return False
    numbers = cells.cast(pl.Float64, strict=False)
    return cells.filter(numbers.is_null()).n_unique() <= 2 and (not whole or numbers.count() > 0)


def _tag_columns(
    columns: list[Column], sample: pl.DataFrame, clocks: list[Clock], others: list[int], text: list[int]
) -> list[int]:
    """The columns that say which tag a row belongs to; none in a wide table."""
    if not clocks:
        return []
    text = [index for index in text if not is_quality(columns[index].name, sample[:, index], False)]
    times = [sample.columns[index] for index in clocks[0].columns]
    rows = sample.drop_nulls(times)
    moments = rows.n_unique(times)
    numeric = [index for index in others if index not in text and not quality_stem(columns[index].name)]
    valued = any(says(words.VALUE, columns[index].name) for index in others)
    named = [index for index in others if says(words.TAG, columns[index].name) and (valued or index in text)]
    named.sort(key=lambda index: (index not in text, fold(columns[index].name) in ("name", "名称")))
    if moments == len(rows) > 3:  # a name on each row, never the same, is a sample's
        named = [index for index in named if rows[:, index].n_unique() < len(rows)]
    if named and (valued or len(numeric) == 1):
        return sorted(named) if len(named) == len(clocks) > 1 else named[:1]
    # Whatever its name, a column is the tag's if it tells apart the rows that share a time.
    text_names = [index for index in text if not says(words.CREW, columns[index].name)]
    if 0 < moments <= 0.7 * len(rows):
        for index in (*named, *text_names):
            apart = rows.n_unique([*times, sample.columns[index]])
            if apart > 0.9 * len(rows) and rows[:, index].n_unique() <= max(
                len(rows) / 2, len(rows) / moments
            ):
                return [index]
    if len(numeric) == 1 and (valued or not any(column.name for column in columns)):
        nameless = [index for index in text_names if not says(words.UNIT, columns[index].name)]
        return [
            i for i in nameless if not sample[:, i].has_nulls() and sample[:, i].n_unique() <= len(sample) / 3
        ][:1]
    return []


def _counts_rows(index: int, column: Column, cells: pl.Series, timed: bool) -> bool:
    numbering = says(words.ROW_NUMBER, column.name) if column.name else index == 0
    if not (numbering or (not timed and says(words.TIME, column.name))):
        return False
    steps = cells.cast(pl.Float64, strict=False).drop_nulls().diff().drop_nulls().to_numpy()
    return len(steps) > 1 and bool(np.mean(steps == 1 if numbering else steps > 0) > 0.9)


def _blocks(clocks: list[Clock], values: list[int], sample: pl.DataFrame) -> list[ColumnBlock]:
    """Each column of values belongs to the nearest times on its left, or on its right if times come last."""
    if not clocks:
        return [ColumnBlock(None, values)]
    moments = {clock: sample.select(pl.nth(clock.columns)).drop_nulls() for clock in clocks}
    variety = {clock: rows.n_unique() / max(len(rows), 1) for clock, rows in moments.items()}
    # A date that seldom changes, beside times that do, is the day of a shift or of a calibration.
    clocks = [clock for clock in clocks if variety[clock] >= max(variety.values()) / 5]
    clocks = [clock for clock in clocks if moments[clock].n_unique() > 1 or len(moments[clock]) < 3] or clocks
    filled = [index for index in values if sample[:, index].is_not_null().any()] or values
    side = -1 if filled and filled[0] < clocks[0].columns[0] and filled[-1] < clocks[-1].columns[0] else 1
    blocks: list[ColumnBlock] = []
    previous = None
    for clock in clocks[::side]:
        # Of times side by side, such as those of sampling and of reporting, the first is used.
        position = side * clock.columns[0]
        if previous is None or any(previous < side * index < position for index in filled):
            blocks.append(ColumnBlock(clock, []))
        elif _zoned(sample[:, clock.columns[0]]) and not _zoned(sample[:, side * previous]):
            blocks[-1].clock = clock
        previous = position
    for index in values:
        before = [block for block in blocks if block.clock and side * block.clock.columns[0] < side * index]
        (before or blocks[:1])[-1].values.append(index)
    return [block for block in blocks[::side] if block.values] or blocks[:1]


def _zoned(cells: pl.Series) -> bool:
    return bool(
        cells.head(20).cast(pl.String).str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?\d\d)$").any()
    )


def _judged(
    judge: int, judges: list[int], columns: list[Column], stems: dict[str, int], values: list[int]
) -> list[int]:
    stem = quality_stem(columns[judge].name)
    if stem and stem[0]:
        return [stems[stem[0]]] if stems.get(stem[0]) in values else []
    if len(judges) == 1 or len(values) == 1:
        return values
    return [index for index in values if index < judge][-1:]


def _named(columns: list[Column], blocks: list[ColumnBlock], notes: list[str]) -> list[Column]:
    """Every column with a name, and every column of values with one of its own."""
    columns = list(columns)
    for block in blocks:
        if (
            block.clock
            and len(block.values) <= 2
            and not columns[block.values[0] if block.values else 0].name
        ):
            above_times = columns[block.clock.columns[0]]
            if block.values and not says(words.TIME, above_times.name):
                columns[block.values[0]] = above_times
    columns = [
        replace(column, name=column.name or f"column_{index + 1}") for index, column in enumerate(columns)
    ]
    values = [index for block in blocks if block.tag is None for index in block.values]
    headers = [columns[index].name for index in values]
    taken: Counter[str] = Counter()
    renamed = []
    for index, name in zip(values, short_names(headers), strict=True):
        column, own = columns[index], name
        while taken[own] or (own != name and own in headers):
            taken[name] += 1
            own = f"{name}_{taken[name]}"
        taken[own] += 1
        if own != name:
            renamed.append(own)
        described = tuple(filter(None, [column.name, column.name[len(name) + 1 :].strip(), _stem(name)]))
        first = own == name or headers.count(column.name) == 1
        columns[index] = replace(column, name=own, aliases=column.aliases + (described if first else ()))
    if renamed:
        notes.append(f"Names are repeated, so the later columns are called {listed(renamed)}.")
    return columns


def short_names(headers: Sequence[str]) -> list[str]:
    """`TAG:description(unit)` is called TAG. `UNIT1:NOX` has no description, and stays whole."""
    firsts: dict[str, str] = {}
    shared = set()
    for header in headers:
        if not header.startswith(firsts.setdefault(before_colon(header), header)):
            shared.add(before_colon(header))
    names = []
    for header in headers:
        tag = before_colon(header)
        described = re.search(r"[^!-~]", header[len(tag) + 1 :]) or split_unit(header)[1]
        coded = re.fullmatch(r"[!-~]+", tag) and not re.fullmatch(r"[A-Z]?[a-z]+", tag)
        names.append(tag if described and coded and tag not in shared else header)
    return names
