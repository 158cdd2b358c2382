"""The audit log: a line of JSON for each change of configuration, model or correction. It is never cut."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from softgauge_edge.durations import iso
from softgauge_edge.errors import InputError
from softgauge_edge.service.lineage import LastRun
from softgauge_edge.statedir import append_private, make_folder

log = logging.getLogger(__name__)

MOST_WAITING = 100_000


def file_hash(path: Path) -> str:
    """As `sha256sum` gives it."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return ""


class Audit:
    """`later` runs a call on the thread that writes. Lines that a full disk refuses go with the next ones."""

    def __init__(self, state_dir: Path, now: Callable[[], int], later: Callable[..., None]) -> None:
        self.problem = ""
        self._folder, self._now, self._later = state_dir / "audit", now, later
        self._lines: list[bytes] = []
        self._year, self._due, self._torn = "", False, True

    def add(self, event: str, **facts: object) -> None:
        """Facts that are None are left out."""
        time, known = iso(self._now()), {name: fact for name, fact in facts.items() if fact is not None}
        if len(self._lines) < MOST_WAITING:
            self._lines.append(msgspec.json.encode({"time": time, "event": event, **known}) + b"\n")
        self._year = time[:4]
        self.write()

    def add_changes(
        self, before: Mapping[str, LastRun], after: Mapping[str, LastRun], steps: Mapping[str, float]
    ) -> None:
        """What a new configuration has done to the sensors, which are given by lineage."""
        for lineage, new in after.items():
            old = before.get(lineage)
            if old is None or old.retired:
                if not new.retired:
                    self.add("added", sensor=new.name, model=new.model, target=new.target, unit=new.unit)
                old = msgspec.structs.replace(new, candidate=new.candidate if new.retired else "")
            elif new.retired:
                self.add("removed", sensor=new.name, model=new.model)
            if new.name != old.name:
                self.add("renamed", sensor=new.name, previous=old.name, model=new.model)
            if new.model != old.model:
                self.add(
                    "model", sensor=new.name, model=new.model, previous=old.model, step=steps.get(new.name)
                )
            elif new.identity != old.identity:
                self.add("tags", sensor=new.name, model=new.model, step=steps.get(new.name))
            if new.candidate != old.candidate:
                self.add("candidate", sensor=new.name, model=new.candidate, previous=old.candidate)

    def write(self) -> None:
        if self._lines and not self._due:
            self._due = True
            self._later(self._write)

    def _write(self) -> None:
        self._due = False
        lines, path = self._lines[:], self._folder / f"{self._year}.jsonl"
        if not lines:
            return
        try:
            make_folder(self._folder)
            append_private(path, (self._mending(path) if self._torn else b"") + b"".join(lines), sync=True)
        except (OSError, InputError) as error:
            problem = f"The audit log in {self._folder} is not being written ({error})."
            if not self.problem:
                log.warning("%s", problem)
            self.problem, self._torn = problem, True
        else:
            del self._lines[: len(lines)]
            self.problem, self._torn = "", False

    @staticmethod
    def _mending(path: Path) -> bytes:
        """A line that a power cut or a full disk has cut short must not spoil the next."""
        if not path.is_file() or not (size := path.stat().st_size):
            return b""
        with path.open("rb") as file:
            file.seek(size - 1)
            return b"" if file.read(1) == b"\n" else b"\n"
