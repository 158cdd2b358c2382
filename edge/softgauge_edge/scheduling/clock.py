"""The steady clock, which no one sets. Samples arrive by it, and are put on UTC only at a tick."""

import asyncio
import sys
import time


def steady() -> float:
    """Seconds. On Linux it counts through a suspend, which is a real gap and not a step of the clock."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def utc_offset() -> int:
    """UTC minus the steady clock, in nanoseconds. It jumps when the clock is set."""
    while True:
        before, now, after = steady(), time.time_ns(), steady()
        if after - before < 0.001:
            return now - round(after * 1e9)


async def pause(wake: asyncio.Event, seconds: float) -> None:
    """Sleep until the time is up or the event is set."""
    timer = asyncio.get_running_loop().call_later(seconds, wake.set)
    try:
        await wake.wait()
    finally:
        timer.cancel()
