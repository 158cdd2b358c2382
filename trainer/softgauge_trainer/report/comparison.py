"""Sensors held against the same measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.durations import format_duration
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile
from softgauge_trainer.history import History
from softgauge_trainer.history.names import fold, split_unit
from softgauge_trainer.new_data import misfits
from softgauge_trainer.numerics.figures import accuracy, rmse
from softgauge_trainer.numerics.rivalry import STRETCHES, beats, stretch_rmses
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.report.document import Page, Report
from softgauge_trainer.report.evaluation import evaluate, seen_before
from softgauge_trainer.report.evidence import Evidence, dated
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.trend import packed_trend
from softgauge_trainer.report.words import amount, counted, listed, number, percent
from softgauge_trainer.tailoring import sources_of

MOST_SENSORS = 5
TREND_BYTES = 3_000_000
FEWER_ANSWERS = 0.02
"""A share of the measurements."""


@dataclass(frozen=True)
class Entrant:
    name: str
    report: Report
    rows: Ints
    """Its measurements that all the sensors estimated."""

    @property
    def evidence(self) -> Evidence:
        return self.report.evidence

    @property
    def errors(self) -> Floats:
        return self.evidence.errors[self.rows]

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Accuracy on the shared rows. Its shares of answers and qualities, on all its own."""
        trial, own = self.evidence.trial, self.evidence.figures
        shared = accuracy(
            trial.estimated[self.rows], trial.measured[self.rows], self.evidence.recipe.tolerance
        )
        return shared | {key: own[key] for key in ("answered", "good", "inside")}

    @cached_property
    def seen(self) -> Bools:
        evidence = self.evidence
        return seen_before(evidence.spec, evidence.history, evidence.ticks[self.rows])


def compare(
    names: Sequence[str],
    sensors: Sequence[SensorFile],
    histories: Sequence[History],
    files: Sequence[Path] = (),
    progress: Progress = quiet,
) -> "Comparison":
    if not 2 <= len(sensors) <= MOST_SENSORS:
        raise InputError(f"Give from 2 to {MOST_SENSORS} sensors to compare.")
    targets = [(fold(split_unit(s.spec.target)[0]), fold(s.spec.unit)) for s in sensors]
    if len({target for target, _ in targets}) > 1 or len({unit for _, unit in targets if unit}) > 1:
        each = [
            f"{n} estimates {s.spec.target} {s.spec.unit}".strip()
            for n, s in zip(names, sensors, strict=True)
        ]
        raise InputError(f"{listed(each)}. Only sensors of one target, in one unit, can be compared.")
    reports = []
    for name, sensor, history in zip(names, sensors, histories, strict=True):
        try:
            reports.append(evaluate(sensor, history, progress=progress))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    answered = [_answered(report.evidence) for report in reports]
    shared = reduce(np.intersect1d, (times for times, _ in answered))
    if not len(shared):
        counts = listed([f"{name} {len(times):,}" for name, (times, _) in zip(names, answered, strict=True)])
        raise InputError(
            f"No measurement has an estimate from every sensor ({counts}). `softgauge evaluate` says why."
        )
    rows = [own[times.searchsorted(shared)] for times, own in answered]
    return Comparison(list(map(Entrant, names, reports, rows)), files)


def _answered(evidence: Evidence) -> tuple[Ints, Ints]:
    """The time of each estimated measurement, which is the same for any period and delay, and its row."""
    rows, history = np.flatnonzero(np.isfinite(evidence.errors)), evidence.history
    taken = history.samples(sources_of(evidence.recipe, evidence.spec.target)[0]).times
    instants = evidence.instants(evidence.ticks[rows] + evidence.trial.timing.lead)
    times, first = np.unique(
        taken[np.maximum(taken.searchsorted(instants, "right") - 1, 0)], return_index=True
    )
    return times, rows[first]


class Comparison(Page):
    """Printed, it is the outcome. A notebook shows the whole page."""

    def __init__(self, entrants: Sequence[Entrant], files: Sequence[Path]) -> None:
        self._entrants, self._files = entrants, files
        self._spec = entrants[0].evidence.spec
        self.rows = len(entrants[0].rows)
        self.rmse = {entrant.name: rmse(entrant.errors) for entrant in entrants}
        self._best, self._second, *_ = sorted(entrants, key=lambda entrant: self.rmse[entrant.name])
        self._new = ~np.any([entrant.seen for entrant in entrants], axis=0)
        winner = self._winner(np.ones(self.rows, bool))
        self._contradicted = bool(winner) and self._winner(self._new) not in (winner, None)
        self.better = None if self._contradicted else winner
        """The name of the sensor that beats each of the others by more than chance, or None."""
        self.warnings = list(dict.fromkeys([*self._seen(), *self._unequal()]))

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "rmse": self.rmse,
            "better": self.better,
            "seen": {entrant.name: int(entrant.seen.sum()) for entrant in self._entrants},
            "sensors": {entrant.name: entrant.figures for entrant in self._entrants},
            "warnings": self.warnings,
        }

    @property
    def headline(self) -> str:
        if self.better:
            return f"{self.better} is better, by more than chance."
        if self._contradicted:
            return "Undecided: the sensor that is ahead loses on the measurements that it has not seen."
        if self.rows < STRETCHES:
            return f"Undecided: it takes at least {STRETCHES} measurements to tell."
        return "Undecided: the difference could be chance."

    @property
    def reason(self) -> str:
        best, second = self._best, self._second
        ahead = stretch_rmses(best.errors) < stretch_rmses(second.errors)
        return (
            f"On the same {counted(self.rows, 'measurement')}, {best.name} has an RMSE of "
            f"{amount(self.rmse[best.name], self._spec.unit)} against {number(self.rmse[second.name])} for "
            f"{second.name}. It is ahead in {ahead.sum()} of {len(ahead)} stretches of time."
        )

    @cached_property
    def html(self) -> str:
        first = self._entrants[0].evidence
        ticks = first.ticks[self._entrants[0].rows]
        parts = np.array_split(ticks, min(STRETCHES, self.rows))
        scores = np.column_stack([stretch_rmses(entrant.errors) for entrant in self._entrants])
        return fill(
            "comparison.html",
            comparison=self,
            entrants=self._entrants,
            spec=self._spec,
            history=first.history,
            span=first.stretch(ticks),
            stretches=list(zip(map(first.stretch, parts), scores.tolist(), strict=True)),
            trend=self._trend(first, ticks),
        )

    def __repr__(self) -> str:
        lines = [f"{self._spec.target}. {self.headline}", self.reason]
        for entrant in self._entrants:
            own = entrant.figures
            lines.append(
                f"  {entrant.name}: RMSE {number(own['rmse'])}, largest error {number(own['largest'])}, "
                f"{percent(own['inside'])} inside its interval, {percent(own['good'])} good"
            )
        return "\n".join([*lines, *(f"Caution: {warning}" for warning in self.warnings)])

    def _winner(self, rows: Bools) -> str | None:
        for entrant in self._entrants:
            others = (other.errors[rows] for other in self._entrants if other is not entrant)
            if all(beats(entrant.errors[rows], errors) for errors in others):
                return entrant.name
        return None

    def _seen(self) -> Iterator[str]:
        for entrant in self._entrants:
            evidence = entrant.evidence
            known = {source.path.name for source in evidence.recipe.data} & {
                path.name for path in self._files
            }
            if count := int(entrant.seen.sum()):
                yield (
                    f"{entrant.name} has seen {count:,} of these measurements "
                    f"({percent(count / self.rows)}): it was trained on their time, which flatters it."
                )
            elif known and not dated(evidence.history):
                yield f"{entrant.name} was trained on a {min(known)}, and may have seen these rows."
        new = self._new
        if not new.any():
            yield "For a fair comparison, give data from after the last training."
        elif not new.all():
            scores = listed([f"{number(rmse(one.errors[new]))} for {one.name}" for one in self._entrants])
            outcome = f"{winner} is better" if (winner := self._winner(new)) else "that could be chance"
            fresh = counted(int(new.sum()), "measurement")
            yield f"On the {fresh} new to all, the RMSE is {scores}: {outcome}."

    def _unequal(self) -> Iterator[str]:
        """Ways in which the sensors are not doing the same job."""
        most = max(entrant.figures["answered"] for entrant in self._entrants)
        for entrant in self._entrants:
            yield from misfits(entrant.evidence.spec, entrant.evidence.history)
            if (answered := entrant.figures["answered"]) < most - FEWER_ANSWERS:
                yield (
                    f"{entrant.name} estimated only {percent(answered)} of the measurements, against "
                    f"{percent(most)}. The rest are left out for every sensor."
                )
        timings = [entrant.evidence.trial.timing for entrant in self._entrants]
        for what, ticks in {
            "estimate differently far ahead": [timing.horizon for timing in timings],
            "are corrected by references at different intervals": [timing.every or 0 for timing in timings],
            "take a measurement for the mean over different times": [
                t.window * (t.window > 1) for t in timings
            ],
        }.items():
            spans = [count * timing.period for count, timing in zip(ticks, timings, strict=True)]
            if len(set(spans)) > 1:
                yield f"They {what}: {listed([format_duration(span) if span else 'none' for span in spans])}."

    def _trend(self, first: Evidence, ticks: Ints) -> dict[str, Any]:
        steps = np.diff(ticks)
        gaps = np.flatnonzero(steps > 5 * np.median(steps)) + 1 if len(steps) else steps
        columns = {"measured": first.trial.measured[self._entrants[0].rows]}
        columns |= {f"error{place}": entrant.errors for place, entrant in enumerate(self._entrants)}
        columns = {name: np.insert(values, gaps, np.nan) for name, values in columns.items()}
        times = first.times(np.insert(ticks, gaps, (ticks[gaps - 1] + ticks[gaps]) // 2))
        trend = packed_trend(self._best.evidence, {"time": times, **columns}, [], TREND_BYTES, list(columns))
        return trend | {"names": [entrant.name for entrant in self._entrants]}
