"""A server's own thread and event loop, so that no client of it can hold up the loop that ticks."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from softgauge_edge.errors import InputError
from softgauge_edge.scheduling.turns import short_turns

log = logging.getLogger(__name__)

RETRY = 2.0
CLOSING = 5.0


class ServerThread:
    """`serve` listens until it is cancelled. If it raises, `problem` says why, and it is called again."""

    def __init__(self, title: str, serve: Callable[[], Awaitable[object]]) -> None:
        self.problem = "Not listening yet."
        """`serve` clears it once it listens."""
        self._title, self._serve = title, serve
        self._thread = threading.Thread(target=self._run, name=title, daemon=True)

    def start(self) -> None:
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread.start()

    def call(self, action: Callable[[], object]) -> None:
        """Have the server's loop do this soon."""
        with suppress(RuntimeError):  # It has closed.
            self._loop.call_soon_threadsafe(action)

    def close(self) -> None:
        if self._thread.is_alive():
            self.call(self._stop.set)
            self._thread.join(CLOSING)

    def _run(self) -> None:
        # Leaving the runner cancels whatever still runs.
        with short_turns(), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            self._serving = self._loop.create_task(self._keep_serving())
            runner.run(self._stop.wait())

    async def _keep_serving(self) -> None:
        while not self._stop.is_set():
            try:
                await self._serve()
            except Exception as error:  # The other outputs go on, and this one tries again.
                expected = isinstance(error, InputError | OSError)
                if (problem := str(error) or repr(error)) != self.problem:
                    log.error("%s: %s", self._title, problem, exc_info=not expected)
                self.problem = problem
            if not self._stop.is_set():
                await asyncio.sleep(RETRY)
