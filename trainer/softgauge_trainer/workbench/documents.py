"""TOML that a page edits. Comments and order stay, and an edit made elsewhere meanwhile is never lost."""

import hashlib
import threading
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, InlineTable

from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError

Table = MutableMapping[str, Any]

_WRITING = threading.RLock()


def text_of(path: Path) -> str:
    """Empty if there is no such file yet."""
    try:
        return path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path.name} as UTF-8 text: {error}.") from error


def digest(text: str) -> str:
    """A form carries that of the text that it was filled from."""
    return hashlib.sha256(text.encode()).hexdigest()


def parse(text: str, name: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text.removeprefix("\ufeff"))
    except (TOMLKitError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}.") from error


def save(path: Path, text: str, was: str) -> None:
    """`was` is the digest of what it is to replace."""
    with _WRITING, replacing(path) as partial:
        partial.write_bytes(text.encode())
        if digest(text_of(path)) != was:
            raise InputError(
                f"{path.name} was changed elsewhere since this page was opened, so nothing is saved. "
                "Load the page again to see that change."
            )


@contextmanager
def editing(path: Path) -> Iterator[tomlkit.TOMLDocument]:
    """For a change that holds whatever else the file now says."""
    with _WRITING:
        text = text_of(path)
        document = parse(text, path.name)
        yield document
        if document.as_string() != text:
            save(path, document.as_string(), digest(text))


def assign(table: Table, keys: tuple[str, ...], value: Any) -> None:
    """Sets a key in nested tables. None takes it out, with any table that this leaves empty."""
    key, *inner = keys
    if inner:
        if key not in table and value is not None:
            table[key] = tomlkit.inline_table() if isinstance(table, InlineTable) else {}
        if table.get(key) is not None and (value is not None or inner[0] in table[key]):
            assign(table[key], tuple(inner), value)
            if not table[key]:
                del table[key]
    elif value is None:
        table.pop(key, None)
    elif table.get(key) != value:
        table[key] = _inline(value) if isinstance(value, dict) else value


def append(table: Table, key: str, entry: dict[str, Any]) -> Table:
    """To a list of tables, in the form that the list has. Returns the new table."""
    if not table.get(key):
        table.pop(key, None)
        table[key] = tomlkit.aot()
    entries: AoT | Array = table[key]
    added = tomlkit.inline_table() if isinstance(entries, Array) else tomlkit.table()
    for name, value in entry.items():
        assign(added, (name,), value)
    if isinstance(entries, AoT) and isinstance(table, tomlkit.TOMLDocument):
        added.trivia.indent = "" if table.as_string().endswith("\n\n") else "\n"
    entries.append(added)
    return added


def _inline(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def plain(struct: msgspec.Struct) -> dict[str, Any]:
    """The table that a struct of paths, times and plain values is read from."""
    return msgspec.json.decode(msgspec.json.encode(struct, enc_hook=str))
