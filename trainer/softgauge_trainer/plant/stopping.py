"""Long-running commands end cleanly on Ctrl-C and on SIGTERM, on Windows too."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress


def run_until_stopped(work: Coroutine[None, None, None]) -> None:
    # asyncio turns SIGINT into the cancellation of the main task, which lets its clean-up run.
    async def main() -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        await work

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(main())
