"""Tasks that end when they are told to.

One cancellation is not enough. `asyncio.TaskGroup` drops it if a member fails in the same turn, and
`asyncio.wait_for` does if its answer has just come, so a loop that retries after faults would run for ever.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

AGAIN = 0.1
"""Seconds between cancellations."""


async def end(tasks: Sequence[asyncio.Task[Any]]) -> None:
    """Cancel the tasks until they are done, and drop their errors. A cancellation of this waits too."""
    cancellation = None
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        try:
            await asyncio.wait(running, timeout=AGAIN)
        except asyncio.CancelledError as error:
            cancellation = error
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if cancellation:
        raise cancellation


async def race(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs until one returns or raises, then end the others. A cancellation outranks an error."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await end(tasks)
    for task in tasks:
        if task in done:
            task.result()
