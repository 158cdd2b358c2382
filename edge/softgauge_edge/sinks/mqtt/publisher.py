"""The service's handle on MQTT. One thread, woken once a tick, encodes, sends and stores."""

import contextlib
import hashlib
import logging
import math
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.mqtt import references
from softgauge_edge.sinks.mqtt.connecting import Inbound
from softgauge_edge.sinks.mqtt.delivery import Delivery
from softgauge_edge.sinks.mqtt.dialect import Dialect, Dismissed
from softgauge_edge.sinks.mqtt.jsonformat import JsonDialect
from softgauge_edge.sinks.mqtt.link import BrokerLink
from softgauge_edge.sinks.mqtt.outbox import FILE_NAME, Outbox
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from softgauge_edge.sinks.mqtt.wire import BrokerError, Dialler
from softgauge_edge.sinks.sink import OnReference, SinkReport
from softgauge_edge.sources.opcua.certificates import expiry_warning, read_certificate

log = logging.getLogger(__name__)

DRAIN = 1.5
"""Seconds that closing waits for acknowledgements. What is left stays in the outbox."""
LONGEST_QUEUE = 4096
"""Batches kept for the thread while a hanging disk holds it up."""
LONGEST_SLEEP = 1.25
"""Seconds. It is over one, so that ticks of a second leave it no waking of its own."""
GATHER, LEISURE = 0.0002, 0.02
"""Seconds for which answers gather, since a broker nearby sends them one by one: while more is waiting to be
sent, and while nothing is."""


class Publisher:
    """Construction reads secrets and certificates, and raises InputError. Only `close` blocks."""

    def __init__(
        self, settings: MqttSettings, state_dir: Path, on_reference: OnReference | None = None
    ) -> None:
        self._settings, self._on_reference = settings, on_reference
        self._dialect = make_dialect(settings, state_dir)
        client_id = settings.client_id or _client_id(settings, state_dir)
        self._link = BrokerLink(Dialler(settings), self._dialect, client_id, self._wake, self._pass_on)
        self._certificate = settings.certificate_file and read_certificate(settings.certificate_file)
        self._outbox = Outbox(state_dir / FILE_NAME, round(settings.outbox_mb * 1e6))
        self._delivery = Delivery(self._outbox, settings.backlog_rate, settings.message_rate)
        self._queue: deque[Callable[[], None]] = deque()
        self._names: frozenset[str] = frozenset()
        self._close_at = math.inf
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self, channels: Sequence[Channel]) -> None:
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self.announce(channels)
        self._thread.start()

    def announce(self, channels: Sequence[Channel]) -> None:
        """These are all the gateway's sensors from now on."""
        self._queue.append(partial(self._adopt, tuple(channels)))
        self._wake()

    def publish(self, batch: Batch) -> None:
        if len(self._queue) >= LONGEST_QUEUE:
            self._outbox.count_dropped(len(batch), "they come faster than the disk takes them")
        elif batch:
            self._queue.append(partial(self._accept, batch, time.monotonic()))
            self._wake()

    def report(self) -> SinkReport:
        outbox, problem = self._outbox.report(), self._link.problem
        warnings = [self._link.warning, self._delivery.history_refusal, self._dialect.warning]
        if self._certificate:
            warnings += expiry_warning(
                "The gateway's certificate", self._certificate, "Renew it, and reload."
            )
        return SinkReport(
            title="MQTT",
            url=self._settings.url,
            format=self._settings.format,
            connected=not problem,
            problem=problem or self._delivery.refusal(time.monotonic()),
            warning=next(filter(None, warnings), ""),
            reconnects=max(0, self._link.connections - 1),
            delivered=self._delivery.delivered,
            refused=self._delivery.refused,
            backlog=max(0, outbox.estimates - self._delivery.live_estimates),
            outbox=outbox,
        )

    def close(self) -> None:
        """Deliver what is on its way, tell the broker that the gateway is offline, and store the rest."""
        if self._thread.is_alive():
            self._close_at = time.monotonic() + DRAIN
            self._wake()
            self._thread.join()
            self._alarm.close()
            self._bell.close()
        self._outbox.close()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):  # Full means ringing already; closed means nobody is left to wake.
            self._bell.send(b"!")

    def _pass_on(self, name: str, message: Inbound) -> None:
        if self._on_reference:
            references.pass_on(name, message, self._names, self._on_reference)

    def _run(self) -> None:
        self._outbox.commit()
        while not self._finished():
            try:
                self._step()
            except Exception:
                log.exception("The MQTT publisher met an unexpected error, and starts a new connection.")
                self._drop(BrokerError("An unexpected error ended the connection; see the log."))
                time.sleep(0.5)
        self._take_queue()
        self._link.leave()
        self._delivery.close()

    def _finished(self) -> bool:
        if self._close_at == math.inf:
            return False
        drained = self._delivery.idle and not self._queue
        return drained or bool(self._link.problem) or time.monotonic() > self._close_at

    def _step(self) -> None:
        readable = self._wait()
        self._take_queue()
        now = time.monotonic()
        if self._link.problem:
            self._delivery.expire(now)
        try:
            self._link.attend(readable, now)
            if session := self._link.session:
                if not self._link.problem:
                    self._delivery.send(session, self._dialect, now, history=self._close_at == math.inf)
                session.settle()
                session.flush()
        except BrokerError as error:
            self._drop(error)
        except Dismissed as error:
            self._link.leave()
            self._drop(error)
        self._delivery.commit(now, connected=not self._link.problem)

    def _wait(self) -> bool:
        """Sleep until there is work. True if the broker has sent something."""
        now = time.monotonic()
        ping_check = now + min(LONGEST_SLEEP, self._settings.keepalive / 4)
        due = min(ping_check, self._link.dial_at, self._delivery.due(now), self._close_at)
        wires = [self._link.session.wire] if self._link.session else []
        writing = [wire.socket for wire in wires if wire.unsent]
        if (session := self._link.session) and not writing:
            if not session.room:
                time.sleep(GATHER)
            elif self._delivery.only_awaits_answers:
                select.select([self._alarm], [], [], max(0, min(LEISURE, due - now)))
        ready = select.select(
            [self._alarm, *(wire.socket for wire in wires)], writing, [], max(0, due - now)
        )[0]
        if self._alarm in ready:
            self._alarm.recv(4096)
        return any(wire.socket in ready for wire in wires)

    def _take_queue(self) -> None:
        while self._queue:
            self._queue.popleft()()

    def _accept(self, batch: Batch, arrived: float) -> None:
        self._delivery.add(batch, arrived)
        self._dialect.observe(batch)

    def _adopt(self, channels: Sequence[Channel]) -> None:
        self._names = frozenset(channel.name for channel in channels)
        self._dialect.announce(channels)
        self._try_again()

    def _try_again(self) -> None:
        """After a reload, or while the broker is away, its access list may have been mended."""
        self._link.suspects.try_again()
        self._delivery.try_again()

    def _drop(self, why: Exception) -> None:
        now = time.monotonic()
        if not self._link.session:
            self._try_again()
        self._link.drop(why, now)
        self._delivery.interrupt(now)


def make_dialect(settings: MqttSettings, state_dir: Path) -> Dialect:
    if settings.format != "sparkplug":
        return JsonDialect(settings.topic_prefix, batched=settings.format == "json-batch")
    from softgauge_edge.sinks.mqtt.sparkplug import SparkplugDialect

    return SparkplugDialect(settings, state_dir)


def _client_id(settings: MqttSettings, state_dir: Path) -> str:
    """The same after a restart, so that the broker ends the old session and its will cannot come later."""
    identity = (
        socket.gethostname(),
        str(state_dir.resolve()),
        settings.topic_prefix,
        settings.group,
        settings.node,
    )
    # Every broker must accept 23 letters and digits.
    return "softgauge" + hashlib.sha256(repr(identity).encode()).hexdigest()[:14]
