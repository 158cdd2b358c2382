"""The mappings that a model had until they were changed for the sake of another, and that it is to get back.

A sensor's model and its candidate share one table of tags. So what a trial changes there is noted in a file
beside the copy of the model that was running.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec

from softgauge_edge.config import TagMapping
from softgauge_edge.errors import InputError
from softgauge_edge.sources.source import DEFAULT_SOURCE

Mappings = dict[str, TagMapping]


class Setup(NamedTuple):
    """A sensor, as one text of the configuration has it."""

    note: Path
    """That of its model."""
    candidate: Path | None
    tags: Mappings


def displaced(note: Path, tags: Mappings) -> Mappings:
    """What the note has otherwise than `tags`."""
    return {tag: own for tag, own in _read(note).items() if own != tags.get(tag)}


def notes_after(old: Setup, new: Setup) -> dict[Path, Mappings]:
    """What the notes hold once a sensor is edited. A tag that is changed alone is the plant's doing."""
    if old == new:
        return {}
    moved, noted = {tag: own for tag, own in old.tags.items() if own != new.tags.get(tag)}, _read(old.note)
    if new.note != old.note:
        return {old.note: moved | noted, new.note: {}}
    if new.candidate:
        return {old.note: moved | noted} if new.candidate != old.candidate else {}
    return {old.note: {tag: own for tag, own in noted.items() if tag not in moved}}


def differences(own: Mappings, tags: Mappings) -> list[str]:
    return [f"{tag} from {_told(one)} in place of {_told(tags.get(tag))}" for tag, one in own.items()]


def _told(mapping: TagMapping | None) -> str:
    if mapping is None:
        return "no node"
    scale = f" times {mapping.scale:.12g}" if mapping.scale != 1 else ""
    offset = f" plus {mapping.offset:.12g}" if mapping.offset else ""
    source = f" on {mapping.source}" if mapping.source != DEFAULT_SOURCE else ""
    return f"{mapping.node}{source}{scale}{offset}"


def _read(note: Path) -> Mappings:
    try:
        return msgspec.json.decode(note.read_bytes(), type=Mappings)
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"Cannot read {note}: {error}.") from error
