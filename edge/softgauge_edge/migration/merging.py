"""The steps of a migration. It can be cut short, and run again."""

import logging
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from softgauge_edge.config import Config
from softgauge_edge.engine.core import State
from softgauge_edge.errors import InputError
from softgauge_edge.journal.checkpoints import Checkpoint
from softgauge_edge.journal.entries import Change, ClockSet, Note, Role, Run
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.models import keep_model
from softgauge_edge.journal.rebuild import Origin, Rebuild, warm_up_ticks
from softgauge_edge.migration import books, files
from softgauge_edge.migration.files import Event, OldState
from softgauge_edge.migration.snapshots import completed, convert
from softgauge_edge.sensor.file import MAX_BYTES, file_id
from softgauge_edge.service.deployment import Deployment, SensorFiles
from softgauge_edge.settings.durations import to_ns

log = logging.getLogger(__name__)


def migrate(journal: Journal, config: Config, done: Note) -> None:
    """`done` goes into the journal last."""
    folder = journal.folder
    deployments = {each.identity: each for each in SensorFiles().deploy(config, folder)}
    roles, states = files.read_lineages(folder), defaultdict(list)
    names = [*roles, *(sensor.name for sensor in config.sensors), *(r.name for r in journal.roles.values())]
    lineages = {files.stem_of(name): name for name in names}
    for state in files.read_states(folder):
        states[lineages.get(state.stem, state.stem[:-9])].append(state)
    for lineage in states.keys() - roles.keys():
        newest = max(states[lineage], key=lambda state: state.newest)
        roles[lineage] = Role(
            name=lineage, target="", unit="", model=Run(newest.snapshot["model"], newest.identity)
        )
    known = journal.log.last_id * 1000 - journal.timeline.skew
    events = _events(folder, roles)
    if journal.timeline.skew:  # Earlier releases number their ticks by the clock alone.
        journal.append(ClockSet(time=known, skew=0, left=known))
    ours = {role.name: lineage for lineage, role in journal.roles.items() if not role.retired}
    for lineage, role in roles.items():
        own = ours.get(role.name, lineage)
        for event in (event for event in events[lineage] if event.time > known):
            journal.log.append(replace(event, lineage=own))
        checkpoints = _checkpoints(journal, own, role, states[lineage], events[lineage], deployments)
        if checkpoints or own not in journal.roles:
            journal.append(Change(lineage=own, role=role), audited=False)
        for checkpoint in checkpoints:
            journal.checkpoints.add(checkpoint)
    journal.log.append(done)
    _keep_models(journal, config)
    journal.check()
    if journal.problems:
        raise InputError(f"The state of the earlier release cannot be taken over. {journal.problems[0]}")
    log.info("Took over the state of %d sensors from an earlier release.", len(roles))


def _events(folder: Path, roles: dict[str, Role]) -> dict[str, list[Event]]:
    """Each sensor's, oldest first."""
    events: dict[str, list[Event]] = defaultdict(list)
    recorded = list(files.read_recorded_events(folder))
    for event in recorded:
        events[event.lineage].append(event)
    spans = {lineage: range(own[0].time - 10**9, own[-1].time + 10**9) for lineage, own in events.items()}
    lineages = {role.name: lineage for lineage, role in roles.items() if not role.retired}
    for event in files.read_logged_events(folder):
        lineage = lineages.get(event.lineage, event.lineage)
        if event.time not in spans.get(lineage, ()):
            events[lineage].append(event)
    for own in events.values():
        own.sort(key=lambda event: event.time)
    return events


def _checkpoints(
    journal: Journal,
    lineage: str,
    role: Role,
    states: list[OldState],
    events: list[Event],
    deployments: dict[str, Deployment],
) -> list[Checkpoint]:
    """Oldest first. A state that is older than the journal's is stale. A newer one is from a rollback."""
    running = replace(role, retired=False)
    converted = [(old, _converted(old, deployments.get(old.identity))) for old in states]
    converted.sort(key=lambda pair: (pair[1].tick * pair[1].period, pair[0].snapshot["format"]))
    earlier, checkpoints = journal.checkpoints.latest(lineage, math.inf), []
    stale_before = earlier.position - earlier.skew if earlier else 0
    for old, state in converted:
        step, sensor = to_ns(state.period), deployments.get(old.identity)
        if state.tick * step < stale_before:
            continue
        books.add_events(state, [event for event in events if event.time < (state.tick + 1) * step])
        if earlier and old.identity in running.runs:
            since = [event for event in events if event.time > earlier.position - earlier.skew - step]
            books.add_earlier(state, earlier.state, earlier.identity == old.identity, since)
        if sensor:
            state = completed(state, sensor.file, _warmed(journal, sensor, state.tick))
        # A model that is no longer in use is kept as a candidate is, so that no other inherits from it.
        then = (
            running
            if old.identity in running.runs
            else replace(running, candidate=Run(state.model, old.identity))
        )
        checkpoint = Checkpoint(
            lineage=lineage, identity=old.identity, role=then, skew=0, entry=journal.log.last_id, state=state
        )
        checkpoints.append(checkpoint)
        if old.identity == role.model.identity and old.snapshot["format"] == 2:
            earlier = checkpoint
    return checkpoints


def _converted(old: OldState, sensor: Deployment | None) -> State:
    if not sensor:
        return convert(old.snapshot, round(old.newest / (old.snapshot["tick"] - 1) / 1e9, 3), None)
    return convert(
        old.snapshot, sensor.period, len(sensor.file.spec.features) if sensor.file.spec.library else 0
    )


def _warmed(journal: Journal, sensor: Deployment, tick: int) -> State | None:
    """What today's engine makes of the inputs before this tick, if the record has them."""
    subject = sensor.subject._replace(references={})
    origin = Origin(subject, tick - warm_up_ticks(subject), None)
    rebuild = Rebuild(journal, [origin], after=journal.log.last_id).run_to(tick)
    return rebuild.engine.snapshot(sensor.name) if rebuild.last and rebuild.engine.tick == tick else None


def _keep_models(journal: Journal, config: Config) -> None:
    """Earlier releases looked for them beside the present ones."""
    named = journal.record.models()
    folders = {path.parent for sensor in config.sensors for path in (sensor.model, sensor.candidate) if path}
    for path in (path for folder in folders for path in folder.glob("*.onnx*")):
        with suppress(OSError):
            if path.stat().st_size <= MAX_BYTES and (model := file_id(path.read_bytes())) in named:
                keep_model(journal.folder, model, path)
