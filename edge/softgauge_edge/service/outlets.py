"""Where estimates go: the broker and the status page."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from softgauge_edge.config import Config
from softgauge_edge.mqtt.batch import Batch, Channel
from softgauge_edge.mqtt.publisher import Publisher
from softgauge_edge.mqtt.references import OnReference
from softgauge_edge.mqtt.settings import MqttSettings
from softgauge_edge.service.deployment import file_signature
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.server import StatusServer
from softgauge_edge.status.snapshot import PlantReport

log = logging.getLogger(__name__)


class Outlets:
    """Construction raises InputError for a bad secret or a port in use, and contacts nothing."""

    def __init__(self, config: Config, plant: Callable[[], PlantReport], on_reference: OnReference) -> None:
        self._on_reference = on_reference
        self.publisher = Publisher(config.mqtt, config.state_dir, on_reference)
        self._made_from = _ingredients(config.mqtt)
        self.overview = Overview(plant, lambda: self.publisher.report())
        self._server = StatusServer(config.status, self.overview)
        self._held: list[Batch] | None = None

    def publisher_for(self, config: Config) -> Publisher | None:
        """A new one, if the settings, the password or a certificate has changed."""
        if _ingredients(config.mqtt) == self._made_from:
            return None
        publisher = Publisher(config.mqtt, config.state_dir, self._on_reference)
        self._made_from = _ingredients(config.mqtt)
        return publisher

    def start(self, channels: Sequence[Channel]) -> None:
        self.overview.announce(channels)
        self.publisher.start(channels)
        self._server.start()
        if self._server.url:
            log.info("The status page is at %s", self._server.url)

    def announce(self, channels: Sequence[Channel]) -> None:
        self.overview.announce(channels)
        self.publisher.announce(channels)

    def publish(self, batch: Batch) -> None:
        self.overview.record(batch)
        if self._held is None:
            self.publisher.publish(batch)
        else:
            self._held.append(batch)

    async def replace_publisher(self, publisher: Publisher, channels: Sequence[Channel]) -> None:
        """Both use the one outbox, so estimates wait here while the old one closes."""
        held: list[Batch] = []
        self._held = held
        try:
            await asyncio.to_thread(self.publisher.close)
        finally:
            self.publisher, self._held = publisher, None
            publisher.start(channels)
            for batch in held:
                publisher.publish(batch)

    def close(self) -> None:
        self.publisher.close()
        self._server.close()


def _ingredients(settings: MqttSettings) -> object:
    files = (settings.ca_file, settings.certificate_file, settings.key_file)
    return settings, settings.read_password(), [file_signature(path) for path in files if path]
