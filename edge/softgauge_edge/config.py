"""The gateway's configuration file."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from softgauge_edge.errors import InputError, suggest
from softgauge_edge.record.settings import RecordSettings
from softgauge_edge.settings.listening import check_apart
from softgauge_edge.settings.tomlfile import Duration, read_toml
from softgauge_edge.sinks.batch import check_name
from softgauge_edge.sinks.modbus.settings import ModbusSettings, check_registers
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from softgauge_edge.sinks.opcua_server.settings import OpcuaServerSettings
from softgauge_edge.sources.opcua.settings import OpcuaSettings, parse_node
from softgauge_edge.sources.source import DEFAULT_SOURCE
from softgauge_edge.status.settings import StatusSettings

OutputSettings = MqttSettings | OpcuaServerSettings | ModbusSettings


class ConfigTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class TagMapping(ConfigTable, frozen=True, kw_only=True):
    """The tag, in the training data's unit, is `node's value × scale + offset`."""

    node: str
    scale: float = 1.0
    offset: float = 0.0
    source: str = DEFAULT_SOURCE

    def __post_init__(self) -> None:
        parse_node(self.node)
        if not (self.scale and math.isfinite(self.scale) and math.isfinite(self.offset)):
            raise ValueError("scale and offset must be finite, and scale not zero")


class ReferenceNodes(TagMapping, frozen=True, kw_only=True):
    """A lab result in `node`, and when its sample was taken in `time_node`."""

    time_node: str

    def __post_init__(self) -> None:
        TagMapping.__post_init__(self)
        parse_node(self.time_node)


class SensorSettings(ConfigTable, frozen=True, kw_only=True):
    name: str
    model: Path
    candidate: Path | None = None
    """Runs beside the model on the same references, is scored, and is not published."""
    tags: dict[str, str | TagMapping] = {}
    period: Duration | None = None
    """Only for a sensor trained on independent samples."""
    reference: ReferenceNodes | None = None
    register: Annotated[int, Meta(ge=0)] | None = None
    """Its first Modbus address."""

    def __post_init__(self) -> None:
        check_name(self.name)
        _check_nodes(self.tags)
        if self.period is not None and self.period < 0.01:
            raise ValueError("period must be at least 10ms")


class Config(ConfigTable, frozen=True, kw_only=True):
    state_dir: Path
    opcua: OpcuaSettings | None = None
    sources: dict[str, OpcuaSettings] = {}
    mqtt: MqttSettings | None = None
    opcua_server: OpcuaServerSettings | None = None
    modbus: ModbusSettings | None = None
    status: StatusSettings = field(default_factory=StatusSettings)
    record: RecordSettings = field(default_factory=RecordSettings)
    tags: dict[str, str | TagMapping] = {}
    sensors: Annotated[tuple[SensorSettings, ...], Meta(max_length=10_000)] = ()

    def __post_init__(self) -> None:
        _check_nodes(self.tags)
        for name, count in Counter(sensor.name for sensor in self.sensors).items():
            if count > 1:
                raise ValueError(f"{count} sensors are named {name!r}. Give each a name of its own")
        if self.modbus:
            check_registers({sensor.name: sensor.register for sensor in self.sensors})
        if not self.outputs:
            raise ValueError("estimates have nowhere to go. Add [mqtt], [opcua_server] or [modbus]")
        servers = {**self.outputs, **({"status": self.status} if self.status.enabled else {})}
        check_apart({name: table.listen for name, table in servers.items() if hasattr(table, "listen")})
        self._check_sources()
        for tag in self.record.tags:
            if tag not in self.tags and not any(tag in sensor.tags for sensor in self.sensors):
                raise ValueError(
                    f"[record] names {tag!r}, which has no node under [tags].{suggest(tag, self.tags)}"
                )

    @property
    def inputs(self) -> dict[str, OpcuaSettings]:
        """Every source, by its name."""
        return ({DEFAULT_SOURCE: self.opcua} if self.opcua else {}) | self.sources

    def chosen_inputs(self, name: str | None) -> dict[str, OpcuaSettings]:
        """The one that a command's `--source` names, or all."""
        if name is not None and name not in self.inputs:
            raise InputError(f"There is no source {name!r}, only {', '.join(map(repr, self.inputs))}.")
        return self.inputs if name is None else {name: self.inputs[name]}

    @property
    def outputs(self) -> dict[str, OutputSettings]:
        """Those that are configured, by the name of their table."""
        tables = {name: getattr(self, name) for name in self.__struct_fields__}
        return {name: table for name, table in tables.items() if isinstance(table, OutputSettings)}

    @property
    def takes_references(self) -> bool:
        """Whether references can come in through an output."""
        return self.mqtt is not None and self.mqtt.references

    def mapping(self, sensor: SensorSettings, tag: str) -> TagMapping | None:
        """Where the sensor reads the tag, if the file says."""
        entry = sensor.tags.get(tag, self.tags.get(tag))
        return TagMapping(node=entry) if isinstance(entry, str) else entry

    def _check_sources(self) -> None:
        if not (inputs := self.inputs):
            raise ValueError("values have nowhere to come from. Add [opcua] with an endpoint")
        for name in self.sources:
            if name == DEFAULT_SOURCE:
                raise ValueError(f"{name!r} is the name of [{name}]. Give [sources.{name}] another")
            if not re.fullmatch(r"[\w-]{1,64}", name):
                raise ValueError(f"a source's name is up to 64 letters, digits, - and _; got {name!r}")
        tables = [self.tags, *(sensor.tags for sensor in self.sensors)]
        entries = [(f"tag {tag!r}", entry) for table in tables for tag, entry in table.items()]
        entries += [(f"the reference of {s.name!r}", s.reference) for s in self.sensors if s.reference]
        for subject, entry in entries:
            source = DEFAULT_SOURCE if isinstance(entry, str) else entry.source
            if source == DEFAULT_SOURCE and source not in inputs:
                raise ValueError(f"{subject} names no source, and there is no [opcua]. Give it a `source`")
            if source not in inputs:
                raise ValueError(f"{subject}: there is no [sources.{source}].{suggest(source, inputs)}")


def load_config(path: Path) -> Config:
    """Read and check the file alone. Sensor files, secrets and certificates are not opened."""
    return read_toml(path, Config)


def _check_nodes(tags: dict[str, str | TagMapping]) -> None:
    for tag, entry in tags.items():
        if isinstance(entry, str):
            try:
                parse_node(entry)
            except ValueError as error:
                raise ValueError(f"tag {tag!r}: {error}") from None
