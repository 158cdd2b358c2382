"""All that an auditor asks about one estimate: what went out, from which model, and on what evidence."""

import math
from typing import NamedTuple

import msgspec
from msgspec import Struct

from softgauge_edge.engine.explanation import Explanation
from softgauge_edge.engine.references import HEEDED
from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Change, Ruling
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.results import standing
from softgauge_edge.record.published import Published
from softgauge_edge.service.explaining import estimate_at, explain_change, reference_at
from softgauge_edge.settings.durations import iso, to_ns
from softgauge_edge.terminal.printing import printable


class LastReference(Struct, frozen=True):
    value: float
    sampled: str
    received: str
    user: str = ""


class Statement(Struct, frozen=True, kw_only=True):
    """A number is NaN, and null in JSON, where there was none."""

    at: str
    value: float
    lower: float
    upper: float
    unit: str
    quality: str
    reason: str
    flags: list[str]
    uncorrected: float
    model: str
    inputs: dict[str, float]
    reference: LastReference | None
    """The latest that stood at that time."""


class Account(NamedTuple):
    statement: Statement
    change: Explanation | str
    """Or why there is none to explain."""

    def json(self) -> str:
        change: dict[str, object] = {"change": None, "parts": {}, "notes": [self.change]}
        if isinstance(self.change, Explanation):
            change = msgspec.structs.asdict(self.change)
        return msgspec.json.format(
            msgspec.json.encode(msgspec.structs.asdict(self.statement) | change)
        ).decode()

    def __str__(self) -> str:
        given = self.statement
        value = f"{given.value:.6g} {given.unit}".strip() + f" ({given.lower:.6g} to {given.upper:.6g})"
        quality = f"{given.quality}: {given.reason}" if given.reason else given.quality
        inputs = (
            f"{tag} {reading:.6g}".replace(" nan", " unavailable") for tag, reading in given.inputs.items()
        )
        reference = "none"
        if last := given.reference:
            by = f" by {last.user}" if last.user else ""
            reference = f"{last.value:.6g}, sampled at {last.sampled}, received at {last.received}{by}"
        lines = {
            "At": given.at,
            "Value": value if math.isfinite(given.value) else "none",
            "Quality": quality,
            "Flags": ", ".join(given.flags) or "none",
            "Model": given.model,
            "Inputs": ", ".join(inputs),
            "Last reference": reference,
        }
        return "\n".join(
            [*(printable(f"{name:15} {text}") for name, text in lines.items()), "", str(self.change)]
        )


def account_for(journal: Journal, lineage: str, at: int, since: int | None) -> Account:
    estimate = estimate_at(journal, lineage, at)
    roles = [change.role for change in journal.log.of(Change, lineage=lineage) if change.time <= at]
    role = roles[-1] if roles else journal.roles.get(lineage)
    [(_, table)] = journal.record.of_tags(
        estimate.tags, estimate.period, lineage, estimate.time, estimate.time
    )
    statement = Statement(
        at=iso(estimate.time),
        value=estimate.value,
        lower=estimate.lower,
        upper=estimate.upper,
        unit=role.unit if role else "",
        quality=estimate.quality or "skipped",
        reason=estimate.reason,
        flags=[flag for flag in estimate.flags.split(";") if flag],
        uncorrected=estimate.uncorrected,
        model=estimate.model,
        inputs=dict(zip(estimate.tags, table.values[:, 0].tolist(), strict=True)),
        reference=_last_reference(journal, lineage, estimate),
    )
    try:
        return Account(statement, explain_change(journal, lineage, at, since))
    except InputError as error:
        if since is not None:
            raise
        return Account(statement, f"No change can be explained. {error}")


def _last_reference(journal: Journal, lineage: str, estimate: Published) -> LastReference | None:
    """The later of the last result, and the last reading of a tag that the sensor had learned from."""
    known = [ruling for ruling in journal.log.of(Ruling, lineage=lineage) if ruling.time < estimate.time]
    results = [result for result in standing(known) if result.verdict in HEEDED]
    reading = reference_at(journal, lineage, estimate)
    if reading and not (results and results[-1].sampled > reading[0] - to_ns(estimate.period)):
        return LastReference(reading[1], iso(reading[0]), iso(reading[0]))
    if not results:
        return None
    last = results[-1]
    return LastReference(last.value, iso(last.sampled), iso(last.time), last.user or "")
