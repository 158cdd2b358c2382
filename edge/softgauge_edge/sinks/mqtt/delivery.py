"""Which estimates go to the broker next, and when they may leave the outbox.

Live batches go first, and touch the disk only if the broker is slow to acknowledge them. One that cannot go
while it is current, or that is never acknowledged, stays in the outbox and follows as history, oldest first
and at a set pace. Times here are of the monotonic clock.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from softgauge_edge.sinks.batch import GRACE, Batch
from softgauge_edge.sinks.mqtt.backoff import Backoff
from softgauge_edge.sinks.mqtt.dialect import Dialect, Message, Rows, describe_refusal
from softgauge_edge.sinks.mqtt.outbox import Outbox
from softgauge_edge.sinks.mqtt.packets import TOO_LARGE
from softgauge_edge.sinks.mqtt.session import Session

log = logging.getLogger(__name__)

LATE = 2.0
"""On a working link, a batch still counts as live this long after its period has run out."""
SHORTEST_WAIT, LONGEST_WAIT = 0.1, 2.0
"""Within these, a live batch waits for its answer until just before the next is due, and is then stored."""
REMOVAL_DELAY = 2.0
"""Removals wait this long to share a commit."""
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
    delivered: list[int] = field(default_factory=list)
    # The rest is about one attempt at the rows that are owed.
    messages: Iterator[Message] | None = None
    unsent: int = 0
    unanswered: int = 0
    problem: str = ""
    oversized: bool = False

    @property
    def owed(self) -> Rows:
        rows = range(len(self.batch))
        return sorted(set(rows).difference(self.delivered)) if self.delivered else rows

    @property
    def store_at(self) -> float:
        return self.arrived + min(max(0.9 * self.batch.period, SHORTEST_WAIT), LONGEST_WAIT)


class Delivery:
    """History goes at `rate` estimates and `message_rate` messages a second, whichever is slower."""

    def __init__(self, outbox: Outbox, rate: float, message_rate: float) -> None:
        self.delivered = self.refused = self.live_estimates = 0
        self.history_refusal = ""
        self._outbox, self._rate, self._message_rate = outbox, rate, message_rate
        self._open: dict[int, _Parcel] = {}
        self._unstored: dict[int, _Parcel] = {}
        self._live: deque[_Parcel] = deque()
        self._history: deque[_Parcel] = deque()
        self._replaying = 0
        self._cursor, self._replay_at = 0, 0.0
        self._caught_up = False
        self._retry_at, self._retries = math.inf, Backoff(FIRST_RETRY, LAST_RETRY)
        self._commit_at = math.inf
        self._refusals: dict[float, tuple[str, float]] = {}
        """By period: why the last tick was refused, and until when that is news."""

    @property
    def idle(self) -> bool:
        return not self._open

    @property
    def only_awaits_answers(self) -> bool:
        return bool(self._open) and self._caught_up and not self._live and not self._history

    def refusal(self, now: float) -> str:
        """Why the broker refuses current estimates, if it does. Any thread may ask."""
        return next((problem for problem, until in self._refusals.copy().values() if now < until), "")

    def add(self, batch: Batch, now: float) -> None:
        parcel = _Parcel(self._outbox.new_key(), batch, True, now, False)
        self._unstored[parcel.key] = parcel
        self._track(parcel)
        self._live.append(parcel)

    def send(self, session: Session, dialect: Dialect, now: float, history: bool) -> None:
        if self.expire(now, LATE):
            log.warning("The link to the broker is too slow: some estimates will follow as history.")
        self._send(self._live, session, dialect, now)
        if now >= self._retry_at:
            self._retry_at = math.inf
            self._rewind(0)
        while not self._live and (self._history or (history and self._load(now))):
            if not self._send(self._history, session, dialect, now):
                return

    def try_again(self) -> None:
        """What was refused need not wait out its pause."""
        self._retry_at = 0.0

    def expire(self, now: float, grace: float = 0.0) -> bool:
        """Turn live batches that have waited too long into history. True if there were any."""
        overdue = [p for p in self._live if not p.messages and now > p.arrived + p.batch.period + grace]
        for parcel in overdue:
            self._live.remove(parcel)
            self._shelve(parcel)
        return bool(overdue)

    def interrupt(self, now: float) -> None:
        """The session has ended, and what it left unanswered goes again."""
        self._live.clear()
        self._history.clear()
        for parcel in list(self._open.values()):
            self._repeat(parcel, now)

    def commit(self, now: float, connected: bool) -> None:
        """Store the batches that have waited long enough for an answer, or that can get none."""
        self._store(now if connected else math.inf)
        if self._outbox.adding or now >= self._commit_at:
            self._outbox.commit()
            self._commit_at = math.inf
        if self._outbox.changed:
            self._commit_at = min(self._commit_at, now + REMOVAL_DELAY)

    def due(self, now: float) -> float:
        """When there will be work that no message or answer sets off."""
        pacing = (self._history or not self._caught_up) and self._replay_at > now
        storing = (parcel.store_at for parcel in self._unstored.values())
        return min(self._commit_at, self._replay_at if pacing else math.inf, *storing)

    def close(self) -> None:
        self.interrupt(math.inf)
        self._outbox.commit(insist=True)
        self._outbox.close()

    def _store(self, now: float) -> None:
        for parcel in [parcel for parcel in self._unstored.values() if now >= parcel.store_at]:
            del self._unstored[parcel.key]
            self._outbox.put(parcel.key, parcel.batch)
            parcel.stored = True

    def _load(self, now: float) -> bool:
        if self._caught_up or self._replaying >= REPLAYING:
            return False
        while found := self._outbox.after(self._cursor):
            self._cursor, batch = found
            if self._cursor not in self._open:
                self._history.append(_Parcel(self._cursor, batch, False, now, True))
                self._track(self._history[-1])
                return True
        self._caught_up = True
        return False

    def _send(self, queue: deque[_Parcel], session: Session, dialect: Dialect, now: float) -> bool:
        """True if the whole queue has gone."""
        while queue and session.room > 0 and dialect.admits(session, (parcel := queue[0]).batch):
            if not parcel.messages:
                owed = parcel.owed
                parcel.messages = dialect.messages(session, parcel.batch, owed, parcel.live)
                parcel.unsent = parcel.unanswered = len(owed)
            while parcel.unsent:
                if session.room <= 0 or (not parcel.live and self._replay_at > now + BURST):
                    return False
                topic, payload, rows = next(parcel.messages)
                parcel.unsent -= len(rows)
                dialect.publish(
                    session, topic, payload, partial(self._answer, parcel, topic, rows), len(rows) > 1
                )
                if not parcel.live:
                    pause = max(len(rows) / self._rate, 1 / self._message_rate)
                    self._replay_at = max(self._replay_at, now) + pause
            queue.popleft()
        return not queue

    def _answer(self, parcel: _Parcel, topic: str, rows: Rows, refusal: str) -> None:
        if not refusal:
            parcel.delivered += rows
            self.delivered += len(rows)
        elif refusal == TOO_LARGE and len(rows) > 1:
            parcel.oversized = True
        else:
            parcel.problem = parcel.problem or describe_refusal(topic, refusal)
            self.refused += len(rows)
        parcel.unanswered -= len(rows)
        if parcel.unanswered:
            return
        if parcel.oversized:
            self._repeat(parcel, time.monotonic())
        else:
            self._release(parcel)
            self._note_outcome(parcel, time.monotonic())

    def _repeat(self, parcel: _Parcel, now: float) -> None:
        """Send what is owed of it again, as live only if it is still current."""
        if parcel.live and now < parcel.arrived + parcel.batch.period:
            parcel.messages, parcel.problem, parcel.oversized = None, "", False
            self._live.append(parcel)
        else:
            self._shelve(parcel)

    def _note_outcome(self, parcel: _Parcel, now: float) -> None:
        """What was refused is tried again after growing pauses, and at once when the refusals end."""
        period = parcel.batch.period
        if not parcel.problem:
            if parcel.live and period in self._refusals:
                del self._refusals[period]
                self._retry_at = 0.0
                self._retries.reset()
            elif not parcel.live and not self._outbox.report().estimates:
                self.history_refusal = ""
                self._retries.reset()
            return
        if period not in self._refusals if parcel.live else not self.history_refusal:
            log.warning("%s The estimates stay in the outbox.", parcel.problem)
        if parcel.live:
            self._refusals[period] = parcel.problem, parcel.arrived + period + GRACE
        else:
            self.history_refusal = self.history_refusal or parcel.problem
        if self._retry_at == math.inf:
            self._retry_at = self._retries.fail(now)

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
        self._unstored.pop(parcel.key, None)
        self._count(parcel, -len(parcel.batch))
        if parcel.stored and not parcel.delivered:
            return
        if parcel.stored:
            self._outbox.remove(parcel.key, len(parcel.batch))
        if len(parcel.delivered) < len(parcel.batch):
            self._outbox.put(parcel.key, parcel.batch.select(parcel.owed))

    def _shelve(self, parcel: _Parcel) -> None:
        self._release(parcel)
        self._rewind(parcel.key - 1)

    def _rewind(self, key: int) -> None:
        self._cursor, self._caught_up = min(self._cursor, key), False
