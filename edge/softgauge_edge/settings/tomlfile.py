"""TOML files read into structs, with errors that name the key and suggest the right one."""

import re
import tomllib
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from softgauge_edge.errors import InputError, suggest
from softgauge_edge.settings.durations import parse_duration

Shape = TypeVar("Shape")
MOST_DEPTH = 20


class Duration(float):
    """Seconds, written `30s` in a file."""


class Moment(str):
    """A date, or a date and time, written with or without quotes."""


def read_toml(path: Path, shape: type[Shape]) -> Shape:
    """Fields may be `Duration`, `Moment` or `Path`; a relative path starts from the file's folder."""
    return convert_file(read_table(path), shape, path)


def read_table(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
        _check_depth(table, MOST_DEPTH)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} has lists or tables nested over {MOST_DEPTH} deep.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.{_syntax_hint(text, str(error))}") from error
    return table


def _check_depth(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if not depth:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, depth - 1)


def convert_file(table: dict[str, Any], shape: type[Shape], path: Path) -> Shape:
    try:
        return convert(table, shape, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def convert(table: dict[str, Any], shape: type[Shape], folder: Path) -> Shape:
    def decode(kind: type, value: object) -> object:
        if kind is Duration:
            try:
                return value if isinstance(value, Duration) else Duration(parse_duration(str(value)))
            except InputError as error:
                raise ValueError(str(error)) from error
        if kind is Moment:
            if not isinstance(value, str | date):
                raise TypeError(f'Expected a time such as "2026-01-15 08:00", got {value!r}')
            return Moment(value)
        if not isinstance(value, str | Path):
            raise TypeError(f"Expected a path in quotes, got {value!r}")
        return folder / value

    try:
        return msgspec.convert(table, shape, dec_hook=decode)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "'").partition(" - at '$.")
        hint = ""
        if unknown := re.fullmatch(r"Object contains unknown field '(.*)'", problem):
            problem = f"unknown key {unknown[1]!r}"
            hint = suggest(unknown[1], set(_keys(msgspec.inspect.type_info(shape))) - {unknown[1]})
        elif problem.startswith("Expected 'array'") and _lists_tables(shape, key := place[:-1]):
            hint = f" Write each as a table under a line [[{key}]]."
        problem = problem.replace("Object missing required field", "missing key").rstrip(".")
        problem += "" if problem.endswith("?") else "."
        raise InputError(f"{place[:-1] + ': ' if place else ''}{problem}{hint}") from error


def _lists_tables(shape: type, key: str) -> bool:
    fields = getattr(msgspec.inspect.type_info(shape), "fields", ())
    return any(field.encode_name == key and any(_keys(field.type)) for field in fields)


def _syntax_hint(text: str, error: str) -> str:
    """The causes that an editor does not show: characters pasted from a document, and Windows paths."""
    place = re.search(r"line (\d+), column (\d+)", error)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    if not (found := line[int(place[2]) - 1 :][:1]).isascii():
        return f" It has {found!r} there. Retype that in ASCII, or put the name in straight quotes."
    return " In a path, write / for each backslash." if "\\" in line else ""


def _keys(kind: msgspec.inspect.Type) -> Iterator[str]:
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from _keys(field.type)
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type")]
    for member in (*filter(None, inner), *getattr(kind, "types", ())):
        yield from _keys(member)
