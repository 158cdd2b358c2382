"""The journal as lines of JSON for people: the audit log, which is never cut, and `corrections.jsonl`."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from softgauge_edge.disk.statedir import append_private, make_folder
from softgauge_edge.engine.references import EFFECTIVE
from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Change, Entry, Note, Ordered, Ruling
from softgauge_edge.settings.durations import iso

log = logging.getLogger(__name__)

MOST_WAITING = 100_000
RECENT_BYTES = 5 * 2**20
"""Beyond this `corrections.jsonl` starts anew, and one old file is kept."""

Line = dict[str, Any]


class Audit:
    """One thread adds, and one writes. Audit lines that a full disk refuses go with the next ones."""

    def __init__(self, state_dir: Path) -> None:
        self.problem = ""
        self._folder, self._recent = state_dir / "audit", state_dir / "corrections.jsonl"
        self._lines: list[Line] = []
        self._recent_lines: list[Line] = []
        self._torn = True

    @property
    def behind(self) -> bool:
        return bool(self._lines or self._recent_lines)

    def add(self, entry: Entry, audited: bool = True) -> None:
        time = {"time": iso(entry.time)}
        if audited and len(self._lines) < MOST_WAITING:
            for line in _audit_lines(entry):
                self._lines.append(time | {key: fact for key, fact in line.items() if fact is not None})
        if line := _recent_line(entry):
            self._recent_lines.append(time | line)

    def write(self) -> None:
        if recent := self._recent_lines[:]:
            del self._recent_lines[: len(recent)]
            with suppress(OSError, InputError):  # The journal reports a full disk.
                if append_private(self._recent, _encoded(recent)) > RECENT_BYTES:
                    self._recent.replace(self._recent.with_suffix(".old.jsonl"))
        if not (lines := self._lines[:]):
            return
        path = self._folder / f"{lines[-1]['time'][:4]}.jsonl"
        try:
            make_folder(self._folder)
            append_private(path, (_mending(path) if self._torn else b"") + _encoded(lines), sync=True)
        except (OSError, InputError) as error:
            problem = f"The audit log in {self._folder} is not being written ({error})."
            if not self.problem:
                log.warning("%s", problem)
            self.problem, self._torn = problem, True
        else:
            del self._lines[: len(lines)]
            self.problem, self._torn = "", False


def _audit_lines(entry: Entry) -> Iterator[Line]:
    if isinstance(entry, Note):
        yield {"event": entry.event, **entry.facts}
    elif isinstance(entry, Change):
        by = {"user": entry.user or None, "note": entry.note or None}
        yield from (
            {"event": event, "sensor": entry.role.name, **facts, **by} for event, facts in _changes(entry)
        )
    elif isinstance(entry, Ordered):
        by = {"user": entry.user, "note": entry.note or None}
        yield {
            "event": entry.action,
            **_sensor(entry),
            **by,
            "correction": entry.correction,
            "step": entry.step,
        }
    elif _is_news(entry) and isinstance(entry, Ruling) and entry.verdict in EFFECTIVE:
        result = {"sampled": iso(entry.sampled), "value": entry.value, "user": entry.user or None}
        yield {
            "event": entry.verdict,
            **_sensor(entry),
            **result,
            "correction": entry.correction,
            "step": entry.step,
        }


def _changes(change: Change) -> Iterator[tuple[str, Line]]:
    new, old = change.role, change.before
    model = new.model.model
    if new.retired:
        yield "removed", {"model": model}
        return
    if old is None or old.retired:
        yield "added", {"model": model, "target": new.target, "unit": new.unit}
        old = msgspec.structs.replace(new, candidate=None)
    if new.name != old.name:
        yield "renamed", {"previous": old.name, "model": model}
    if model != old.model.model:
        yield "model", {"model": model, "previous": old.model.model, "step": change.step}
    elif new.model.identity != old.model.identity:
        yield "tags", {"model": model, "step": change.step}
    candidate, previous = (role.candidate.model if role.candidate else "" for role in (new, old))
    if candidate != previous:
        yield "candidate", {"model": candidate, "previous": previous}


def _recent_line(entry: Entry) -> Line:
    if isinstance(entry, Ordered):
        before = entry.correction - entry.step
        return {"sensor": entry.name, "event": entry.action, "user": entry.user, "correction": before}
    if _is_news(entry) and isinstance(entry, Ruling):
        result = {"sampled": iso(entry.sampled), "value": entry.value, "model": entry.estimate}
        return {"sensor": entry.name, "event": entry.verdict, **result, "correction": entry.correction}
    return {}


def _is_news(entry: Entry) -> bool:
    return isinstance(entry, Ruling) and not (entry.candidate or entry.inherited)


def _sensor(entry: Ordered | Ruling) -> Line:
    return {"sensor": entry.name, "model": entry.model}


def _encoded(lines: list[Line]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def _mending(path: Path) -> bytes:
    """A line that a power cut or a full disk has cut short must not spoil the next."""
    if not path.is_file() or not (size := path.stat().st_size):
        return b""
    with path.open("rb") as file:
        file.seek(size - 1)
        return b"" if file.read(1) == b"\n" else b"\n"
