"""Which server of a redundant pair to read, by the ServiceLevel that each reports (OPC 10000-4, 6.6.2).

The gateway keeps a session with both, and reads each one's level every second. As the standard requires, it
closes its session with a server in maintenance, and looks again at its EstimatedReturnTime, or else after
pauses that grow.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary

from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.connection import FAULTS, LinkError, connect
from softgauge_edge.sources.opcua.internals import send_encoded
from softgauge_edge.sources.opcua.notifications import decode_read
from softgauge_edge.sources.opcua.settings import Server

MAINTENANCE, NO_DATA = 0, 1
"""These levels say that the server's values are not to be used."""
HEALTHY = 200
MARGIN = 20
"""By which one degraded server must lead the other to take over, so that a wavering level does not flap."""

_READ = ua.ObjectIds.ReadRequest_Encoding_DefaultBinary
_STATE = ua.NodeId(ua.ObjectIds.Server_ServerStatus_State)
_LEVEL = ua.NodeId(ua.ObjectIds.Server_ServiceLevel)
_TIMES = [
    ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime),
    ua.NodeId(ua.ObjectIds.Server_EstimatedReturnTime),
]
_OUT_OF_SERVICE = (
    ua.ServerState.Failed,
    ua.ServerState.Suspended,
    ua.ServerState.Shutdown,
    ua.ServerState.CommunicationFault,
)


class Grade(IntEnum):
    UNUSABLE = 0
    FAILING = 1
    """It is slow to answer, or is in use and gives no values."""
    ON_PROBATION = 2
    """It answers, but lately could not keep up a subscription."""
    DEGRADED = 3
    HEALTHY = 4


class ServerRank(NamedTuple):
    grade: Grade
    level: int

    @classmethod
    def of(cls, level: int | None, at_best: Grade = Grade.HEALTHY) -> "ServerRank":
        """`level` is None for a server that is down."""
        if level is None or level <= NO_DATA:
            return cls(Grade.UNUSABLE, 0)
        return cls(min(at_best, Grade.HEALTHY if level >= HEALTHY else Grade.DEGRADED), level)

    def displaces(self, other: "ServerRank") -> bool:
        """A healthy server is never left, since each change costs a moment without values.

        >>> pairs = [(255, 200), (200, 199), (110, 100), (2, 1)]
        >>> [ServerRank.of(a).displaces(ServerRank.of(b)) for a, b in pairs]
        [False, True, False, True]
        """
        if self.grade == other.grade == Grade.DEGRADED:
            return self.level >= other.level + MARGIN
        return self.grade > other.grade


@cache
def _question(paired: bool) -> bytes:
    """The parameters of the Read."""
    # Many servers that are not redundant leave their level at 0.
    wanted = [
        ua.ReadValueId(node, ua.AttributeIds.Value) for node in ([_STATE, _LEVEL] if paired else [_STATE])
    ]
    return struct_to_binary(ua.ReadParameters(NodesToRead=wanted))


async def service_level(client: Client, server: Server) -> int:
    """A server that is out of service raises LinkError. One that has no twin, or no level, is healthy."""
    answers = decode_read(
        await send_encoded(client, _READ, _question(server.paired), server.settings.timeout)
    )
    state, level, *_ = (*(answer.Value and answer.Value.Value for answer in answers), None, None)
    if state in _OUT_OF_SERVICE:
        raise LinkError(f"{server.endpoint} reports its state as {ua.ServerState(state).name}.")
    return level if isinstance(level, int) else HEALTHY


async def seconds_until_return(client: Client) -> float:
    """From maintenance, by the server's own clock, and up to an hour. 0 if it names no time to come."""
    answers = await client.uaclient.read_attributes(_TIMES, ua.AttributeIds.Value)
    now, then = (answer.Value and answer.Value.Value for answer in answers)
    if not (isinstance(now, datetime) and isinstance(then, datetime)):
        return 0.0
    return min(max((then - now).total_seconds(), 0.0), 3600.0)


def describe_level(server: Server, level: int) -> str:
    meaning = {MAINTENANCE: "in maintenance", NO_DATA: "no data"}.get(
        level, "degraded" if level < HEALTHY else "healthy"
    )
    return f"{server.endpoint} reports ServiceLevel {level} ({meaning})."


@asynccontextmanager
async def connect_best(servers: Sequence[Server], state_dir: Path) -> AsyncIterator[Client]:
    """As `connect`, to the first server that is healthy, or else to the best of those that have data."""
    problems, levels = [], {}
    for server in servers:
        async with AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(connect(server, state_dir))
                level = await service_level(client, server) if server.paired else HEALTHY
            except (LinkError, *FAULTS) as error:
                problems.append(str(error) or f"{server.endpoint} does not answer.")
                continue
            if level >= HEALTHY:
                yield client
                return
        problems.append(describe_level(server, level))
        if level > NO_DATA:
            levels[server] = level
    if not levels:
        raise LinkError(" ".join(problems))
    async with connect(max(levels, key=levels.__getitem__), state_dir) as client:
        yield client
