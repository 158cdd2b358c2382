"""The `[modbus]` table of the gateway's configuration."""

import ipaddress
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from softgauge_edge.settings.listening import is_loopback, parse_listen

BLOCK = 10
"""Registers for each sensor."""
ADDRESSES = 1 << 16


class ModbusSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str
    allow: tuple[str, ...] = ()
    """The addresses or networks of the clients. Without any, those of this machine."""
    word_order: Literal["high-first", "low-first"] = "high-first"

    def __post_init__(self) -> None:
        if not is_loopback(parse_listen(self.listen)[0]) and not self.allow:
            raise ValueError('Modbus has no login, so name its clients, as in allow = ["10.0.0.9"]')
        for entry in self.allow:
            try:
                ipaddress.ip_network(entry)
            except ValueError:
                raise ValueError(
                    f'allow takes the likes of "10.0.0.9" and "10.0.0.0/28"; got {entry!r}'
                ) from None

    def allows(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        if not self.allow:
            return address.is_loopback
        return any(address in ipaddress.ip_network(entry) for entry in self.allow)

    def fingerprint(self) -> object:
        return self


def check_registers(registers: Mapping[str, int | None]) -> None:
    """Raise ValueError unless the blocks of these sensors lie apart."""
    blocks = sorted((first, name) for name, first in registers.items() if first is not None)
    if registers and not blocks:
        raise ValueError(
            "[modbus] would serve nothing. Give a sensor its first address, as in register = 100"
        )
    for (first, name), (following, other) in pairwise(blocks):
        if following < first + BLOCK:
            raise ValueError(
                f"the registers of {name!r} ({first} to {first + BLOCK - 1}) and {other!r} (from "
                f"{following}) overlap. Each sensor takes {BLOCK}"
            )
    if blocks and blocks[-1][0] > ADDRESSES - BLOCK:
        raise ValueError(f"the register of {blocks[-1][1]!r} must be at most {ADDRESSES - BLOCK}")
