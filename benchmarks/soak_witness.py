"""What the soak observes from outside a gateway: the rows in its outbox, and what the broker acknowledges."""

import json
import select
import socket
import socketserver
import sqlite3
import threading
import time
from contextlib import closing, suppress
from datetime import datetime

from softgauge_edge.sinks.mqtt.outbox import FILE_NAME, unpack

PUBLISH, PUBACK = 3, 4


def in_outbox(state_dir):
    """The (sensor, time in ms) of every committed estimate. Read-only, so recovery is left to the gateway."""
    with closing(sqlite3.connect(f"{(state_dir / FILE_NAME).as_uri()}?mode=ro", uri=True)) as database:
        batches = [unpack(body) for (body,) in database.execute("SELECT body FROM batches")]
    return {(channel.name, batch.time_ms) for batch in batches for channel in batch.channels}


class Tap(socketserver.ThreadingTCPServer):
    """Relays MQTT 5 to the broker, and notes each estimate at the moment that its PUBACK comes back.

    A subscriber could not tell: a broker that is killed forgets what it has acknowledged.
    """

    daemon_threads = True

    def __init__(self, broker_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.broker_port, self.port = broker_port, self.server_address[1]
        self.acknowledged = []
        """(when, topic, estimate), the estimate with its time in ms."""
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.published = {}
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            ends = {self.request: (broker, bytearray()), broker: (self.request, bytearray())}
            while True:
                for source in select.select(list(ends), [], [])[0]:
                    target, buffer = ends[source]
                    if not (data := source.recv(1 << 16)):
                        return
                    buffer += data
                    for kind, body in _packets(buffer):
                        self.note(kind, body)
                    target.sendall(data)

    def note(self, kind, body):
        if kind == PUBLISH:
            end = 2 + int.from_bytes(body[:2])
            # After the topic come the message's number and one byte that says it has no properties.
            self.published[body[end : end + 2]] = body[2:end].decode(), json.loads(body[end + 3 :])
        elif kind == PUBACK and body[2:3] < b"\x80":
            topic, payload = self.published.pop(body[:2])
            for estimate in payload if isinstance(payload, list) else [payload]:
                if "sensor" in estimate:
                    estimate["time"] = round(datetime.fromisoformat(estimate["time"]).timestamp() * 1000)
                    self.server.acknowledged.append((time.time(), topic, estimate))


def _packets(buffer):
    """Take the whole packets off the buffer. A length has seven bits a byte; the eighth says "more"."""
    while last := next((at for at, byte in enumerate(buffer[1:5], 1) if byte < 128), None):
        end = last + 1 + sum((byte & 127) << 7 * at for at, byte in enumerate(buffer[1 : last + 1]))
        if len(buffer) < end:
            return
        yield buffer[0] >> 4, bytes(buffer[last + 1 : end])
        del buffer[:end]
