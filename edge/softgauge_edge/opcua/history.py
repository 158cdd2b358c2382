"""A node's recorded values, a page at a time. asyncua's own reader keeps every page in memory."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import numpy as np
from asyncua import Client, ua

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.opcua.values import instant, moment, reading


class Page(NamedTuple):
    times: Ints
    """Source timestamps, by the server's clock."""
    values: Floats
    """NaN where invalid."""
    doubtful: Bools


async def read_pages(
    client: Client, node: ua.NodeId, start: int, end: int, *, size: int = 2000, bounds: bool = False
) -> AsyncIterator[Page]:
    """Samples from `start` to `end`, oldest first. `bounds` also asks for those just outside.

    Raises UaStatusCodeError if the server has no history of the node.
    """
    continuation, newest = None, None
    while True:
        details = ua.ReadRawModifiedDetails(
            IsReadModified=False,
            StartTime=moment(start),
            EndTime=moment(end),
            NumValuesPerNode=size,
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
        recorded = getattr(result.HistoryData, "DataValues", None) or []
        page = _page(recorded, after=newest)
        if len(page.times):
            yield page
        if continuation := result.ContinuationPoint:
            continue
        # Some servers stop at `size` values without a continuation point, so a full page is followed up.
        if len(recorded) < size or not len(page.times) or page.times[-1] >= end:
            return
        start = newest = int(page.times[-1])
        bounds = False


def _page(recorded: list[ua.DataValue], after: int | None) -> Page:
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
    return Page(table["time"], table["value"], table["doubtful"])
