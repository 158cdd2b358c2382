"""Telling systemd how the service is. Outside a `Type=notify` unit this does nothing."""

import os
import socket
import time
from contextlib import suppress

from softgauge_edge.scheduling.clock import steady


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
        self._fed = -self._watchdog
        self._status = ""

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self._send(f"STATUS={' '.join(text.split())}")

    def feed_watchdog(self) -> None:
        if self._watchdog and steady() - self._fed > self._watchdog / 4:
            self._fed = steady()
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
