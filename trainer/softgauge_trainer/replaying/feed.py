"""A history played into the engine's grid, as a gateway would have received it."""

from collections.abc import Iterator, Sequence

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.engine.grid import Block, Grid, tick_of
from softgauge_edge.engine.memory import indices
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Input
from softgauge_edge.sensor.tags import source_tags, tags_of
from softgauge_edge.settings.durations import format_duration, to_ns
from softgauge_trainer.history import History

BLOCK_TICKS = 2048
MAX_TICKS = 100_000_000
SMALL_GRID = 2_000_000
MAX_TICKS_PER_ROW = 300


def tick_span(history: History, period: float) -> range:
    span = range(tick_of(history.start, period), tick_of(history.end, period) + 1)
    if len(span) > min(MAX_TICKS, max(SMALL_GRID, MAX_TICKS_PER_ROW * history.rows)):
        raise InputError(
            f"A period of {format_duration(period)} makes {len(span):,} ticks of these {history.rows:,} "
            "rows. Use a longer period or a shorter history, and check the first and last times with "
            "`softgauge inspect`."
        )
    return span


def _recorded_on_change(history: History, tag: str, target: Input, period: float) -> bool:
    """Results further apart than an analyser may be out are a laboratory's, whatever the sensor expects."""
    spacing = (history.spacing(tag) or np.inf) / period
    return target.kind == "analyser" and history.on_change(tag) and spacing < (target.ride_through or 0) / 2


class HistoryFeed:
    """`tags` are held between samples. The tags that `target` measures may be absent.

    They count only at their own times, unless they are an analyser's that was recorded on change.
    """

    def __init__(
        self, history: History, period: float, tags: Sequence[str], target: Input | None, averaged: bool
    ) -> None:
        self.span = tick_span(history, period)
        self._period, self._averaged = period, averaged
        measured = [tag for probe in target.probes for tag in source_tags(probe)] if target else []
        measured = [tag for tag in dict.fromkeys(measured) if history.find(tag)]
        # Without the target, the flags that qualify it are not needed either.
        flags = [tag for tag in tags_of([target] if target and measured else []) if tag not in measured]
        held = list(dict.fromkeys([*tags, *flags]))
        self.columns = {tag: column for column, tag in enumerate(held)}
        self.measured = list(range(len(held), len(held) + len(measured)))
        """The columns of the target's own tags."""
        self.reference_columns = self.columns | dict(zip(measured, self.measured, strict=True))
        steady = [tag for tag in measured if target and _recorded_on_change(history, tag, target, period)]
        self._momentary = [self.reference_columns[tag] for tag in measured if tag not in steady]
        self._samples = [
            *map(history.signal, held),
            *(history.signal(tag) if tag in steady else history.samples(tag) for tag in measured),
        ]
        # A tag with no more than one sample a period is taken to be averaged already.
        self._coarse = [
            column
            for column, tag in enumerate([*held, *measured] if averaged else [])
            if (history.spacing(tag) or period) > 0.75 * period and not history.on_change(tag)
        ]

    def measured_ticks(self) -> Ints:
        """Those at which the target has a sample of its own, counted from the first of `span`."""
        times = [times[values == values] for times, values in map(self._samples.__getitem__, self._momentary)]
        return np.unique(-(-np.concatenate([indices([]), *times]) // to_ns(self._period))) - self.span.start

    def blocks(self, span: range | None = None) -> Iterator[Block]:
        span = self.span if span is None else span
        grid = Grid(self._period, len(self._samples), span.start, self._averaged, self._momentary)
        period = to_ns(self._period)
        done = [
            max(
                int(times.searchsorted((span.start - 1) * period, "right")) - (column not in self._momentary),
                0,
            )
            for column, (times, _) in enumerate(self._samples)
        ]
        for first in span[::BLOCK_TICKS]:
            last = min(first + BLOCK_TICKS, span.stop) - 1
            for column, (times, values) in enumerate(self._samples):
                due = slice(done[column], int(times.searchsorted(last * period, "right")))
                grid.add(np.full(due.stop - due.start, column), times[due], values[due])
                done[column] = due.stop
            block = grid.advance(last)
            if block.means is not None:
                block.means[:, self._coarse] = block.values[:, self._coarse]
            yield block
