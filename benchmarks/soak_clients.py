"""Clients that poll a gateway's servers throughout the soak, and note what they read."""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from asyncua import Client, ua
from pymodbus.client import AsyncModbusTcpClient

from benchmarks.soak_plant import SENSORS

POLL, PATIENCE = 0.4, 10


class Reading(NamedTuple):
    sensor: str
    value: float
    good: bool
    asked: float
    answered: float


class _Poller:
    """`connections` counts those on which something was read."""

    def __init__(self, port):
        self.port, self.readings, self.connections = port, [], 0
        self._done = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._keep_polling()), daemon=True)

    def __enter__(self):
        for library in ("asyncua", "pymodbus"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done = True
        self._thread.join(2 * PATIENCE)

    async def _keep_polling(self):
        while not self._done:
            with suppress(
                Exception
            ):  # The gateway is down or frozen, and each library has its own ways to say so.
                await self.visit()
            await asyncio.sleep(POLL)

    async def poll(self, read):
        """`read` gives each sensor's value, and whether it is good."""
        first = True
        while not self._done:
            asked, found = time.time(), await read()
            self.readings += [
                Reading(name, *each, asked, time.time()) for name, each in zip(SENSORS, found, strict=True)
            ]
            self.connections += first
            first = False
            await asyncio.sleep(POLL)


class OpcuaClient(_Poller):
    async def visit(self):
        async with Client(
            f"opc.tcp://127.0.0.1:{self.port}", PATIENCE, watchdog_intervall=PATIENCE
        ) as client:
            index = await client.get_namespace_index("urn:softgauge")
            nodes = [client.get_node(ua.NodeId(f"{name}.Value", index)) for name in SENSORS]

            async def read():
                return [
                    (each.Value.Value, not each.StatusCode.value)
                    for each in await client.read_attributes(nodes)
                ]

            await self.poll(read)


class ModbusClient(_Poller):
    async def visit(self):
        options = {"port": self.port, "timeout": PATIENCE, "retries": 0, "reconnect_delay": 0}
        async with AsyncModbusTcpClient("127.0.0.1", **options) as client:

            async def read():
                words = (await client.read_input_registers(0, count=10 * len(SENSORS))).registers
                return [
                    (
                        client.convert_from_registers(words[at : at + 2], client.DATATYPE.FLOAT32),
                        words[at + 6] == 2,
                    )
                    for at in range(0, len(words), 10)
                ]

            await self.poll(read)
