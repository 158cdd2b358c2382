"""Why a published estimate changed: from the journal, with the model that then ran."""

from softgauge_edge.engine.explanation import Explanation, Point, Seen, explain, seen_at
from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Change, Run
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.models import model_path
from softgauge_edge.journal.rebuild import Rebuild, Subject, find_origin
from softgauge_edge.record.published import Published, published_at
from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.service.deployment import at_period
from softgauge_edge.settings.durations import iso, to_ns


def explain_change(journal: Journal, lineage: str, at: int, since: int | None) -> Explanation:
    """Each time means the estimate that then stood."""
    after = estimate_at(journal, lineage, at)
    before = estimate_at(journal, lineage, after.time - 1 if since is None else since)
    subject = _subject(journal, lineage, after)
    earlier, later = (_point(estimate, after.period) for estimate in (before, after))
    # A tag may have been mapped otherwise at the earlier time.
    then = subject._replace(inputs={tag: before.tags.get(tag, now) for tag, now in subject.inputs.items()})
    subjects = {earlier.tick: then, later.tick: subject}
    return explain(subject.file, lambda tick: _inputs_at(journal, subjects[tick], tick), earlier, later)


def reference_at(journal: Journal, lineage: str, estimate: Published) -> tuple[int, float] | None:
    """The time and the value of the last reference that the estimate had learned from its tags."""
    try:
        subject = _subject(journal, lineage, estimate)
    except InputError:
        return None
    tags = (tag.name for tag in subject.file.spec.reference_tags)
    if not (references := {tag: estimate.tags[tag] for tag in tags if tag in estimate.tags}):
        return None
    tick = _point(estimate, estimate.period).tick
    rebuild = Rebuild(journal, [find_origin(journal, subject._replace(references=references), tick)])
    rebuild.run_to(tick)
    for block in rebuild.blocks(tick + 1):
        rebuild.engine.run(block)
    standing = rebuild.engine.correctors[lineage].standing()
    if standing.last_time is None or standing.last_value is None:
        return None
    return standing.last_time, standing.last_value


def estimate_at(journal: Journal, lineage: str, time: int) -> Published:
    if not (estimate := published_at(journal.record, lineage, time)):
        name = journal.roles[lineage].name if lineage in journal.roles else lineage
        raise InputError(
            f"The record has no estimate of {name!r} at {iso(time)}. {coverage(journal, lineage)}"
        )
    return estimate


def coverage(journal: Journal, lineage: str) -> str:
    if spans := journal.record.spans(lineage):
        return (
            f"It runs from {iso(min(first for first, _ in spans))} to {iso(max(last for _, last in spans))}."
        )
    folder = journal.record.folder
    return f"It has nothing of that sensor: see `size_mb` in [record], and that {folder} can be written."


def _subject(journal: Journal, lineage: str, estimate: Published) -> Subject:
    path = model_path(journal.folder, estimate.model)
    if not path.exists():
        raise InputError(
            f"At {iso(estimate.time)} the sensor ran model {estimate.model}, of which there is no copy. "
            f"Put that file at {path}."
        )
    file = at_period(load_sensor(path), estimate.period)
    runs = (
        change.role.model
        for change in journal.log.of(Change, lineage=lineage)
        if change.time <= estimate.time
    )
    run = [Run(estimate.model, ""), *(run for run in runs if run.model == estimate.model)][-1]
    tags = (tag.name for tag in (*file.spec.tags, *file.spec.witnesses))
    inputs = {tag: estimate.tags[tag] for tag in tags if tag in estimate.tags}
    return Subject(lineage, lineage, run, file, inputs, {}, recorded=True)


def _inputs_at(journal: Journal, subject: Subject, tick: int) -> Seen:
    rebuild = Rebuild(journal, [find_origin(journal, subject, tick)]).run_to(tick)
    return seen_at(tick, rebuild.engine, rebuild.blocks(tick + 1))


def _point(estimate: Published, period: float) -> Point:
    tick = (estimate.time + estimate.skew * to_ns(estimate.period)) // to_ns(period)
    reason = estimate.reason if estimate.quality else "skipped"
    return Point(
        tick,
        iso(estimate.time),
        estimate.value,
        estimate.uncorrected,
        estimate.quality,
        reason,
        estimate.model,
    )
