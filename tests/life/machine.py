"""A simulated machine: its clocks, its event loop and its threads all run by one deterministic schedule."""

import asyncio
import errno
import os
import sqlite3
import time
from collections import deque
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace

from softgauge_edge.journal import journal, shelf
from softgauge_edge.journal.shelf import Shelf
from softgauge_edge.record import recorder
from softgauge_edge.scheduling import clock
from softgauge_edge.service import desk

START = 1_767_571_200
SECOND = 10**9


class Thread:
    """An executor whose jobs run when the machine gets round to them, and die with a kill."""

    def __init__(self, machine):
        self.machine, self.jobs = machine, deque()
        machine.threads.append(self)

    def submit(self, job, *arguments):
        self.jobs.append((future := Future(), job, arguments))
        if self.machine.loop:
            self.machine.loop.call_later(self.machine.lag, self.drain)
        return future

    def drain(self):
        while self.jobs:
            future, job, arguments = self.jobs.popleft()
            future.set_result(job(*arguments))

    def shutdown(self, cancel_futures=False):
        if cancel_futures:
            self.jobs.clear()
        self.drain()


class Loop(asyncio.SelectorEventLoop):
    """Time passes only while it waits."""

    def __init__(self, machine):
        super().__init__()
        self.machine, self._selector.select = machine, self.wait

    def time(self):
        return self.machine.steady()

    def wait(self, timeout):
        self.machine.seconds += timeout + 1e-6 if timeout else 0
        return []

    def run_in_executor(self, _, job, *arguments):
        """The job sees the state at its start, and what it returns may be stale."""
        done, name = self.create_future(), getattr(job.args[0], "__name__", "")
        try:
            finish = done.set_result, job(*arguments)
        except Exception as error:
            finish = done.set_exception, error
        self.call_later(self.machine.slow.pop(name, 0), lambda: done.cancelled() or finish[0](finish[1]))
        return done


class Machine:
    def __init__(self, monkeypatch, seconds, syncing):
        self.seconds, self.clock_error = seconds, 0
        """The true time, and how far the machine's clock is ahead of it."""
        self.loop, self.threads, self.lag = None, [], 0.01
        self.slow = {}
        """The seconds that the next job of each name will take on its thread."""
        self.disk_full, self._patch = False, monkeypatch
        simulated = SimpleNamespace(
            CLOCK_BOOTTIME=0,
            clock_gettime=lambda _: self.steady(),
            monotonic=self.steady,
            time_ns=lambda: round(self.steady() * 1e9) + (START - 10**5 + self.clock_error) * SECOND,
        )
        monkeypatch.setattr(clock, "time", simulated)
        monkeypatch.setattr(recorder, "time", SimpleNamespace(sleep=lambda _: None))
        for module in (journal, recorder, desk):
            monkeypatch.setattr(module, "ThreadPoolExecutor", lambda *_: Thread(self))
        monkeypatch.setattr(desk, "wait", lambda _: self.settle())
        if not syncing:
            monkeypatch.setattr(os, "fsync", lambda _: None)
            monkeypatch.setattr(
                shelf, "_SETUP", shelf._SETUP.replace("synchronous = FULL", "synchronous = OFF")
            )
        self._unless_full(os, "open", OSError(errno.ENOSPC, "No space left on device"), lambda a: a[1] & 3)
        self._unless_full(Shelf, "_insert", sqlite3.OperationalError("database or disk is full"), bool)

    def steady(self):
        return self.seconds - START + 10**5

    def boot(self):
        self.loop = Loop(self)

    def kill(self):
        """The threads, which do all the writing, take no further step. The tasks are only unwound."""
        for thread in self.threads:
            thread.jobs = deque(maxlen=0)
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.run(0)
        self.loop.close()
        self.loop, self.threads = None, []

    def run(self, seconds):
        self.loop.call_later(seconds, self.loop.stop)
        self.loop.run_forever()

    def settle(self):
        while busy := [thread for thread in self.threads if thread.jobs]:
            busy[0].drain()

    @contextmanager
    def full_disk(self):
        self.disk_full = True
        yield
        self.disk_full = False

    def waiting(self, turn):
        """In place of `time`, for a command that waits for the gateway."""
        return SimpleNamespace(**vars(time) | {"sleep": lambda _: turn()})

    def _unless_full(self, owner, name, error, writes):
        real = getattr(owner, name)

        def call(*arguments, **options):
            if self.disk_full and writes(arguments):
                raise error
            return real(*arguments, **options)

        self._patch.setattr(owner, name, call)
