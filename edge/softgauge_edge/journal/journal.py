"""The journal as a whole, in its state folder."""

import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from softgauge_edge.errors import InputError
from softgauge_edge.journal.audit import Audit
from softgauge_edge.journal.checkpoints import Checkpoints
from softgauge_edge.journal.entries import Change, ClockSet, Entry, Ordered, Reported, Ruling
from softgauge_edge.journal.log import Log
from softgauge_edge.journal.losses import Losses
from softgauge_edge.journal.models import drop_models
from softgauge_edge.journal.results import Results
from softgauge_edge.journal.timeline import Timeline
from softgauge_edge.record.recorder import Recorder
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.turns import short_turns

log = logging.getLogger(__name__)

SHARE, LEAST_ROOM = 1 / 8, 16_000_000
"""Of the record's size, for the checkpoints and again for the entries, which have so much in any case."""
FEWEST_ENTRIES, FEWEST_CHECKPOINTS = 200, 3
"""Of each sensor and each kind or model, however little room there is."""
CHANGES_KEPT = 10
PRUNING = 60.0
"""Seconds between looks at the room."""

Kind = TypeVar("Kind", bound=Entry)


class Journal:
    """Opening it writes nothing. A thread does the writing, so that a slow disk delays no tick."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder = folder
        self.log, self.checkpoints, self.audit = Log(folder), Checkpoints(folder), Audit(folder)
        self._shelves = self.checkpoints.shelf, self.log.shelf
        self.results = Results(self.log)
        changes = self.log.latest(Change)
        orphans = self.checkpoints.newest(but_for=(change.lineage for change in changes))
        self.roles = {o.lineage: o.role for o in orphans} | {
            change.lineage: change.role for change in changes
        }
        """Each sensor as it last ran, by its lineage."""
        self.timeline, self._has_orphans = Timeline(self.log.of(ClockSet)), bool(orphans)
        self.timeline.recall([orphan.skew for orphan in orphans])
        self.recorder = Recorder(
            folder / "record", size, lambda: self.timeline.skews, lambda: self._room_taken
        )
        self.record = self.recorder.record
        self.losses = Losses(self.log, self.checkpoints, self.record)
        self.log.last_id = self.losses.last_id
        self.before_news: Callable[[], None] | None = None
        """Called once, on the writing thread, before the first result or order goes to the disk."""
        self._writer, self._due, self._pruned = ThreadPoolExecutor(1, "journal"), False, steady()
        self._room_taken = sum(shelf.size for shelf in self._shelves)

    @property
    def problems(self) -> list[str]:
        parts = (self.log.shelf, self.checkpoints.shelf, self.recorder, self.audit)
        return [part.problem for part in parts if part.problem]

    @property
    def damaged(self) -> bool:
        return any(shelf.damaged for shelf in self._shelves)

    def end(self) -> int | None:
        """The latest time on the timeline that it knows of."""
        ends = [self.log.last_id * 1000, self.checkpoints.end()]
        with suppress(InputError):
            ends.append(sum(self.record.end() or ()))
        return max(ends) or None

    def check(self) -> None:
        """For the folder's holder: mends what is damaged, before anything is rebuilt from it."""
        for shelf in self._shelves:
            shelf.check()
            shelf.commit()
        self.recorder.recover()
        if self._has_orphans:  # The clock may have been set since their checkpoints.
            with suppress(InputError):
                self.timeline.recall(self.record.skews())
        if self.losses.warning:
            log.warning("%s", self.losses.warning)

    def drop_unused_models(self) -> None:
        """Each sensor's last few stay in any case, to roll back to."""
        changes = defaultdict(list)
        for change in self.log.of(Change):
            changes[change.lineage].append(change.role)
        roles = [*self.roles.values(), *(role for own in changes.values() for role in own[-CHANGES_KEPT:])]
        with suppress(InputError):
            drop_models(
                self.folder,
                {run.model for role in roles for run in role.runs.values()} | self.record.models(),
            )

    def append(self, entry: Kind, audited: bool = True) -> Kind:
        """It can be read at once, and is on the disk after the next `write`."""
        if self.before_news and isinstance(entry, Reported | Ruling | Ordered):
            self._writer.submit(self.before_news)
            self.before_news = None
        entry = self.log.append(entry)
        self.audit.add(entry, audited)
        self.losses.mark(entry)
        if isinstance(entry, Change):
            self.roles = self.roles | {entry.lineage: entry.role}
        elif isinstance(entry, ClockSet):
            self.timeline.add(entry)
        return entry

    def write(self) -> None:
        if not self._due and (self.audit.behind or any(shelf.behind for shelf in self._shelves)):
            self._due = True
            self._writer.submit(self._write)

    def once_written(self, call: Callable[[str], object]) -> Future[object]:
        """Calls it on the writing thread, with the cause if the entries so far are not on the disk."""
        self.write()
        return self._writer.submit(lambda: call(self.log.shelf.problem))

    def close(self) -> None:
        self.recorder.close()
        self.write()
        self._writer.shutdown()
        for shelf in self._shelves:
            shelf.close()

    @short_turns()
    def _write(self) -> None:
        self._due, marks = False, self.losses.marks
        for shelf in self._shelves:
            shelf.commit()
        if self.recorder.size and not self.log.shelf.problem:
            self.losses.write(marks)
        self.audit.write()
        if steady() - self._pruned > PRUNING:
            self._pruned, room = steady(), round(SHARE * self.recorder.size)
            self.log.shelf.prune(max(room, LEAST_ROOM), FEWEST_ENTRIES)
            self.checkpoints.shelf.prune(room, FEWEST_CHECKPOINTS)
            self._room_taken = sum(shelf.size for shelf in self._shelves)
