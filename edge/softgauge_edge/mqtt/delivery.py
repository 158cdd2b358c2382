"""Which estimates go to the broker next, and when they may leave the outbox.

Live batches go first. One that cannot go while it is current, or that is never acknowledged, stays in the
outbox and follows as history, oldest first and at a set pace. Times here are of the monotonic clock.
"""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from softgauge_edge.batch import GRACE, Batch, Channel
from softgauge_edge.mqtt.dialect import Dialect, Message, describe_refusal
from softgauge_edge.mqtt.outbox import Outbox
from softgauge_edge.mqtt.session import Session

log = logging.getLogger(__name__)

LATE = 2.0
"""On a working link, a batch still counts as live this long after its period has run out."""
COMMIT_DELAY = 0.1
"""The longest that a commit waits for the live messages to be written, since syncing the disk blocks."""
REMOVAL_DELAY = 2.0
"""Removals wait this long to share the next tick's commit."""
REPLAYING = 100
"""History pauses while this many of its estimates await an answer, so that live values do not queue."""
BURST = 0.1
FIRST_RETRY, LAST_RETRY = 2.0, 600.0


@dataclass(slots=True, eq=False)
class _Parcel:
    key: int
    batch: Batch
    live: bool
    arrived: float
    stored: bool
    unanswered: int
    problem: str = ""
    delivered: list[int] = field(default_factory=list)
    messages: Iterator[Message] | None = None


class Delivery:
    def __init__(self, outbox: Outbox, rate: float) -> None:
        self.delivered = self.refused = self.live_estimates = 0
        self._outbox, self._rate = outbox, rate
        self._open: dict[int, _Parcel] = {}
        self._live: deque[_Parcel] = deque()
        self._history: deque[_Parcel] = deque()
        self._fresh: list[_Parcel] = []
        self._replaying = 0
        self._cursor, self._replay_at = 0, 0.0
        self._caught_up = False
        self._retry_at, self._retry_delay = math.inf, FIRST_RETRY
        self._commit_at = math.inf
        self._refusals: dict[tuple[Channel, ...], tuple[str, float]] = {}

    @property
    def idle(self) -> bool:
        return not self._open

    def refusal(self, now: float) -> str:
        """Why the broker refuses current estimates, if it does. Any thread may ask."""
        return next((problem for problem, until in self._refusals.copy().values() if now < until), "")

    def add(self, batch: Batch, now: float) -> None:
        parcel = _Parcel(self._outbox.new_key(), batch, True, now, False, len(batch))
        self._fresh.append(parcel)
        self._commit_at = min(self._commit_at, now + COMMIT_DELAY)
        self._track(parcel)
        self._live.append(parcel)

    def send(self, session: Session, dialect: Dialect, now: float, history: bool) -> None:
        if self.expire(now, LATE):
            log.warning("The link to the broker is too slow: some estimates will follow as history.")
        self._send(self._live, session, dialect)
        if now >= self._retry_at:
            self._retry_at = math.inf
            self._rewind(0)
        while not self._live and session.room > 0 and (self._history or (history and self._load(now))):
            self._send(self._history, session, dialect)

    def expire(self, now: float, grace: float = 0.0) -> bool:
        """Turn live batches that have waited too long into history. True if there were any."""
        overdue = [p for p in self._live if not p.messages and now > p.arrived + p.batch.period + grace]
        for parcel in overdue:
            self._live.remove(parcel)
            self._shelve(parcel)
        return bool(overdue)

    def interrupt(self, now: float) -> None:
        """The session has ended. What it left unanswered goes again, as live only if it is still current."""
        self._live.clear()
        self._history.clear()
        for parcel in list(self._open.values()):
            if parcel.live and now < parcel.arrived + parcel.batch.period:
                parcel.messages, parcel.problem, parcel.delivered = None, "", []
                parcel.unanswered = len(parcel.batch)
                self._live.append(parcel)
            else:
                self._shelve(parcel)
        self._rewind(0)
        self._retry_at, self._retry_delay, self._refusals = math.inf, FIRST_RETRY, {}

    def commit(self, now: float, connected: bool) -> None:
        """Store the new batches as soon as they are written to the broker, or cannot be."""
        if now >= self._commit_at or (self._fresh and not (connected and self._live)):
            self._store()
            self._outbox.commit()
            self._commit_at = math.inf
        if self._outbox.changed:
            self._commit_at = min(self._commit_at, now + REMOVAL_DELAY)

    def due(self, now: float) -> float:
        """When there will be work that no message or answer sets off."""
        pacing = not self._caught_up and self._replay_at > now
        return min(self._commit_at, self._replay_at if pacing else math.inf)

    def close(self) -> None:
        self.interrupt(math.inf)
        self._store()
        self._outbox.commit(insist=True)
        self._outbox.close()

    def _store(self) -> None:
        for parcel in self._fresh:
            if not parcel.stored:
                self._outbox.put(parcel.key, parcel.batch)
                parcel.stored = True
        self._fresh.clear()

    def _load(self, now: float) -> bool:
        if self._caught_up or self._replaying >= REPLAYING or self._replay_at > now + BURST:
            return False
        while found := self._outbox.after(self._cursor):
            self._cursor, batch = found
            if self._cursor not in self._open:
                self._history.append(_Parcel(self._cursor, batch, False, now, True, len(batch)))
                self._track(self._history[-1])
                self._replay_at = max(self._replay_at, now) + len(batch) / self._rate
                return True
        self._caught_up = True
        return False

    def _send(self, queue: deque[_Parcel], session: Session, dialect: Dialect) -> None:
        while queue and session.room > 0:
            parcel = queue[0]
            parcel.messages = parcel.messages or dialect.messages(session, parcel.batch, parcel.live)
            for topic, payload, rows in parcel.messages:
                session.publish(topic, payload, dialect.qos, partial(self._answer, parcel, topic, rows))
                if rows and rows[-1] == len(parcel.batch) - 1:
                    queue.popleft()
                    break
                if session.room <= 0:
                    return

    def _answer(self, parcel: _Parcel, topic: str, rows: Sequence[int], refusal: str) -> None:
        if refusal:
            parcel.problem = parcel.problem or describe_refusal(topic, refusal)
            self.refused += len(rows)
        else:
            parcel.delivered += rows
            self.delivered += len(rows)
        parcel.unanswered -= len(rows)
        if not parcel.unanswered:
            self._release(parcel)
            self._note_outcome(parcel)

    def _note_outcome(self, parcel: _Parcel) -> None:
        """What was refused is tried again after growing pauses, and at once when the refusals end."""
        batch = parcel.batch
        if not parcel.problem:
            if parcel.live and batch.channels in self._refusals:
                del self._refusals[batch.channels]
                self._retry_at, self._retry_delay = 0.0, FIRST_RETRY
            return
        if batch.channels not in self._refusals and (parcel.live or self._retry_at == math.inf):
            log.warning("%s The estimates stay in the outbox.", parcel.problem)
        if parcel.live:
            self._refusals[batch.channels] = parcel.problem, parcel.arrived + batch.period + GRACE
        if self._retry_at == math.inf:
            self._retry_at = parcel.arrived + self._retry_delay
            self._retry_delay = min(2 * self._retry_delay, LAST_RETRY)

    def _track(self, parcel: _Parcel) -> None:
        self._open[parcel.key] = parcel
        self._count(parcel, len(parcel.batch))

    def _count(self, parcel: _Parcel, change: int) -> None:
        if parcel.live:
            self.live_estimates += change
        else:
            self._replaying += change

    def _release(self, parcel: _Parcel) -> None:
        """Leave in the outbox exactly those of the parcel's estimates that were not acknowledged."""
        del self._open[parcel.key]
        self._count(parcel, -len(parcel.batch))
        if parcel.stored and not parcel.delivered:
            return
        if parcel.stored:
            self._outbox.remove(parcel.key, len(parcel.batch))
        parcel.stored = True
        if len(parcel.delivered) < len(parcel.batch):
            owed = sorted(set(range(len(parcel.batch))) - set(parcel.delivered))
            self._outbox.put(parcel.key, parcel.batch.select(owed))

    def _shelve(self, parcel: _Parcel) -> None:
        self._release(parcel)
        self._rewind(parcel.key - 1)

    def _rewind(self, key: int) -> None:
        self._cursor, self._caught_up = min(self._cursor, key), False
