"""The OPC UA server as an output. It has a thread of its own, to which a tick only hands its batch."""

import asyncio
import logging
from collections.abc import Sequence

from softgauge_edge.scheduling.clock import pause, steady
from softgauge_edge.scheduling.serving import ServerThread
from softgauge_edge.settings.listening import bind, require_free
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.latest import Latest
from softgauge_edge.sinks.opcua_server import trust
from softgauge_edge.sinks.opcua_server.admission import AdmissionControl
from softgauge_edge.sinks.opcua_server.nodes import Nodes
from softgauge_edge.sinks.opcua_server.sessions import EmbeddedServer
from softgauge_edge.sinks.opcua_server.settings import NAMESPACE, TABLE, OpcuaServerSettings
from softgauge_edge.sinks.opcua_server.space import Space
from softgauge_edge.sinks.sink import SinkContext, SinkReport

log = logging.getLogger(__name__)

TITLE = "OPC UA server"
LOOK = 0.5
"""Seconds between looks for estimates that have expired."""
REVIEW = 2.0
"""Seconds between looks at the trusted clients."""


class OpcuaServer:
    def __init__(self, settings: OpcuaServerSettings, site: SinkContext) -> None:
        require_free(settings.listen, TABLE, getattr(site.replaces, "listen", None))
        self._settings, self._identity = settings, trust.server_identity(settings, site.state_dir)
        self._admission = AdmissionControl(site.state_dir, secure=settings.security != "none")
        self._thread = ServerThread(TITLE, self._serve)
        self._latest, self._news = Latest(), asyncio.Event()
        self._channels: Sequence[Channel] = ()

    def start(self, channels: Sequence[Channel]) -> None:
        self._channels = tuple(channels)
        self._thread.start()

    def announce(self, channels: Sequence[Channel]) -> None:
        self._channels = tuple(channels)
        self._thread.call(self._news.set)

    def publish(self, batch: Batch) -> None:
        self._latest.write(batch, steady())
        self._thread.call(self._news.set)

    def report(self) -> SinkReport:
        admission = self._admission
        warnings = trust.identity_warnings(self._settings, self._identity) if admission.secure else []
        if admission.turned_away:
            warnings.append("A client was turned away. If it is yours, run `softgauge-edge trust --clients`.")
        return SinkReport(
            title=TITLE,
            url=self._settings.url,
            format=f"security: {self._settings.security}",
            connected=not self._thread.problem,
            problem=self._thread.problem,
            warning=" ".join(warnings),
            clients=admission.clients,
            requests=admission.requests,
            refused=admission.refused,
        )

    def close(self) -> None:
        self._thread.close()

    async def _serve(self) -> None:
        settings, stack = self._settings, EmbeddedServer()
        with bind(settings.listen, TABLE) as socket:
            await stack.prepare(settings.url, settings.security, self._identity)
            nodes = Nodes(Space(stack.iserver, await stack.register_namespace(NAMESPACE)))
            # A client that came sooner would be told that its nodes do not exist, and might not ask again.
            await nodes.announce(announced := self._channels)
            loop = asyncio.get_running_loop()
            listener = await loop.create_server(lambda: self._admission.connection(stack), sock=socket)
            log.info("The OPC UA server listens on %s (security: %s).", settings.url, settings.security)
            self._thread.problem = ""
            try:
                await self._follow(nodes, announced)
            finally:
                listener.close()
                self._admission.close()
                stack.iserver.time_task.cancel()

    async def _follow(self, nodes: Nodes, announced: Sequence[Channel]) -> None:
        reviewed = steady()
        while True:
            self._news.clear()
            if self._channels is not announced:
                await nodes.announce(announced := self._channels)
            await nodes.show(self._latest.ticks)
            if steady() - reviewed > REVIEW:
                reviewed = steady()
                self._admission.review()
            await pause(self._news, LOOK)
