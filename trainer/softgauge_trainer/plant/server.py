"""An OPC UA server on loopback that plays rows in real time. Clients can only read."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime

from asyncua import Server, ua

from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.plant.playback import SAMPLE_TIME, Row, as_datetime

NAMESPACE = "urn:softgauge"


def node_of(tag: str) -> str:
    return f"nsu={NAMESPACE};s={tag}"


def next_slot(period: float) -> int:
    """The next instant midway between two ticks. A row written then is safely seen by the tick after it."""
    step = to_ns(period)
    return (time.time_ns() + step // 2) // step * step + step // 2


class Player:
    def __init__(self, server: Server, namespace: int) -> None:
        self._server, self._namespace = server, namespace
        self.endpoint = f"opc.tcp://127.0.0.1:{server.bserver.port}"

    async def wait_for_subscriber(self) -> None:
        subscriptions = self._server.iserver.subscription_service.subscriptions
        while not subscriptions:
            await asyncio.sleep(0.05)
        # The client creates its monitored items next.
        await asyncio.sleep(1)

    async def play(self, rows: Iterable[Row], period: float, served: Callable[[int, Row], None]) -> None:
        """`served` hears, once a period, what the next tick will see.

        A slot that a busy machine makes us miss keeps the row before it: no row is lost or written late.
        """
        step, slot = to_ns(period), next_slot(period)
        held: Row = {}
        for row in rows:
            while True:
                await asyncio.sleep((slot - time.time_ns()) / 1e9)
                if time.time_ns() - slot < max(step // 4, 20_000_000):
                    break
                if held:
                    served(slot, held)
                slot += step
            await self.write(row, as_datetime(slot))
            served(slot, row)
            held, slot = row, slot + step
        await asyncio.sleep(period)

    async def write(self, row: Row, moment: datetime) -> None:
        for tag, value in row.items():
            valid = isinstance(value, datetime) or math.isfinite(value)
            data = ua.DataValue(
                ua.Variant(value if valid else None),
                ua.StatusCode(ua.StatusCodes.Good if valid else ua.StatusCodes.BadSensorFailure),
                SourceTimestamp=moment,
                ServerTimestamp=moment,
            )
            await self._server.write_attribute_value(ua.NodeId(tag, self._namespace), data)


@asynccontextmanager
async def serve(units: Mapping[str, str], port: int) -> AsyncIterator[Player]:
    """One variable for each tag in `units`. Port 0 takes a free one."""
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_server_name("softgauge simulator")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    namespace = await server.register_namespace(NAMESPACE)
    folder = await server.nodes.objects.add_folder(namespace, "Plant")
    for tag, unit in units.items():
        kind = ua.VariantType.DateTime if tag == SAMPLE_TIME else ua.VariantType.Double
        node = await folder.add_variable(
            ua.NodeId(tag, namespace), ua.QualifiedName(tag, namespace), ua.get_default_value(kind), kind
        )
        waiting = ua.StatusCode(ua.StatusCodes.BadWaitingForInitialData)
        await server.write_attribute_value(node.nodeid, ua.DataValue(ua.Variant(), waiting))
        if unit:
            information = ua.EUInformation(UnitId=-1, DisplayName=ua.LocalizedText(unit))
            await node.add_property(
                ua.NodeId(0, namespace), ua.QualifiedName("EngineeringUnits"), information
            )
    try:
        await server.start()
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    try:
        yield Player(server, namespace)
    finally:
        await server.stop()
