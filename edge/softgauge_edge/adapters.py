"""Which adapter serves each table of the configuration.

The settings know no adapter, and the service knows only this. Each is imported when it is asked for, so
that a protocol which is not configured costs no memory.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softgauge_edge.config import OutputSettings
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.sinks.modbus.settings import ModbusSettings
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from softgauge_edge.sinks.opcua_server.settings import OpcuaServerSettings
from softgauge_edge.sinks.sink import Sink, SinkContext
from softgauge_edge.sources.opcua.settings import OpcuaSettings
from softgauge_edge.sources.source import TagSource
from softgauge_edge.terminal.findings import Finding


def open_source(settings: OpcuaSettings, name: str, state_dir: Path) -> TagSource:
    """Raises InputError for whatever can be refused. It contacts nothing yet: it may never start."""
    from softgauge_edge.sources.opcua.source import OpcuaSource

    return OpcuaSource(settings.servers(name), state_dir)


def open_sink(settings: OutputSettings, site: SinkContext) -> Sink:
    """Raises InputError for whatever can be refused. It holds and contacts nothing yet."""
    match settings:
        case MqttSettings():
            from softgauge_edge.sinks.mqtt.publisher import Publisher

            return Publisher(settings, site.state_dir, site.on_reference)
        case ModbusSettings():
            from softgauge_edge.sinks.modbus.server import ModbusServer

            return ModbusServer(settings, site)
        case OpcuaServerSettings():
            from softgauge_edge.sinks.opcua_server.server import OpcuaServer

            return OpcuaServer(settings, site)


def check_sink(settings: OutputSettings, state_dir: Path, channels: Sequence[Channel]) -> Iterator[Finding]:
    """Its lines in `softgauge-edge check`, which may run beside a gateway."""
    match settings:
        case MqttSettings():
            from softgauge_edge.sinks.mqtt import probe as mqtt

            return mqtt.findings(settings, state_dir, channels)
        case ModbusSettings():
            from softgauge_edge.sinks.modbus import probe as modbus

            return modbus.findings(settings, state_dir, channels)
        case OpcuaServerSettings():
            from softgauge_edge.sinks.opcua_server import probe as opcua_server

            return opcua_server.findings(settings, state_dir, channels)
