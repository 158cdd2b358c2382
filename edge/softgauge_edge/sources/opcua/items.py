"""A subscription's monitored items: made in chunks, retried while they fail, and checked while quiet."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from asyncua import ua

from softgauge_edge.scheduling.clock import steady
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.sources.opcua import nodes
from softgauge_edge.sources.opcua.calls import in_chunks
from softgauge_edge.sources.opcua.subscription import Subscription, SubscriptionPart
from softgauge_edge.sources.opcua.values import number, status_name, status_of
from softgauge_edge.sources.tags import BAD, WAITING, Feed

log = logging.getLogger(__name__)

AUDIT_SIZE = 100
"""Quiet items read in one round."""
GRACE = 1.5
"""Seconds that a report may take beyond the sampling and publishing intervals."""
_NO_ROOM = ua.StatusCodes.BadTooManyMonitoredItems


class _Full(Exception):
    """A part of the subscription takes no more items."""


class Item(NamedTuple):
    part: SubscriptionPart
    id: int
    node: ua.NodeId
    asked: float
    sampling: float
    """As the server revised it."""

    @property
    def lag(self) -> float:
        return self.sampling - self.asked if self.sampling > 1.001 * self.asked else 0.0


class Items:
    def __init__(self, subscription: Subscription, feed: Feed) -> None:
        self.made: dict[int, Item] = {}
        self._subscription, self._client = subscription, subscription.client
        self._feed, self._table = feed, feed.table
        self.failures: dict[int, int] = {}
        self._suspects: dict[int, float] = {}
        self._synced: Mapping[int, float] | None = None
        self._audited = -1
        self._full: set[SubscriptionPart] = set()

    @property
    def failing(self) -> int:
        return len(self.failures)

    async def sync(self, wanted: Mapping[int, float]) -> None:
        """Monitor just these columns, each at its sampling interval."""
        if wanted is self._synced and len(self.made) == len(wanted):
            return
        dropped = [column for column in self.made if column not in wanted]
        await self._delete([column for column, item in self.made.items() if wanted.get(column) != item.asked])
        self._feed.fail(dropped, WAITING)
        if missing := [column for column in wanted if column not in self.made]:
            await self._create(missing, wanted)
        else:
            self.failures = {}
        self._synced = wanted
        self._note_lags()

    async def audit(self) -> None:
        """Read some quiet nodes. One that differs from its last report, and stays quiet, gets a new item.

        Keep-alives prove the subscription, not its items: a server may say nothing when a node is deleted.
        """
        self._feed.apply_changes()
        rows, now = self._table.rows, steady()
        self._suspects = {
            column: since
            for column, since in self._suspects.items()
            if column in self.made and rows["arrived"][column] < since
        }
        if dead := [
            column for column, since in self._suspects.items() if now - since > self._patience(column)
        ]:
            log.warning("%s stopped reporting, and is subscribed to again.", self._names(dead))
            self._feed.fail(dead, WAITING)
            await self._delete(dead)
        quiet = np.flatnonzero((rows["arrived"] < now - GRACE) & (rows["feed"] == self._feed.number))
        if not len(quiet):
            return
        turn = int(np.searchsorted(quiet, self._audited, side="right"))
        columns = [c for c in np.roll(quiet, -turn).tolist() if c in self.made][:AUDIT_SIZE]
        if not columns:
            return
        self._audited = columns[-1]
        targets = [self.made[column].node for column in columns]
        answers = await nodes.read(self._client, targets, max_age=GRACE)
        for column, answer in zip(columns, answers, strict=True):
            row = self._table.rows[column]
            if _meaning(number(answer.Value), status_of(answer)) != _meaning(row["value"], row["status"]):
                self._suspects.setdefault(column, now)

    def _note_lags(self) -> None:
        self._feed.set_lags({column: item.lag for column, item in self.made.items() if item.lag})

    def _patience(self, column: int) -> float:
        return self.made[column].sampling + self._subscription.interval + GRACE

    async def _create(self, columns: list[int], wanted: Mapping[int, float]) -> None:
        found = await nodes.resolve(self._client, [self._table.mappings[column].node for column in columns])
        failures = {
            c: ua.StatusCodes.BadNodeIdUnknown for c, n in zip(columns, found, strict=True) if n is None
        }
        known = {column: node for column, node in zip(columns, found, strict=True) if node is not None}
        try:
            failures |= await self._place(known, wanted)
        finally:
            self._note_lags()
        self._report(failures)
        made = [(column, self.made[column]) for column in columns if column in self.made]
        if slow := {column: item.sampling for column, item in made if item.sampling > 5 * item.asked}:
            slowest = format_duration(max(slow.values()))
            log.warning("The server samples %s as seldom as every %s.", self._names(list(slow)), slowest)

    async def _place(self, pending: dict[int, ua.NodeId], wanted: Mapping[int, float]) -> dict[int, int]:
        """Fill one part after another. Returns the status of each column that got no item."""
        failures: dict[int, int] = {}
        while pending and (part := await self._part_with_room()):
            with suppress(_Full):
                call = partial(self._monitor, part, wanted, failures)
                await in_chunks(self._client, nodes.MONITOR_LIMIT, call, list(pending.items()))
            pending = {c: node for c, node in pending.items() if c not in self.made and c not in failures}
            if not any(item.part is part for item in self.made.values()):
                break  # The cap is on the whole session or server, so a further part would not help.
            if pending:
                self._full.add(part)
        if pending:
            # Another client may yet give up its items.
            self._full.discard(self._subscription.parts[-1])
        return failures | dict.fromkeys(pending, _NO_ROOM)

    async def _part_with_room(self) -> SubscriptionPart | None:
        roomy = [part for part in self._subscription.parts if part not in self._full]
        return roomy[0] if roomy else await self._subscription.grow()

    async def _monitor(
        self,
        part: SubscriptionPart,
        wanted: Mapping[int, float],
        failures: dict[int, int],
        chunk: list[tuple[int, ua.NodeId]],
    ) -> list[ua.MonitoredItemCreateResult]:
        parameters = ua.CreateMonitoredItemsParameters(
            SubscriptionId=part.id,
            TimestampsToReturn=ua.TimestampsToReturn.Source,
            ItemsToCreate=[self._request(column, node, wanted[column]) for column, node in chunk],
        )
        try:
            results = await self._client.uaclient.create_monitored_items(parameters) or []
        except ua.uaerrors.BadTooManyMonitoredItems as error:
            # Some servers refuse a whole call that would pass the cap, even on an empty subscription.
            if not self.made and len(chunk) > 1:
                raise ua.UaStatusCodeError(ua.StatusCodes.BadTooManyOperations) from error
            raise _Full from error
        for (column, node), result in zip(chunk, results, strict=False):
            status = result.StatusCode.value
            if not status & BAD:
                revised = result.RevisedSamplingInterval / 1000
                self.made[column] = Item(part, result.MonitoredItemId, node, wanted[column], revised)
            elif status != _NO_ROOM:
                failures[column] = status
        if any(result.StatusCode.value == _NO_ROOM for result in results):
            raise _Full
        return results

    def _request(self, column: int, node: ua.NodeId, sampling: float) -> ua.MonitoredItemCreateRequest:
        return ua.MonitoredItemCreateRequest(
            ItemToMonitor=ua.ReadValueId(NodeId=node, AttributeId=ua.AttributeIds.Value),
            MonitoringMode=ua.MonitoringMode.Reporting,
            RequestedParameters=ua.MonitoringParameters(
                ClientHandle=column,
                SamplingInterval=1000 * sampling,
                # A sample counts from its arrival, so of those in one message only the last would count.
                QueueSize=1,
                DiscardOldest=True,
            ),
        )

    async def _delete(self, columns: list[int]) -> None:
        async def call(part: SubscriptionPart, chunk: list[int]) -> list[ua.StatusCode]:
            parameters = ua.DeleteMonitoredItemsParameters(part.id, chunk)
            return await self._client.uaclient.delete_monitored_items(parameters)

        ids = defaultdict(list)
        for column in columns:
            item = self.made.pop(column)
            ids[item.part].append(item.id)
        for part, own in ids.items():
            self._full.discard(part)
            await in_chunks(self._client, nodes.MONITOR_LIMIT, partial(call, part), own, "delete")

    def _report(self, failures: dict[int, int]) -> None:
        """Log what has changed since the last try."""
        by_status = defaultdict(list)
        for column, status in failures.items():
            if self.failures.get(column) != status:
                by_status[status].append(column)
        for status, columns in by_status.items():
            self._feed.fail(columns, status)
            log.warning(
                "Cannot subscribe to %s: %s. Still trying.", self._names(columns), status_name(status)
            )
        if back := [column for column in self.failures if column in self.made]:
            log.info("Subscribed to %s.", self._names(back))
        self.failures = failures

    def _names(self, columns: Sequence[int]) -> str:
        names = ", ".join(self._table.mappings[column].node for column in columns[:3])
        return names + (f" and {len(columns) - 3} more" if len(columns) > 3 else "")


def _meaning(value: float, status: int) -> tuple[float, int] | None:
    return None if status & BAD or not math.isfinite(value) else (float(value), int(status) >> 30)
