"""The read-only server. pymodbus decodes the requests and builds the answers.

The connections are asyncio's streams and not pymodbus's own server, which cannot turn a host away, buffers
without limit for a client that does not read, and lets dead connections use up its places.
"""

import asyncio
import logging
import socket
from collections.abc import Sequence
from contextlib import suppress

from pymodbus import ExcCodes, ModbusIOException, ModbusPdu
from pymodbus.framer.base import FramerSocket
from pymodbus.pdu import PDUexception

from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.serving import ServerThread
from softgauge_edge.settings.listening import bind, require_free
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.modbus.registers import Registers
from softgauge_edge.sinks.modbus.settings import ModbusSettings
from softgauge_edge.sinks.sink import SinkContext, SinkReport

log = logging.getLogger(__name__)

READS = (3, 4)
MOST_CLIENTS = 64
RATE, BURST = 250, 250
"""Requests of one client: in a second, and at once. Unchecked, one could slow the ticks."""
LONGEST_REQUEST = 254
"""Bytes after the six that end with the length."""


class ModbusServer:
    def __init__(self, settings: ModbusSettings, site: SinkContext) -> None:
        require_free(settings.listen, "modbus", getattr(site.replaces, "listen", None))
        self._settings = settings
        self._registers = Registers(settings.word_order == "high-first")
        self._framer = FramerSocket(True, None)
        self._thread = ServerThread("Modbus", self._serve)
        self._clients: dict[asyncio.StreamWriter, float] = {}
        """With when each was last heard."""
        self._requests = self._refused = 0

    def start(self, channels: Sequence[Channel]) -> None:
        self.announce(channels)
        self._thread.start()

    def announce(self, channels: Sequence[Channel]) -> None:
        self._registers.announce(channels)

    def publish(self, batch: Batch) -> None:
        self._registers.write(batch, steady())

    def report(self) -> SinkReport:
        return SinkReport(
            title="Modbus",
            url=self._settings.listen,
            format=self._settings.word_order,
            connected=not self._thread.problem,
            problem=self._thread.problem,
            clients=len(self._clients),
            requests=self._requests,
            refused=self._refused,
        )

    def close(self) -> None:
        self._thread.close()

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._attend, sock=bind(self._settings.listen, "modbus"))
        log.info("The Modbus server listens on %s.", self._settings.listen)
        self._thread.problem = ""
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                if (peer := writer.get_extra_info("peername")) and self._admits(peer[0], writer):
                    await self._converse(reader, writer, peer[0])
        finally:
            self._clients.pop(writer, None)
            writer.transport.abort()

    def _admits(self, host: str, writer: asyncio.StreamWriter) -> bool:
        if not self._settings.allows(host):
            self._refused += 1
            log.warning("Refused the Modbus client %s, which is not in modbus.allow.", host)
            return False
        if len(self._clients) >= MOST_CLIENTS:
            # A controller that loses power never closes its connection, so the longest silent makes room.
            silent = min(self._clients, key=self._clients.__getitem__)
            del self._clients[silent]
            silent.transport.abort()
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._clients[writer] = steady()
        return True

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str) -> None:
        due = 0.0
        while not writer.is_closing():
            header = await reader.readexactly(6)
            length = int.from_bytes(header[4:])
            if header[2:4] != b"\0\0" or not 2 <= length <= LONGEST_REQUEST:
                self._refused += 1
                log.warning("Dropped the client %s, which does not speak Modbus TCP.", host)
                return
            answer = await self._answer(header + await reader.readexactly(length))
            self._requests += 1
            if isinstance(answer, PDUexception):
                self._refused += 1
                cause = ExcCodes(answer.exception_code).name.lower().replace("_", " ")
                log.warning("Refused a Modbus request from %s: %s.", host, cause)
            if writer in self._clients:
                self._clients[writer] = steady()
            writer.write(self._framer.buildFrame(answer))
            await writer.drain()
            # Even a pause of nothing lets the other clients in.
            due = max(due, steady() - BURST / RATE) + 1 / RATE
            await asyncio.sleep(due - steady())

    async def _answer(self, frame: bytes) -> ModbusPdu:
        unit, function = frame[6:8]
        answer: ModbusPdu = PDUexception(unit, function, ExcCodes.ILLEGAL_FUNCTION)
        if function in READS:
            answer = PDUexception(unit, function, ExcCodes.ILLEGAL_VALUE)
            with suppress(ModbusIOException):
                request = self._framer.handleFrame(frame, 0, 0)[1]
                if request and not request.isError():
                    answer = await request.build_response(self._read, self._write)
        answer.dev_id, answer.transaction_id = unit, int.from_bytes(frame[:2])
        return answer

    async def _read(self, _unit: int, _function: int, address: int, count: int) -> list[int] | ExcCodes:
        return self._registers.read(address, count, steady()) or ExcCodes.ILLEGAL_ADDRESS

    async def _write(self, *_: object) -> ExcCodes:
        return ExcCodes.ILLEGAL_FUNCTION
