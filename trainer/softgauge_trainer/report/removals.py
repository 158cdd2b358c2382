"""The measurements that were left out, so that an engineer can look each one up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import Samples
from softgauge_trainer.preparation.dataset import Labels
from softgauge_trainer.replaying.feed import tick_span
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import counted

FEW_READINGS, MOST_RESULTS, MOST_STRETCHES = 12, 2000, 12
SELDOM = 2 * 3600


@dataclass(frozen=True)
class Removal:
    cause: str
    scope: str
    count: int
    entries: list[tuple[str, str]]
    """A lab's results, each as its time and value. An analyser's longest stretches, and their sizes."""
    unlisted: int


def omissions(evidence: Evidence) -> Iterator[Removal]:
    """One for each `[[omit]]`, whose `cause` is its reason."""
    history, target = evidence.history, evidence.history.find(evidence.spec.target)
    for cut in history.cuts:
        times, values = history.removed(target, cut) if target else (np.empty(0, np.int64), np.empty(0))
        scope = (
            f"{history.clock(cut.start)} to {history.clock(cut.end)}, {', '.join(cut.tags) or 'every tag'}"
        )
        known = np.isfinite(values)
        yield _removal(evidence, cut.why or "no reason given", scope, Samples(times[known], values[known]))


def removals(evidence: Evidence) -> Iterator[Removal]:
    """One for each rule of cleaning that removed any."""
    learning = evidence.training.model.rows.removed if evidence.training else {}
    for scope, removed in (("all the data", evidence.removed), ("training only", learning)):
        for cause, labels in removed.items():
            if labels:
                yield _removal(evidence, cause, scope, _as_recorded(evidence, labels))


def removal(evidence: Evidence, cause: str) -> Removal:
    return _removal(evidence, cause, "all the data", _as_recorded(evidence, evidence.removed[cause]))


def _as_recorded(evidence: Evidence, labels: Labels) -> Samples:
    """At the times that the data gives, which lie up to a period before their ticks."""
    history, timing, target = evidence.history, evidence.trial.timing, evidence.spec.target
    instants = evidence.instants(tick_span(history, timing.period).start + labels.ticks + timing.lead)
    if history.find(target) and len(times := history.samples(target).times):
        own = times[times.searchsorted(instants, "right") - 1]
        instants = np.where((own <= instants) & (own > instants - to_ns(timing.period)), own, instants)
    return Samples(instants, labels.values)


def _removal(evidence: Evidence, cause: str, scope: str, samples: Samples) -> Removal:
    history, (times, values) = evidence.history, samples
    spacing = min(evidence.spacing, 10**6) * evidence.trial.timing.period

    def when(row: int) -> str:
        return history.clock(int(times[row])) if history.timed else f"row {times[row] // 10**9:,}"

    if len(times) <= FEW_READINGS or evidence.spacing > 2 or spacing >= SELDOM or not history.timed:
        entries = [(when(row), f"{value:.6g}") for row, value in enumerate(values[:MOST_RESULTS])]
        return Removal(cause, scope, len(times), entries, len(times) - len(entries))
    starts = np.r_[0, np.flatnonzero(np.diff(times) > 3 * to_ns(spacing)) + 1]
    sizes = np.diff(starts, append=len(times))
    longest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_STRETCHES])
    entries = [
        (f"from {when(start)}", counted(size, "reading"))
        for start, size in zip(starts[longest].tolist(), sizes[longest].tolist(), strict=True)
    ]
    return Removal(cause, scope, len(times), entries, int(len(times) - sizes[longest].sum()))
