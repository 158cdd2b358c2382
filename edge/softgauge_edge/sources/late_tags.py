"""Which of a source's tags are behind their devices, kept in the state folder: a restart is no cure."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.sources.clocks import DeviceClocks

LOOK, SPARING = 5.0, 60.0
"""Seconds between looks, and at least between writes."""


class LateTags:
    def __init__(self, path: Path, clocks: DeviceClocks) -> None:
        self._path, self._clocks = path, clocks
        self._saved: dict[str, float] = {}
        with suppress(OSError, ValueError):
            self._saved = msgspec.json.decode(path.read_bytes(), type=dict[str, float])
        clocks.resume(self._saved)

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(SPARING if await self.save() else LOOK)

    async def save(self) -> bool:
        """True if they had changed."""
        ages = self._clocks.best_ages()
        if ages.keys() == self._saved.keys():
            return False
        self._saved = ages
        with suppress(InputError, OSError):  # A full disk must not cost the link.
            await asyncio.to_thread(write_private, self._path, msgspec.json.encode(ages))
        return True
