"""Keeping a session with the broker: dialling, greeting, and starting again when it ends."""

import logging
import math
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from softgauge_edge.sinks.mqtt.backoff import Backoff
from softgauge_edge.sinks.mqtt.connecting import BrokerConnection, Inbound, connect
from softgauge_edge.sinks.mqtt.dialect import Dialect, warn_if_refused
from softgauge_edge.sinks.mqtt.echoes import same_topic
from softgauge_edge.sinks.mqtt.session import Session
from softgauge_edge.sinks.mqtt.suspects import Suspects
from softgauge_edge.sinks.mqtt.wire import Closed, Dialler

log = logging.getLogger(__name__)

FIRST_PAUSE, LAST_PAUSE = 0.1, 2.0
EVICTIONS, BRIEF = 2, 30.0
"""After so many connections in a row that the broker ended within seconds, the log suggests a cause."""
STEADY = 5.0
"""A connection that lasted this long was no crash loop, so the next attempt comes quickly."""


class BrokerLink:
    """`wake` asks for a call of `attend`. `on_reference` takes a sensor's name and its message."""

    def __init__(
        self,
        dialler: Dialler,
        dialect: Dialect,
        client_id: str,
        wake: Callable[[], None],
        on_reference: Callable[[str, Inbound], None],
    ) -> None:
        settings = dialler.settings
        self.session: Session | None = None
        self.suspects = Suspects(f"{settings.topic_prefix}/history/")
        self.connections = 0
        self.dial_at = 0.0
        self._dialler, self._dialect, self._client_id = dialler, dialect, client_id
        self._wake, self._on_reference = wake, on_reference
        self._references = f"{settings.topic_prefix}/reference/" if settings.references else ""
        self._dialled: SimpleQueue[BrokerConnection | Exception] = SimpleQueue()
        self._greeted_at, self._pauses = math.inf, Backoff(FIRST_PAUSE, LAST_PAUSE)
        self._failure = "Not connected yet."
        self._evictions = 0

    @property
    def problem(self) -> str:
        """Why estimates cannot be published now, if they cannot."""
        return self._failure or self._dialect.waiting_for

    @property
    def warning(self) -> str:
        """While a connection is no older than those that the broker kept ending."""
        if self._evictions >= EVICTIONS and 0 <= time.monotonic() - self._greeted_at < BRIEF:
            return f"The broker has closed the last {self._evictions} connections. {self._rival}"
        return ""

    @property
    def _rival(self) -> str:
        # Many brokers give no reason when a second client takes over an identifier.
        return f"See that no other client has mqtt.client_id {self._client_id!r}."

    def attend(self, readable: bool, now: float) -> None:
        """Take the next step. Raises BrokerError or Dismissed, and then needs `drop`."""
        if self.session:
            self._converse(self.session, readable)
        elif now >= self.dial_at:
            # Connecting blocks, and ticks must reach the outbox meanwhile.
            self.dial_at = math.inf
            threading.Thread(target=self._dial, name="mqtt-dial", daemon=True).start()
        elif not self._dialled.empty():
            outcome = self._dialled.get()
            if isinstance(outcome, Exception):
                raise outcome
            self.session = Session(outcome, self.suspects)
            self._greet(self.session, now)
            self._converse(self.session, False)

    def leave(self) -> None:
        if self.session:
            self.session.leave(self._dialect.leaves_with_will)

    def drop(self, why: Exception, now: float) -> None:
        # The search for what the broker will not take ends by itself, so it need not slow down.
        searching = self.session and isinstance(why, Closed) and self.session.assign_blame(now)
        if searching or now - self._greeted_at > STEADY:
            self._pauses.reset()
        if not searching:
            evicted = self.session and isinstance(why, Closed) and now - self._greeted_at < BRIEF
            self._evictions = self._evictions + 1 if evicted else 0
        if self.session:
            self.session.close()
        failure = str(why)
        if self._evictions >= EVICTIONS and isinstance(why, Closed):
            failure += f" It keeps doing so. {self._rival}"
        if failure != self._failure:
            log.warning("%s: %s Estimates wait in the outbox.", self._dialler.settings.url, failure)
        self.session, self._failure = None, failure
        self._greeted_at, self.dial_at = math.inf, self._pauses.fail(now)

    def _dial(self) -> None:
        # Sparkplug demands a clean session. Otherwise the broker keeps references while we are away.
        persistent = bool(self._references) and self._dialler.settings.format != "sparkplug"
        try:
            self._dialled.put(connect(self._dialler, self._client_id, self._dialect.will, persistent))
        except Exception as error:  # The publisher's thread raises it.
            self._dialled.put(error)
        self._wake()

    def _greet(self, session: Session, now: float) -> None:
        log.info("Connected to %s.", self._dialler.settings.url)
        if self._references:
            session.subscribe(f"{self._references}+", warn_if_refused("the subscription to references"))
        self._dialect.greet(session)
        self._failure, self._greeted_at = "", now
        self.connections += 1

    def _converse(self, session: Session, readable: bool) -> None:
        # Messages come before answers: a host's death voids the confirmations that arrive with it.
        for message in session.receive(readable):
            topic = message.topic
            if self._references and same_topic(topic[: len(self._references)], self._references):
                self._on_reference(topic[len(self._references) :], message)
            else:
                self._dialect.hear(topic, message.payload)
        session.settle()
        self._dialect.speak(session)
