"""A sensor run over a history: the estimates that the gateway would have published."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from softgauge_edge.arrays import Bools
from softgauge_edge.disk.files import replacing
from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.tags import tags_of
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.numerics.schedule import on_schedule
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.replaying.feed import HistoryFeed


class Replay:
    """Unless `all_references`, a dense target column is thinned to as many as the sensor was trained for."""

    def __init__(self, sensor: SensorFile, history: History, all_references: bool = False) -> None:
        self.sensor, self.history, spec = sensor, history, sensor.spec
        self.period = spec.period if spec.timed else history.period or spec.period
        target = spec.reference.input if spec.reference else None
        # A sensor that reads its own past target rides through on data that lacks it.
        optional = tags_of([input for input in spec.inputs if input.name == spec.target and spec.fallback])
        tags = [tag.name for tag in spec.tags if tag.name not in optional or history.find(tag.name)]
        tags += [tag.name for tag in spec.witnesses if history.find(tag.name)]
        self.feed = HistoryFeed(history, self.period, tags, target, spec.aggregate == "mean")
        self._references: Bools | None = None
        self.thinned = 0
        """How many of the target's values are left out."""
        if spec.reference and spec.reference.every > 1 and not all_references:
            ticks = self.feed.measured_ticks()
            withheld = ticks[~on_schedule(ticks, spec.reference.every)]
            self._references, self.thinned = np.ones(len(self.feed.span), dtype=bool), len(withheld)
            self._references[withheld] = False

    def run(self, span: range | None = None, references: Bools | None = None) -> Iterator[Estimates]:
        """Block by block. `references` marks the ticks of `span` at which the target may be taken as one."""
        feed = self.feed
        span = feed.span if span is None else span
        if references is None and self._references is not None:
            references = self._references[span.start - feed.span.start :]
        binding = Binding(self.sensor.spec.target, self.sensor, feed.columns, feed.reference_columns, False)
        engine = Engine([binding], span.start)
        for block in feed.blocks(span):
            if references is not None:
                withheld = np.flatnonzero(~references[block.first - span.start :][: len(block)])[:, None]
                for table in (block.values, block.means):
                    if table is not None:
                        table[withheld, np.array(feed.measured, dtype=np.int64)] = np.nan
            yield engine.run(block)

    def frame(self, estimates: Estimates) -> pl.DataFrame:
        """Times are UTC. Independent samples are numbered instead."""
        spec, period = self.sensor.spec, to_ns(self.period)
        ticks = pl.Series(estimates.first + np.arange(len(estimates.value)))
        numbers, position = np.unique(estimates.reason[:, 0], return_inverse=True)
        instants = pl.Datetime("ns", "UTC")
        return pl.DataFrame(
            {
                "time": (ticks * period).cast(instants) if self.history.timed else ticks,
                "value": estimates.value[:, 0],
                "lower": estimates.lower[:, 0],
                "upper": estimates.upper[:, 0],
                "quality": pl.Series(QUALITIES).gather(estimates.quality[:, 0]),
                "reason": pl.Series([estimates.reasons[n] or None for n in numbers], dtype=pl.String)[
                    position
                ],
                **({"for_time": ((ticks + spec.horizon) * period).cast(instants)} if spec.horizon else {}),
                "flags": pl.Series(
                    [";".join(flags) or None for flags in estimates.flags[:, 0]], dtype=pl.String
                ),
                "uncorrected": estimates.uncorrected[:, 0],
            },
            nan_to_null=True,
        )

    def write_csv(self, path: Path, progress: Progress = quiet) -> dict[str, int]:
        """Returns the number of estimates of each quality."""
        counts = np.zeros(len(QUALITIES), dtype=np.int64)
        stamp = "%Y-%m-%dT%H:%M:%S" + ("%.3f" if self.period % 1 else "") + "Z"
        with replacing(path) as partial, partial.open("wb") as file:
            for estimates in self.run():
                self.frame(estimates).write_csv(file, include_header=not counts.any(), datetime_format=stamp)
                counts += np.bincount(estimates.quality[:, 0], minlength=len(QUALITIES))
                progress("Estimating", counts.sum() / len(self.feed.span))
        return dict(zip(QUALITIES, counts.tolist(), strict=True))
