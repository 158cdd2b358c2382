"""Setting a sensor's `model` or `candidate` in the configuration's text, with every other character kept.

TOML has many ways to write one table. So each edit is a guess, which stands only if the text then parses to
what was wanted. That needs no TOML editor on the gateway.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from softgauge_edge.errors import InputError

Key = Literal["model", "candidate"]

_STRING = r"""(?:"{3}.*?"{3}|'{3}.*?'{3}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""


def quoted(text: str) -> str:
    """A TOML string that is safe to print."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in written)


def with_file(text: str, sensor: str, key: Key, file: str | None) -> str:
    """Without a `file`, the key is taken out.

    >>> with_file('sensors = [{ name = "a", model = "a.onnx" }]  # old', "a", "candidate", "b.onnx")
    'sensors = [{ name = "a", model = "a.onnx", candidate = "b.onnx" }]  # old'
    """
    wanted = _parsed(text)
    place = [table["name"] for table in wanted["sensors"]].index(sensor)
    present = wanted["sensors"][place].pop(key, None)
    if file == present:
        return text
    if file is not None:
        wanted["sensors"][place][key] = file
    with suppress(tomllib.TOMLDecodeError, LookupError):
        entry = _entry(text, place, "model" if present is None else key)
        if file is None:
            guesses = _without(text, entry)
        elif present is None:
            guesses = _after(text, entry, f"{key} = {quoted(file)}")
        else:
            guesses = iter([text[: entry.start("value")] + quoted(file) + text[entry.end() :]])
        for guess in guesses:
            with suppress(tomllib.TOMLDecodeError):
                if _parsed(guess) == wanted:
                    return guess
    raise InputError(f"Cannot find where the configuration sets the {key} of {sensor!r}. Edit it by hand.")


def written_file(text: str, sensor: str, key: Key) -> str:
    return next(table[key] for table in _parsed(text)["sensors"] if table["name"] == sensor)


def _parsed(text: str) -> dict[str, Any]:
    return tomllib.loads(text.removeprefix("\ufeff"))


def _entry(text: str, place: int, key: Key) -> re.Match[str]:
    """Every likely entry is given its number for a value, and the parser says which is the sensor's."""
    pattern = re.compile(rf"""(?<![\w-])(["']?){key}\1[ \t]*=[ \t]*(?P<value>{_STRING})""")
    entries = {entry.start(): entry for entry in pattern.finditer(text)}
    numbered = pattern.sub(lambda entry: f"{key} = {entry.start()}", text)
    return entries[_parsed(numbered)["sensors"][place][key]]


def _after(text: str, entry: re.Match[str], addition: str) -> Iterator[str]:
    """On a line of its own, or in an inline table."""
    line_start = text.rfind("\n", 0, entry.start()) + 1
    line_end = entry.end() + len(re.split("\r?\n", text[entry.end() :], maxsplit=1)[0])
    newline = "\r\n" if "\r\n" in text else "\n"
    yield text[:line_end] + newline + text[line_start : entry.start()] + addition + text[line_end:]
    yield f"{text[: entry.end()]}, {addition}{text[entry.end() :]}"


def _without(text: str, entry: re.Match[str]) -> Iterator[str]:
    """With its line if that holds nothing else, or with the comma before or after it."""
    before, after = text[: entry.start()], text[entry.end() :]
    if blank := re.match(r"[ \t]*\r?\n", after):
        yield before.rstrip(" \t") + after[blank.end() :]
    yield before + after.lstrip(" \t")
    yield before.rstrip(" \t").removesuffix(",") + after
    yield before + after.lstrip(" \t").removeprefix(",").lstrip(" \t")
