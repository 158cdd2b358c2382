"""Sharing Python's lock between a tick and slow work on other threads."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SHORT_TURN = 2e-5
"""Seconds. A tick gives up the lock for each sensor, and another thread would keep it for 5 ms each time."""

_USUAL, _counting, _users = sys.getswitchinterval(), threading.Lock(), 0


@contextmanager
def short_turns() -> Iterator[None]:
    _count(+1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _users
    with _counting:
        _users += change
        sys.setswitchinterval(SHORT_TURN if _users else _USUAL)
