"""Parts of the journal that are lost, or have been replaced by older copies.

The log, the checkpoints and the record each tell how far the other two had come. For the record to do so,
the log's `marks` are written beside it.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.journal.checkpoints import Checkpoint, Checkpoints
from softgauge_edge.journal.entries import Entry, Note, Ordered, Reported
from softgauge_edge.journal.log import Log
from softgauge_edge.record.reader import Record
from softgauge_edge.record.recorder import AT_RISK
from softgauge_edge.settings.durations import to_ns

UNWRITTEN = AT_RISK + 10
"""Seconds of ticks that a power cut may take."""

Marks = dict[str, int]
"""By lineage, the id of each sensor's latest result or order. That of the gateway's latest note has none."""


class Losses:
    """As they were found when the journal was opened."""

    def __init__(self, log: Log, checkpoints: Checkpoints, record: Record) -> None:
        self._record, self._path = record, record.folder / "marks.json"
        self.marks: Marks = {}
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            self.marks = msgspec.json.decode(self._path.read_bytes(), type=Marks)
        self._written = self.marks
        self._missing = {lineage: id for lineage, id in self.marks.items() if not log.holds(id)}
        last = checkpoints.last()
        self.last_id = max(log.last_id, last.entry if last else 0, *self.marks.values())
        self.warning = ""
        if self.last_id > log.last_id:
            self.warning = (
                f"{log.shelf.path} was lost, or is older than the rest of its folder. The results and "
                "orders that it lacks are in no export and no figure. The audit log lists them."
            )
        stops = [note for note in log.latest(Note) if note.event == "stop"]
        self._reached = [(note.ticks, 0.0) for note in stops] + [(e.ticks, UNWRITTEN) for e in log.last()]
        """Ticks that each period is known to have come to, and how many seconds before them may be lost."""
        if last:
            self._reached.append(({last.state.period: last.state.tick}, UNWRITTEN))
        self._recorded_until: dict[float, int] = {}

    def mark(self, entry: Entry) -> None:
        if isinstance(entry, Reported | Ordered | Note):
            self.marks = self.marks | {entry.lineage: entry.id}

    def write(self, marks: Marks) -> None:
        """Once the log has their entries on the disk."""
        if marks is not self._written:
            with suppress(InputError):  # The record reports a full disk.
                write_private(self._path, msgspec.json.encode(marks))
                self._written = marks

    def lack_entries(self, lineage: str, checkpoints: Sequence[Checkpoint]) -> bool:
        """Whether a result or an order of the sensor is neither in the log nor in these."""
        return self._missing.get(lineage, 0) > max((each.entry for each in checkpoints), default=0)

    def lack_ticks(self, newest: Checkpoint) -> bool:
        """Whether the gateway ran on from a sensor's checkpoint, for longer than the record goes on."""
        period, tick = newest.state.period, newest.state.tick
        recorded = self._next_unrecorded(period)
        # A light one was taken with the record running, and says nothing of how long that went on.
        if newest.light and recorded < tick - 1 - UNWRITTEN / period:
            return True
        known = max(tick, recorded)
        return any(ticks.get(period, 0) > known + math.ceil(lost / period) for ticks, lost in self._reached)

    def _next_unrecorded(self, period: float) -> int:
        if period not in self._recorded_until:
            self._recorded_until[period] = 0
            with suppress(InputError):
                self._recorded_until[period] = sum(self._record.end(period) or ()) // to_ns(period) + 1
        return self._recorded_until[period]
