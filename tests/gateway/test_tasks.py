import asyncio
from contextlib import suppress

from softgauge_edge.scheduling.tasks import race


def test_a_cancellation_ends_a_retrying_loop_though_it_meets_a_fault_and_a_job_that_drops_one():
    async def scene():
        fault = asyncio.get_running_loop().create_future()

        async def failing():
            await fault

        async def deaf():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(60)
            await asyncio.sleep(60)

        async def retrying():
            with suppress(OSError):
                await race(failing(), deaf())
            return "went on"

        task = asyncio.create_task(retrying())
        await asyncio.sleep(0.01)
        fault.set_exception(ConnectionError())
        task.cancel()
        await asyncio.wait([task], timeout=30)
        return task.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(scene()) == (True, 1)
