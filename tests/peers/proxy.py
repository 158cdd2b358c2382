"""A TCP proxy between two loopback ports, whose link a test can cut, stall or slow."""

import asyncio
import threading
import time

from tests.peers import free_port


class Proxy:
    """Set `delay` to the seconds that bytes take each way.

    With `record`, `requests` has what clients sent and `answers` what they were given, each with its time.
    """

    def __init__(self, target_port, record=False):
        self.port = free_port()
        self.delay = 0.0
        self.requests, self.answers = [], []
        self._target, self._record = target_port, record
        self._state = "open"
        self._writers = set()

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self.cut()
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    @property
    def sent(self):
        return b"".join(data for _, data in self.requests)

    def cut(self):
        """Reset every connection, and each new one."""
        self._state = "cut"
        self._loop.call_soon_threadsafe(self._reset)

    def stall(self):
        """Hold all bytes and say nothing, as an unplugged cable does. They arrive after `mend`."""
        self._state = "stalled"

    def mend(self):
        self._state, self.delay = "open", 0.0

    def _reset(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._join, "127.0.0.1", self.port)
        started.set()
        await self._stop.wait()
        server.close()

    async def _join(self, reader, writer):
        writers = {writer}
        try:
            if self._state != "cut":
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
                writers.add(far_writer)
                self._writers |= writers
                up, down = asyncio.Queue(), asyncio.Queue()
                await asyncio.gather(
                    self._take(reader, up, self._record),
                    self._give(up, far_writer, False),
                    self._take(far_reader, down, False),
                    self._give(down, writer, self._record),
                )
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self._writers -= writers
            for each in writers:
                each.transport.abort()

    async def _take(self, reader, queue, record):
        try:
            while data := await reader.read(65536):
                queue.put_nowait((time.monotonic() + self.delay, data))
                if record:
                    self.requests.append((time.time(), data))
        except OSError:
            pass
        queue.put_nowait((time.monotonic() + self.delay, b""))

    async def _give(self, queue, writer, record):
        while True:
            due, data = await queue.get()
            await asyncio.sleep(due - time.monotonic())
            while self._state == "stalled":
                await asyncio.sleep(0.02)
            if not data or self._state == "cut":
                writer.close()
                return
            if not writer.is_closing():
                writer.write(data)
                if record:
                    self.answers.append((time.time(), data))
