"""The files of formats 1 and 2, read."""

import hashlib
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from softgauge_edge.journal.entries import ACTIONS, Ordered, Reported, Role, Ruling, Run
from softgauge_edge.record.segments import frames, list_segments
from softgauge_edge.settings.durations import instant

log = logging.getLogger(__name__)

Event = Ordered | Reported | Ruling


class OldState(NamedTuple):
    stem: str
    """Stands for the sensor's lineage."""
    identity: str
    newest: int
    """The time of its latest estimate."""
    snapshot: dict[str, Any]


class _LastRun(Struct):
    name: str
    target: str
    unit: str
    model: str
    identity: str
    candidate: str = ""
    candidate_identity: str = ""
    changed: int = 0
    retired: bool = False


class _Result(Struct, kw_only=True):
    """An order is one too, with its action for a verdict."""

    lineage: str
    model: str
    candidate: bool = False
    sampled: int
    received: int
    value: float
    verdict: str
    offered: bool = True
    user: str = ""
    uncorrected: float | None = None
    corrected: float | None = None
    lower: float | None = None
    upper: float | None = None


class _Line(Struct):
    time: datetime
    sensor: str
    event: str
    sampled: datetime | None = None
    value: float | None = None
    model: float | None = None
    user: str = ""


def stem_of(lineage: str) -> str:
    readable = re.sub(r"[^\w-]", "_", lineage)[:40]
    return f"{readable}-{hashlib.sha256(lineage.encode()).hexdigest()[:8]}"


def read_states(state_dir: Path) -> Iterator[OldState]:
    for path in sorted(state_dir.glob("sensors/*.state")):
        try:
            identity, _, newest, _, snapshot = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()))
            stem = path.stem.removesuffix(f"-{identity}")
            yield OldState(
                stem, identity, newest or path.stat().st_mtime_ns, msgspec.msgpack.decode(snapshot)
            )
        except (OSError, ValueError, TypeError, zlib.error, msgspec.DecodeError) as error:
            log.warning("The state in %s cannot be used (%s).", path, error)


def read_lineages(state_dir: Path) -> dict[str, Role]:
    path, runs = state_dir / "lineages.json", {}
    try:
        runs = msgspec.json.decode(path.read_bytes(), type=dict[str, _LastRun])
    except FileNotFoundError:
        pass
    except (OSError, ValueError, msgspec.DecodeError) as error:
        log.warning("Cannot use %s (%s). Sensors are known by their names and models.", path, error)
    return {
        lineage: Role(
            name=run.name,
            target=run.target,
            unit=run.unit,
            model=Run(run.model, run.identity),
            candidate=Run(run.candidate, run.candidate_identity, since=run.changed)
            if run.candidate
            else None,
            retired=run.retired,
        )
        for lineage, run in runs.items()
    }


def read_recorded_events(state_dir: Path) -> Iterator[Event]:
    """The results and orders in a record of format 1."""
    for segment in list_segments(state_dir / "record", "references"):
        for frame in frames(segment.read()):
            yield from _events(msgspec.msgpack.decode(frame.body, type=_Result))


def read_logged_events(state_dir: Path) -> Iterator[Event]:
    """Those in `corrections.jsonl`, which is all that a gateway without a record kept. Lineages are names."""
    for name in ("corrections.old.jsonl", "corrections.jsonl"):
        with suppress(OSError):
            for text in (state_dir / name).read_bytes().splitlines():
                with suppress(msgspec.DecodeError, ValueError):
                    line = msgspec.json.decode(text, type=_Line)
                    time = instant(line.time)
                    yield from _events(
                        _Result(
                            lineage=line.sensor,
                            model="",
                            sampled=instant(line.sampled) if line.sampled else time,
                            received=time,
                            value=float("nan") if line.value is None else line.value,
                            verdict=line.event,
                            user=line.user,
                            uncorrected=line.model,
                        )
                    )


def _events(old: _Result) -> Iterator[Event]:
    lineage, time = old.lineage, old.received
    if old.verdict in ACTIONS:
        yield Ordered(lineage=lineage, time=time, action=ACTIONS[old.verdict], user=old.user, model=old.model)
        return
    if old.offered and not old.candidate:
        value = None if old.verdict == "withdrawn" else old.value
        yield Reported(lineage=lineage, time=time, sampled=old.sampled, value=value, user=old.user)
    if old.verdict != "waiting":
        published = None
        if old.corrected is not None and old.lower is not None and old.upper is not None:
            published = old.corrected, old.lower, old.upper
        yield Ruling(
            lineage=lineage,
            time=time,
            model=old.model,
            candidate=old.candidate,
            sampled=old.sampled,
            value=old.value,
            verdict=old.verdict,
            user=old.user if old.offered else None,
            estimate=old.uncorrected,
            published=published,
        )
