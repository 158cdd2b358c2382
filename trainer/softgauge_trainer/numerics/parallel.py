"""Independent fits on several cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`. Each item is one thread's from start to end, so no result depends on the number of cores."""
    if current_thread().name.startswith(__name__):  # The other cores have work already.
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(min(cpu_count(), MOST_THREADS), __name__)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
