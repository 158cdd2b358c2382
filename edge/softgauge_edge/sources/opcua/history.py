"""A node's recorded values, a page at a time. asyncua's own reader keeps every page in memory."""

import time
from collections.abc import AsyncIterator
from datetime import datetime

import numpy as np
from asyncua import ua

from softgauge_edge.settings.durations import instant, moment, to_ns
from softgauge_edge.sources.backlog import COARSE
from softgauge_edge.sources.opcua import nodes
from softgauge_edge.sources.opcua.calls import Client, fitting
from softgauge_edge.sources.opcua.values import reading
from softgauge_edge.sources.source import HistoryPage

MOST_SAMPLES = 100_000
"""Of one node's recent history."""
AHEAD = to_ns(240)
"""How far a device's clock may run ahead of its server's."""
MOST_IDLE_PAGES = 100
"""In a row, with nothing new. A server may give a few, as it searches a stretch without values."""

_CLOCK = [ua.ObjectIds.Server_ServerStatus_CurrentTime, ua.ObjectIds.Server_ServerStatus_StartTime]


class StalledError(ua.UaError):
    """The server promises more of a history, and never gives it."""


async def recent_history(
    client: Client, text: str, start: int, end: int, period: float, age: float | None = None
) -> HistoryPage | None:
    """A node's values by the gateway's clock, closed by its live value at `end`, if its history is sound.

    `age` is how old its live values seem on arrival, which shows a device whose clock is not its server's.
    """
    [node] = await nodes.resolve(client, [text])
    *clock, live = await nodes.read(client, [*map(ua.NodeId, _CLOCK), node])
    current, started = (answer.Value.Value if answer.Value else None for answer in clock)
    if not isinstance(current, datetime) or not isinstance(started, datetime):
        raise ua.UaError("the server does not tell its time")
    # Values stamped by a clock that runs ahead of the server's would pass for newer than they are.
    if node is None or (live.SourceTimestamp and instant(live.SourceTimestamp) > instant(current) + AHEAD):
        return None
    server_skew, parts = instant(current) - time.time_ns(), []
    skew = server_skew
    if age is not None and abs(age + server_skew / 1e9) > max(period, COARSE):
        skew = -round(age * 1e9)
    try:
        async for page in read_pages(client, node, start + skew, end + skew, bounds=True):
            parts.append(page)
            if sum(len(part.times) for part in parts) > MOST_SAMPLES:
                return None
    except (ua.UaStatusCodeError, StalledError):
        return None
    if not parts:
        return None
    times, values, doubtful = (np.concatenate(column) for column in zip(*parts, strict=True))
    past = times <= end + skew
    value, uncertain = reading(live)
    page = HistoryPage(
        np.append(times[past] - skew, end),
        np.append(values[past], value),
        np.append(doubtful[past], uncertain),
    )
    return _cut(_cut(page, max(instant(started) - server_skew, 0), period), end, period)


def _cut(page: HistoryPage, instant: int, period: float) -> HistoryPage:
    """Hold no value across the server's start, or up to now, if the next record differs from it."""
    at = int(page.times.searchsorted(instant))
    if not 0 < at < len(page.times) or page.values[at] == page.values[at - 1]:
        return page
    spacing = np.median(np.diff(page.times[:at])) if at > 1 else 0
    ends = page.times[at - 1] + max(to_ns(period), round(3 * spacing))
    if ends >= page.times[at]:
        return page
    return HistoryPage._make(
        np.insert(c, at, new) for c, new in zip(page, (ends, np.nan, False), strict=True)
    )


async def read_pages(
    client: Client, node: ua.NodeId, start: int, end: int, *, size: int = 2000, bounds: bool = False
) -> AsyncIterator[HistoryPage]:
    """Samples from `start` to `end` by the server's clock, oldest first. `bounds` adds those just outside.

    Raises UaStatusCodeError if the server has no history of the node.
    """
    continuation, asked, idle = None, 0, 0
    newest: int | None = None
    resumed_after: int | None = None

    async def ask(most: int) -> ua.HistoryReadResult:
        nonlocal continuation, asked, start, bounds, resumed_after
        if most != asked:
            # A continuation point keeps its size, so a smaller page begins a new read.
            continuation, asked = None, most
        if continuation is None and newest is not None:
            start, resumed_after, bounds = newest, newest, False
        details = ua.ReadRawModifiedDetails(
            IsReadModified=False,
            StartTime=moment(start),
            EndTime=moment(end),
            NumValuesPerNode=most,
            ReturnBounds=bounds,
        )
        parameters = ua.HistoryReadParameters(
            HistoryReadDetails=details,
            TimestampsToReturn=ua.TimestampsToReturn.Source,
            ReleaseContinuationPoints=False,
            NodesToRead=[ua.HistoryReadValueId(NodeId=node, ContinuationPoint=continuation)],
        )
        [result] = await client.uaclient.history_read(parameters)
        if result.StatusCode.is_bad():
            raise ua.UaStatusCodeError(result.StatusCode.value)
        return result

    while True:
        result = await fitting(client, "history", size, ask)
        recorded = getattr(result.HistoryData, "DataValues", None) or []
        page = _page(recorded, after=resumed_after)
        if len(page.times) and (newest is None or page.times[-1] > newest):
            newest, idle = int(page.times[-1]), 0
            yield page
        elif (idle := idle + 1) >= MOST_IDLE_PAGES:
            raise StalledError(f"the server gave {idle} pages in a row with nothing new")
        if continuation := result.ContinuationPoint or None:
            continue
        # Some servers stop at a full page without a continuation point, so one is followed up.
        if len(recorded) < asked or not len(page.times) or page.times[-1] >= end:
            return


def _page(recorded: list[ua.DataValue], after: int | None) -> HistoryPage:
    rows = [
        (instant(stamp), *reading(value))
        for value in recorded
        if (stamp := value.SourceTimestamp or value.ServerTimestamp)
        and value.StatusCode != ua.StatusCode(ua.StatusCodes.BadBoundNotFound)
        and 1678 < stamp.year < 2262
    ]
    table = np.array(rows, dtype=[("time", np.int64), ("value", np.float64), ("doubtful", np.bool_)])
    if after is not None:
        table = table[table["time"] > after]
    table = table[np.argsort(table["time"], kind="stable")]
    return HistoryPage(table["time"], table["value"], table["doubtful"])
