"""A model catches up from the record: its buffers fill, and it learns its correction."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references.corrector import AMENDABLE
from softgauge_edge.engine.settling import settling_ticks, watching_ticks
from softgauge_edge.record.reader import Record
from softgauge_edge.record.results import ORDERS, VOID, Result, latest
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.recalling import Rerun, match_ticks, recall
from softgauge_edge.service.saved import Saved

MOST_TICKS = 250_000
"""What the matching of results may take. The latest two are matched in any case."""
FREQUENT_TICKS, FREQUENT_REFERENCES = 1000, 20
"""Of frequent references, it learns from whichever is the longer."""
FULL_SHARES, LEAST_SHARE = 20, 0.15
JIT_SHARE = 0.04
"""A just-in-time model is slow to run, and gets this share of those ticks."""


def teach(
    record: Record, sensor: Deployment, saved: Saved | None, events: Sequence[Result], stop: int, among: int
) -> Rerun:
    """Runs up to the tick `stop`. `events` are the sensor's, and `saved` is this model's.

    It is one `among` so many that catch up together, and gets a share of the time.
    """
    spec, step = sensor.file.spec, to_ns(sensor.period)
    share = max(min(FULL_SHARES / among, 1), LEAST_SHARE) * (JIT_SHARE if spec.library else 1)
    orders = [event for event in events if event.verdict in ORDERS]
    reset = max((order.received for order in orders if order.verdict == "reset"), default=0)
    saved = saved if saved and reset <= saved.tick * step else None
    switches = sorted((o.received, o.verdict == "freeze") for o in orders if "freeze" in o.verdict)
    frozen = np.array([False, *(state for _, state in switches)])

    def heeded(ticks: Ints) -> Bools:
        return (ticks * step > reset) & ~frozen[np.searchsorted([time for time, _ in switches], ticks * step)]

    first = stop - settling_ticks(spec) - min(watching_ticks(spec), round(share * MOST_TICKS))
    if sensor.streamed and spec.reference:
        wanted = FREQUENT_REFERENCES * spec.reference.every + spec.reference.delay + spec.lead
        first -= min(max(round(share * FREQUENT_TICKS), wanted), round(share * MOST_TICKS))
    rerun = Rerun(record, sensor, min(max(first, saved.tick), stop) if saved else first, heeded)
    if saved:
        with suppress(ValueError):
            rerun.engine.restore(sensor.name, saved.snapshot)
    if switches:
        rerun.corrector.freeze(False)

    since = max(reset, (saved.tick - 1) * step if saved else 0)
    results = [result for result in latest(events) if result.received > since and result.sampled > reset]
    for result in results:
        if result.verdict == "withdrawn":
            rerun.corrector.withdraw(result.sampled)
    results = [result for result in results if result.verdict not in VOID]
    results = results[-min(max(round(share * MOST_TICKS / match_ticks(sensor)), 2), AMENDABLE) :]
    accepts = [order for order in orders if order.verdict == "accept" and order.received > since]
    # An order to accept covers the results that had come by then, and no others.
    times = sorted(order.received for order in accepts)
    for event in sorted([*results, *accepts], key=lambda e: (bisect_left(times, e.received), e in accepts)):
        if event.verdict == "accept":
            rerun.run_to(min(tick_of(event.received, sensor.period), stop))
            rerun.corrector.accept()
            continue
        rerun.run_to(min(tick_of(event.sampled, sensor.period) + 1, stop))
        library = rerun.engine.snapshot(sensor.name) if spec.library else None
        if (match := recall(record, sensor, event.sampled, library)) is not None:
            rerun.corrector.offer(event.sampled, event.value, match)
            rerun.corrector.settle_past()
    rerun.run_to(stop)
    rerun.skip_to(stop)
    if switches:
        rerun.corrector.freeze(bool(frozen[-1]))
    rerun.engine.outcomes()
    return rerun
