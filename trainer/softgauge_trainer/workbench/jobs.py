"""Long work, done one job at a time in a process of its own. It outlasts the page that asked for it."""

import itertools
import multiprocessing
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from softgauge_edge.errors import InputError

KEPT = 500
"""Jobs that have ended."""
GRACE = 10
"""Seconds for a process to end in good order."""


class JobOutcome(NamedTuple):
    text: str
    """As the command would print it."""
    page: Path | None = None
    sensor: Path | None = None
    replaces: tuple[str, str] | None = None
    """The gateway, and the name there, of the sensor that it was trained to follow."""
    failed: bool = False
    """Its sensor failed its verdict."""


class _Cancelled(Exception):
    pass


@dataclass(eq=False)
class Job:
    number: int
    title: str
    topic: str
    """Of the pages that show it."""
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    step: str = "Starting"
    share: float = 0.0
    """Of that step."""
    started: float = 0.0
    outcome: JobOutcome = field(default=JobOutcome(""))
    cancelling: threading.Event = field(default_factory=threading.Event)

    @property
    def busy(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds(self) -> int:
        return round(time.monotonic() - self.started)

    def cancel(self) -> None:
        self.cancelling.set()
        if self.state == "waiting":
            self.state = "cancelled"

    def apart(self, task: Callable[..., JobOutcome], *arguments: Any) -> JobOutcome:
        """Calls `task(progress, *arguments)` in a new process, which can be ended, or crash, alone."""
        context = multiprocessing.get_context("spawn")
        hearing, telling = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(telling, task, arguments))
        process.start()
        telling.close()
        try:
            while not self.cancelling.is_set():
                if not hearing.poll(0.1):
                    continue
                message = hearing.recv()
                if isinstance(message, InputError):
                    raise message
                if isinstance(message, JobOutcome):
                    return message
                self.step, self.share = message
            raise _Cancelled
        except (EOFError, BrokenPipeError):
            raise InputError("Its process was ended, perhaps for want of memory.") from None
        finally:
            process.terminate()
            process.join(GRACE)
            process.kill()
            process.join()
            hearing.close()


class Jobs:
    def __init__(self) -> None:
        self._queue, self._numbers = ThreadPoolExecutor(1), itertools.count(1)
        self._jobs: list[Job] = []

    def start(self, title: str, topic: str, work: Callable[[Job], JobOutcome]) -> None:
        """It takes the place of an ended job of that title."""
        earlier = [job for job in self._jobs if (job.title, job.topic) == (title, topic)]
        if any(job.busy for job in earlier):
            raise InputError(f"{title} is already under way. Wait for it, or cancel it.")
        job = Job(next(self._numbers), title, topic)
        old = self._jobs[:-KEPT]
        self._jobs = [*(one for one in self._jobs if one.busy or one not in (*earlier, *old)), job]
        self._queue.submit(_run, job, work)

    def about(self, topic: str) -> list[Job]:
        return [job for job in self._jobs if job.topic == topic]

    def under_way(self) -> list[Job]:
        return [job for job in self._jobs if job.busy]

    def close(self) -> None:
        for job in self.under_way():
            job.cancel()
        self._queue.shutdown()


def _run(job: Job, work: Callable[[Job], JobOutcome]) -> None:
    if job.cancelling.is_set():
        return
    job.started, job.state = time.monotonic(), "running"
    try:
        job.outcome, job.state = work(job), "done"
    except _Cancelled:
        job.state = "cancelled"
    except Exception as error:
        job.outcome, job.state = JobOutcome(str(_explained(error))), "failed"


def _work(telling: Any, task: Callable[..., JobOutcome], arguments: tuple[Any, ...]) -> None:
    """If the workbench has gone, the next word of progress fails and so ends this too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Unwinding clears away a file that is half written.
    signal.signal(signal.SIGTERM, _unwind)
    ending: JobOutcome | InputError
    try:
        ending = task(lambda step, share: telling.send((step, share)), *arguments)
    except Exception as error:
        ending = _explained(error)
    # The process now ends by itself, and Python's own clearing up is not to be interrupted.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    telling.send(ending)


def _unwind(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(128 + number)


def _explained(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return InputError(str(error))
    traceback.print_exception(error)
    return InputError(f"{type(error).__name__}: {error}. The workbench's window has the details.")
