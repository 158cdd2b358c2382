"""The sensors' nodes. A value is made when it is read, or when it changes while a client monitors it."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from asyncua import ua

from softgauge_edge.scheduling.clock import steady
from softgauge_edge.settings.durations import moment
from softgauge_edge.sinks.batch import GRACE, Channel
from softgauge_edge.sinks.latest import Tick
from softgauge_edge.sinks.opcua_server.space import Space

_DOUBLE, _TEXT = ua.VariantType.Double, ua.VariantType.String
FIELDS = {
    "Value": (_DOUBLE, "The estimate."),
    "Lower": (_DOUBLE, "The lower end of its 90 % interval."),
    "Upper": (_DOUBLE, "The upper end of its 90 % interval."),
    "Uncorrected": (_DOUBLE, "The model's value before references."),
    "Quality": (_TEXT, "good, uncertain or bad."),
    "Reason": (_TEXT, "Why it is not good."),
    "Flags": (_TEXT, "All that applies, whether it matters or not, joined by semicolons."),
    "Beat": (ua.VariantType.UInt32, "Changes with each estimate."),
}

_GOOD, _BAD = ua.StatusCode(), ua.StatusCode(ua.StatusCodes.Bad)
_STATUSES = {"good": _GOOD, "uncertain": ua.StatusCode(ua.StatusCodes.Uncertain), "bad": _BAD}
_ABSENCES = {
    "no_estimate": ua.StatusCode(ua.StatusCodes.BadWaitingForInitialData),
    "expired": ua.StatusCode(ua.StatusCodes.BadNoCommunication),
}
"""The reasons that are the server's own."""
_GONE = ua.StatusCode(ua.StatusCodes.BadNodeIdUnknown)
_UNITS = "http://www.opcfoundation.org/UA/units/un/cefact"


class _Sensor(NamedTuple):
    node: ua.NodeId
    variables: dict[str, Any]
    """The slot of each field's value."""
    units: list[Any]


class Nodes:
    """All of it runs in the server's loop, so a request finds one tick throughout."""

    def __init__(self, space: Space) -> None:
        self._space, self._folder = space, space.add_folder("Sensors/", "Sensors")
        self._sensors: dict[str, _Sensor] = {}
        """A sensor that a reload removed keeps its nodes, so that clients' items work again if it returns."""
        self._channels: dict[str, Channel] = {}
        self._ticks: Mapping[float, Tick] = {}
        self._times: dict[float, datetime] = {}
        self._expired: set[float] = set()
        self._announced = datetime.now(UTC)

    async def announce(self, channels: Sequence[Channel]) -> None:
        self._announced = datetime.now(UTC)
        old, self._channels = self._channels, {channel.name: channel for channel in channels}
        for channel in channels:
            if channel.name not in self._sensors:
                self._sensors[channel.name] = self._add(channel.name)
                await asyncio.sleep(0)
        for name in old | self._channels:
            if old.get(name) != self._channels.get(name):
                for slot in self._sensors[name].units:
                    await self._space.notify(slot)
                await self._notify([name])
        self._space.list_only(self._folder, [self._sensors[name].node for name in self._channels])

    async def show(self, ticks: Mapping[float, Tick]) -> None:
        """Tell monitoring clients of the ticks that are new, or have just expired."""
        old, was_expired, now = self._ticks, self._expired, steady()
        self._ticks, self._expired = ticks, {period for period, tick in ticks.items() if tick.expired(now)}
        for period, tick in ticks.items():
            if tick is not old.get(period) or period in self._expired - was_expired:
                self._times[period] = moment(tick.batch.time)
                await self._notify([name for name in tick.rows if name in self._sensors])

    async def _notify(self, names: Sequence[str]) -> None:
        for name in names:
            for slot in self._sensors[name].variables.values():
                if self._space.is_monitored(slot):
                    await self._space.notify(slot)

    def _add(self, name: str) -> _Sensor:
        # A sensor's name has no slash, so no object's id is a variable's.
        sensor = _Sensor(self._space.add_folder(f"Sensors/{name}", name, self._folder), {}, [])
        for field, (kind, description) in FIELDS.items():
            read: Callable[[], ua.DataValue] = partial(self._read, name, field)
            node, slot = self._space.add_variable(
                sensor.node, f"{name}.{field}", field, kind, description, read
            )
            sensor.variables[field] = slot
            if kind == _DOUBLE:
                sensor.units.append(self._space.add_unit(node, partial(self._read_unit, name)))
        return sensor

    def _read(self, name: str, field: str) -> ua.DataValue:
        if (channel := self._channels.get(name)) is None:
            return _stamped(ua.Variant(), _GONE, self._announced)
        tick, kind = self._ticks.get(channel.period), FIELDS[field][0]
        if tick is None or (row := tick.rows.get(name)) is None:
            return _absent(field, "no_estimate", 0, self._announced)
        batch, time = tick.batch, self._times[channel.period]
        if tick.expired(steady()):
            return _absent(field, "expired", tick.beat, time + timedelta(seconds=channel.period + GRACE))
        content: Any = tick.beat % 2**32 if field == "Beat" else getattr(batch, field.lower())[row]
        if kind != _DOUBLE:
            return _stamped(ua.Variant(";".join(content) if field == "Flags" else content, kind), _GOOD, time)
        if batch.quality[row] == "bad" or not math.isfinite(content):
            return _stamped(ua.Variant(), _BAD, time)
        return _stamped(ua.Variant(content, kind), _STATUSES[batch.quality[row]], time)

    def _read_unit(self, name: str) -> ua.DataValue:
        if (channel := self._channels.get(name)) is None:
            return _stamped(ua.Variant(), _GONE, self._announced)
        text = ua.LocalizedText(channel.unit)
        return _stamped(ua.Variant(ua.EUInformation(_UNITS, -1, text, text)), _GOOD, self._announced)


def _absent(field: str, reason: str, beat: int, since: datetime) -> ua.DataValue:
    if (kind := FIELDS[field][0]) == _DOUBLE:
        return _stamped(ua.Variant(), _ABSENCES[reason], since)
    content = {"Quality": "bad", "Reason": reason, "Flags": "", "Beat": beat % 2**32}[field]
    return _stamped(ua.Variant(content, kind), _GOOD, since)


def _stamped(content: ua.Variant, status: ua.StatusCode, since: datetime) -> ua.DataValue:
    """Some historians file a value by its source's time, and others by the server's."""
    return ua.DataValue(content, status, SourceTimestamp=since, ServerTimestamp=datetime.now(UTC))
