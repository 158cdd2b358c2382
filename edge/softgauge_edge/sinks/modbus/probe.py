"""What `softgauge-edge check` says of the Modbus server: its port, and the register map."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from softgauge_edge.settings.listening import check_port
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.sinks.modbus.settings import ModbusSettings
from softgauge_edge.terminal.findings import Finding, Level

_FIELDS = {
    "value": (0, 1),
    "lower": (2, 3),
    "upper": (4, 5),
    "quality": (6,),
    "reason": (7,),
    "beat": (8,),
    "age": (9,),
}


def findings(settings: ModbusSettings, state_dir: Path, channels: Sequence[Channel]) -> Iterator[Finding]:
    level, _, port = check_port(settings.listen, "modbus", state_dir)
    clients = ", ".join(settings.allow) or "this machine"
    terms = f"Functions 3 and 4, any unit, addresses from 0, float32 {settings.word_order}, for {clients}."
    yield Finding(level, "Modbus server", f"{port} {terms}" if level == Level.OK else port)
    for first, name, unit in sorted((c.register, c.name, c.unit) for c in channels if c.register is not None):
        fields = (
            f"{field} {'-'.join(str(first + at) for at in places)}" for field, places in _FIELDS.items()
        )
        yield Finding(Level.OK, f"Modbus {name}", f"{', '.join(fields)}.{f' In {unit}.' if unit else ''}")
    if absent := [channel.name for channel in channels if channel.register is None]:
        names = ", ".join(absent[:10]) + (f" and {len(absent) - 10} more" if absent[10:] else "")
        yield Finding(Level.WARN, "Modbus server", f"It does not serve {names}. Give each a `register`.")
