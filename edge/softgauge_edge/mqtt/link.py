"""Keeping a session with the broker: dialling, greeting, and starting again when it ends."""

import logging
import math
import threading
from collections.abc import Callable
from queue import SimpleQueue

from softgauge_edge.mqtt.dialect import Dialect, warn_if_refused
from softgauge_edge.mqtt.session import Session
from softgauge_edge.mqtt.wire import BrokerError, Dialler, Wire

log = logging.getLogger(__name__)

FIRST_PAUSE, LAST_PAUSE = 0.25, 2.0
STEADY = 5.0
"""A connection that lasted this long was no crash loop, so the next attempt comes quickly."""


class Link:
    """`wake` asks for a call of `attend`. `on_reference` takes a sensor's name and a payload."""

    def __init__(
        self,
        dialler: Dialler,
        dialect: Dialect,
        client_id: str,
        wake: Callable[[], None],
        on_reference: Callable[[str, bytes], None],
    ) -> None:
        self.session: Session | None = None
        self.connections = 0
        self.dial_at = 0.0
        self._dialler, self._dialect, self._client_id = dialler, dialect, client_id
        self._wake, self._on_reference = wake, on_reference
        self._references = (
            f"{dialler.settings.topic_prefix}/reference/" if dialler.settings.references else ""
        )
        self._dialled: SimpleQueue[Wire | BrokerError] = SimpleQueue()
        self._greeted_at, self._pause = math.inf, FIRST_PAUSE
        self._failure = "Not connected yet."

    @property
    def problem(self) -> str:
        """Why estimates cannot be published now, if they cannot."""
        return self._failure or self._dialect.waiting_for

    def attend(self, readable: bool, now: float) -> None:
        """Take the next step. Raises BrokerError or Dismissed, and then needs `drop`."""
        if self.session:
            self._converse(self.session, readable, now)
        elif now >= self.dial_at:
            # Dialling blocks, and ticks must reach the outbox meanwhile.
            self.dial_at = math.inf
            threading.Thread(target=self._dial, name="mqtt-dial", daemon=True).start()
        elif not self._dialled.empty():
            outcome = self._dialled.get()
            if isinstance(outcome, BrokerError):
                raise outcome
            # Sparkplug demands a clean session. Otherwise the broker keeps references while we are away.
            persistent = bool(self._references) and self._dialler.settings.format != "sparkplug"
            self.session = Session(self._dialler, outcome, self._client_id, self._dialect.will(), persistent)

    def drop(self, why: str, now: float) -> None:
        if self.session:
            self.session.close()
        if why != self._failure:
            log.warning("%s: %s Estimates wait in the outbox.", self._dialler.settings.url, why)
        self._pause = FIRST_PAUSE if now - self._greeted_at > STEADY else min(2 * self._pause, LAST_PAUSE)
        self.session, self._failure = None, why
        self._greeted_at, self.dial_at = math.inf, now + self._pause

    def _dial(self) -> None:
        try:
            self._dialled.put(self._dialler.dial())
        except BrokerError as error:
            self._dialled.put(error)
        self._wake()

    def _converse(self, session: Session, readable: bool, now: float) -> None:
        messages = session.receive(readable)
        if not session.accepted:
            return
        if self._failure:
            log.info("Connected to %s.", self._dialler.settings.url)
            if self._references:
                session.subscribe(f"{self._references}+", warn_if_refused("the subscription to references"))
            self._dialect.greet(session)
            self._failure, self._greeted_at = "", now
            self.connections += 1
        # Messages come before answers: a host's death voids the confirmations that arrive with it.
        for topic, payload in messages:
            if self._references and topic.startswith(self._references):
                self._on_reference(topic.removeprefix(self._references), payload)
            else:
                self._dialect.hear(topic, payload)
        session.settle()
        self._dialect.speak(session)
