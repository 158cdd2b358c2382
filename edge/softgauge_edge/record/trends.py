"""A sensor's trend over any span, thinned to a chart's points."""

import dataclasses

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Floats
from softgauge_edge.record.reader import Record
from softgauge_edge.record.summaries import INTERVAL, Summary, merge, summarise
from softgauge_edge.settings.durations import to_ns

MOST_TICKS = 20_000
"""A span with more is drawn from the summaries."""


class Trend(Struct):
    """Oldest first. A point stands for the ticks in the `step` up to its time. There is none for a gap."""

    step: int
    time: list[int]
    """Of each point's last tick. Times are UTC milliseconds."""
    value: list[float]
    lower: list[float]
    upper: list[float]
    uncorrected: list[float]
    """These four are means, and NaN where every tick was bad."""
    lowest: list[float]
    highest: list[float]
    good: list[float]
    uncertain: list[float]
    """Shares of the ticks. The rest were bad."""
    measured: list[float]
    """The mean of an analyser's readings: all in a short trend, and the valid ones in a long one."""


@np.errstate(invalid="ignore")
def trend(
    record: Record,
    lineage: str,
    period: float,
    start: int,
    end: int,
    points: int,
    model: str | None,
    analyser: str,
) -> Trend:
    """Of what the sensor published, or with `model`, of that model's estimates. `analyser` is a tag."""
    long = end - start > MOST_TICKS * to_ns(period)
    unit = to_ns(max(period, INTERVAL) if long else period)
    step = unit * max(-(-(end - start) // (unit * points)), 1)
    times, summaries = [np.zeros(0, np.int64)], [np.zeros((len(Summary._fields), 0))]
    for _, table in record.of_sensor(
        "summaries" if long else "ticks", lineage, start, end, model, [analyser]
    ):
        times.append(table.times)
        rows, readings = table.values[:-1], table.values[-1]
        if not long:
            rows = summarise(dataclasses.replace(table, values=rows))[:, 0]
            Summary(*rows).references[:], Summary(*rows).measured[:] = (
                ~np.isnan(readings),
                np.nan_to_num(readings),
            )
        summaries.append(rows)
    time, rows = np.concatenate(times), np.hstack(summaries)
    if len(time):
        starts = np.flatnonzero(np.diff(time // step, prepend=-1))
        time, rows = np.maximum.reduceat(time, starts), merge(rows, starts)
    sums = Summary(*rows)

    def mean(total: Floats, count: Floats = sums.good + sums.uncertain) -> list[float]:
        return (total / count).tolist()

    return Trend(
        step // 10**6,
        (time // 10**6).tolist(),
        mean(sums.value),
        mean(sums.lower),
        mean(sums.upper),
        mean(sums.uncorrected),
        sums.lowest.tolist(),
        sums.highest.tolist(),
        mean(sums.good, sums.ticks),
        mean(sums.uncertain, sums.ticks),
        mean(sums.measured, sums.references),
    )
