"""A form's fields, each of which stands for one key of a TOML table.

A key is written only if its field was changed, so whatever a field cannot express survives the form.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import parse_duration
from softgauge_trainer.workbench.documents import Table, assign


def number(text: str) -> float | int:
    """With a decimal point. A comma could as well part thousands."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number. Write it like 1250.5.")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def duration(text: str) -> str:
    parse_duration(text)
    return text


def several(read: Callable[[str], Any] = str) -> Callable[[str], list[Any]]:
    return lambda text: [read(part.strip()) for part in text.split(",") if part.strip()]


def one_or_several(text: str) -> str | list[str]:
    parts = several()(text)
    return parts[0] if len(parts) == 1 else parts


def pairs(read: Callable[[str], Any] = str) -> Callable[[str], dict[str, Any]]:
    def parse(text: str) -> dict[str, Any]:
        parts = [part.partition("=") for part in text.split(";") if part.strip()]
        if not all(name.strip() and sign for name, sign, _ in parts):
            raise InputError("Write it as name = value, with a semicolon before the next.")
        return {name.strip(): read(value.strip()) for name, _, value in parts}

    return parse


def truth(text: str) -> bool:
    return text == "true"


@dataclass(frozen=True)
class Field:
    name: str
    """Its key, after those of the tables that it lies in, with dots between."""
    label: str
    default: str = ""
    """What holds while it is empty."""
    hint: str = ""
    read: Callable[[str], Any] = str
    choices: Mapping[str, str] = field(default_factory=dict)
    implied: str = "false"
    """The choice that a file may spell out, though it is the default."""
    upload: Literal["", "password", "file"] = ""
    """What is typed or chosen goes into a file on the gateway, and the key names that file."""

    def shown(self, table: Mapping[str, Any]) -> str:
        value: Any = table
        for key in self.name.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return _text(value)

    def offered(self, shown: str) -> dict[str, str]:
        """Its choices after the default, with the present value whatever that is."""
        if shown == self.implied:
            return {shown: self.default, **self.choices}
        return {"": self.default, **({shown: shown} if shown else {}), **self.choices}

    def value(self, text: str) -> Any:
        try:
            return self.read(text) if text else None
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from error


def changes(fields: Iterable[Field], table: Mapping[str, Any], form: Mapping[str, str]) -> dict[str, Any]:
    """The new value of each field that was changed, by its name. None is for one that was emptied."""
    given = ((one, form[one.name].strip()) for one in fields if one.name in form)
    return {one.name: one.value(text) for one, text in given if text != one.shown(table)}


def apply(fields: Iterable[Field], table: Table, form: Mapping[str, str]) -> None:
    for name, value in changes(fields, table, form).items():
        assign(table, tuple(name.split(".")), value)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key} = {_text(inner)}" for key, inner in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
