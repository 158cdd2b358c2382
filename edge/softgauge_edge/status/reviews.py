"""Every sensor's review, worked out only while someone looks, and never keeping them waiting for long."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from softgauge_edge.errors import InputError
from softgauge_edge.status.past import Past, Review

PATIENCE = 2.0
"""Seconds. Reviews that take longer are given to the next who asks."""
SHARE, LONGEST_REST = 0.02, 60.0
"""Of a core, and in seconds."""


class Reviews:
    def __init__(self, past: Past) -> None:
        self._past, self._lock = past, threading.Lock()
        self._done: dict[str, Review] = {}
        self._worker: threading.Thread | None = None
        self._fresh_until = -math.inf

    def forget(self) -> None:
        self._done, self._fresh_until = {}, -math.inf

    def of(self, names: Sequence[str]) -> dict[str, Review]:
        with self._lock:
            if time.monotonic() >= self._fresh_until and not (self._worker and self._worker.is_alive()):
                self._worker = threading.Thread(target=self._renew, args=[names], name="reviews", daemon=True)
                self._worker.start()
                self._worker.join(PATIENCE)
        return self._done

    def _renew(self, names: Sequence[str]) -> None:
        began, earlier, reviews = time.thread_time(), self._done, {}
        for name in names:
            with suppress(KeyError, InputError):  # It was just removed, or its record cannot be read.
                reviews[name] = self._past.review(name)
        if self._done is earlier:
            self._done = reviews
            self._fresh_until = time.monotonic() + min((time.thread_time() - began) / SHARE, LONGEST_REST)
