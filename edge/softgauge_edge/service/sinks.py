"""Where estimates go: each configured output, and the status page."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from softgauge_edge.adapters import open_sink
from softgauge_edge.config import Config
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.sink import OnReference, Sink, SinkContext, SinkReport, SinkSettings
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.past import Past
from softgauge_edge.status.server import StatusServer
from softgauge_edge.status.snapshot import PlantReport

log = logging.getLogger(__name__)


class _Output(NamedTuple):
    sink: Sink
    settings: SinkSettings
    fingerprint: object


Outputs = dict[str, _Output]
"""By the name of each one's table in the configuration."""


class Sinks:
    """Construction raises InputError for a bad secret or a port in use, and contacts nothing."""

    def __init__(
        self, config: Config, plant: Callable[[], PlantReport], past: Past, on_reference: OnReference
    ) -> None:
        self._on_reference = on_reference
        self._outputs: Outputs = {}
        self._outputs = self.prepare(config)
        self._takers: list[Callable[[Batch], None]] = [each.sink.publish for each in self._outputs.values()]
        self.overview = Overview(plant, self._reports, past)
        self._server = StatusServer(config.status, self.overview)

    def prepare(self, config: Config) -> Outputs:
        """The outputs after a reload, for `switch`. One whose settings and secrets are as before is kept."""
        outputs = {}
        for name, settings in config.outputs.items():
            running, fingerprint = self._outputs.get(name), settings.fingerprint()
            if running and running.fingerprint == fingerprint:
                outputs[name] = running
            else:
                site = SinkContext(
                    config.state_dir, self._on_reference, running.settings if running else None
                )
                outputs[name] = _Output(open_sink(settings, site), settings, fingerprint)
        return outputs

    def start(self, channels: Sequence[Channel]) -> None:
        self.overview.announce(channels)
        for output in self._outputs.values():
            output.sink.start(channels)
        self._server.start()
        if self._server.url:
            log.info("The status page is at %s", self._server.url)

    def announce(self, channels: Sequence[Channel]) -> None:
        self.overview.announce(channels)
        for output in self._outputs.values():
            output.sink.announce(channels)

    def publish(self, batch: Batch) -> None:
        for take in self._takers:
            take(batch)
        self.overview.record(batch)

    async def switch(self, outputs: Outputs, channels: Sequence[Channel]) -> None:
        """A new output may need the old one's port or outbox, so estimates wait here while that closes."""
        old = self._outputs
        leaving = [each.sink for name, each in old.items() if outputs.get(name) is not each]
        coming = [each.sink for name, each in outputs.items() if old.get(name) is not each]
        held: list[Batch] = []
        self._takers = [each.sink.publish for each in old.values() if each.sink not in leaving]
        self._takers.append(held.append)
        closing = asyncio.gather(*(asyncio.to_thread(sink.close) for sink in leaving))
        try:
            await asyncio.shield(closing)
        finally:
            await closing  # Even a stop waits, so that the estimates held here reach the new outbox.
            self._outputs, self._takers = outputs, [each.sink.publish for each in outputs.values()]
            for sink in coming:
                sink.start(channels)
                for batch in held:
                    sink.publish(batch)

    def close(self) -> None:
        for output in self._outputs.values():
            output.sink.close()
        self._server.close()

    def _reports(self) -> dict[str, SinkReport]:
        return {name: output.sink.report() for name, output in self._outputs.items()}
