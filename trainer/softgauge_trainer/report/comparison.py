"""Sensors held against the same measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.batch_means import STRETCHES, ErrorSeries, lead, stretch_rmses
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.verdict import Outcome
from softgauge_edge.settings.durations import format_duration
from softgauge_trainer.history import History
from softgauge_trainer.history.names import fold, split_unit
from softgauge_trainer.numerics.figures import accuracy, rmse
from softgauge_trainer.preparation.new_data import misfits
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.recipe import sources_of
from softgauge_trainer.report.document import Page, Report
from softgauge_trainer.report.evaluation import evaluate
from softgauge_trainer.report.evidence import Evidence, dated
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.timeline import wall_clock
from softgauge_trainer.report.trend import packed_trend
from softgauge_trainer.report.words import amount, counted, listed, number, percent

MOST_SENSORS = 5
TREND_BYTES = 3_000_000
FEWER_ANSWERS = 0.02
LEAST_GOOD = 0.5
"""These are shares of the measurements."""


@dataclass(frozen=True)
class Entrant:
    name: str
    report: Report
    rows: Ints
    """Its measurements that all the sensors estimated."""
    tolerance: float | None
    """The tightest of all the sensors', so that their shares within it can be compared."""

    @property
    def evidence(self) -> Evidence:
        return self.report.evidence

    @property
    def errors(self) -> Floats:
        return self.evidence.errors[self.rows]

    def errors_on(self, rows: Bools) -> ErrorSeries:
        unaided = self.evidence.baselines.get("unaided") if self.evidence.reads_target else None
        before = self.errors if unaided is None else (unaided - self.evidence.trial.measured)[self.rows]
        return ErrorSeries(self.errors[rows], before[rows])

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Accuracy on the shared rows. Its shares of answers and qualities, on all its own."""
        trial, own, verdict = self.evidence.trial, self.evidence.figures, self.report.verdict
        shared = accuracy(trial.estimated[self.rows], trial.measured[self.rows], self.tolerance)
        judged = {"verdict": {"outcome": verdict.outcome, "headline": verdict.headline}}
        return shared | {key: own[key] for key in ("answered", "good", "inside")} | judged

    @cached_property
    def seen(self) -> Bools:
        return self.evidence.seen[self.rows]

    @property
    def objections(self) -> list[str]:
        """What speaks against it, however small its errors."""
        found, verdict, good = [], self.report.verdict, self.figures["good"]
        if verdict.failed:
            found.append(f"it fails its verdict: {verdict.headline.removeprefix('Fails: ').rstrip('.')}")
        if good < LEAST_GOOD:
            found.append(f"only {percent(good)} of its estimates were good")
        return found


class Win(NamedTuple):
    entrant: Entrant
    rows: Bools
    """Those of the shared rows that it had not seen."""
    by: str
    """The errors that decided, as `lead` names them."""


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
    # A sensor that was trained with a time zone reads the same stamps as other instants than one without.
    pairings = [[_answered(report.evidence, by_clock) for report in reports] for by_clock in (False, True)]
    answered = max(pairings, key=lambda pairing: _agreeing(reports, pairing))
    shared = reduce(np.intersect1d, (times for times, _ in answered))
    if not len(shared):
        counts = listed([f"{name} {len(times):,}" for name, (times, _) in zip(names, answered, strict=True)])
        raise InputError(
            f"No measurement has an estimate from every sensor ({counts}). `softgauge evaluate` says why."
        )
    rows = [own[times.searchsorted(shared)] for times, own in answered]
    tolerance = min(filter(None, (report.evidence.recipe.tolerance for report in reports)), default=None)
    return Comparison(list(map(Entrant, names, reports, rows, repeat(tolerance))), files)


def _answered(evidence: Evidence, by_clock: bool) -> tuple[Ints, Ints]:
    """The time of each estimated measurement, which is the same for any period and delay, and its row."""
    rows, history = np.flatnonzero(np.isfinite(evidence.errors)), evidence.history
    taken = history.samples(sources_of(evidence.recipe, evidence.spec.target)[0]).times
    instants = evidence.instants(evidence.ticks[rows] + evidence.trial.timing.lead)
    stamps = taken[np.maximum(taken.searchsorted(instants, "right") - 1, 0)]
    times, first = np.unique(wall_clock(history, stamps // 10**6) if by_clock else stamps, return_index=True)
    return times, rows[first]


def _agreeing(reports: Sequence[Report], pairing: Sequence[tuple[Ints, Ints]]) -> int:
    """How many of the rows that a pairing shares have the same measured value for every sensor."""
    shared = reduce(np.intersect1d, (times for times, _ in pairing))
    measured = [
        report.evidence.trial.measured[rows[times.searchsorted(shared)]]
        for report, (times, rows) in zip(reports, pairing, strict=True)
    ]
    return int((np.ptp(measured, axis=0) == 0).sum())


class Comparison(Page):
    """Printed, it is the outcome. A notebook shows the whole page."""

    def __init__(self, entrants: Sequence[Entrant], files: Sequence[Path]) -> None:
        self._entrants, self._files = entrants, files
        self._spec = entrants[0].evidence.spec
        self.rows = len(entrants[0].rows)
        self.rmse = {entrant.name: rmse(entrant.errors) for entrant in entrants}
        self._best = min(entrants, key=lambda entrant: self.rmse[entrant.name])
        self._win = next(filter(None, map(self._wins, entrants)), None)
        self.ahead = self._win.entrant.name if self._win else None
        """The sensor that beats each of the others by more than chance, on data that it has not seen."""
        self.better = self.ahead if self._win and self._fit_to_prefer(self._win.entrant) else None
        """The same, unless it fails its verdict or is seldom good where another is good more often."""
        self.warnings = list(dict.fromkeys([*self._seen(), *self._unequal()]))

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "rmse": self.rmse,
            "better": self.better,
            "ahead": self.ahead,
            "seen": {entrant.name: int(entrant.seen.sum()) for entrant in self._entrants},
            "sensors": {entrant.name: entrant.figures for entrant in self._entrants},
            "warnings": self.warnings,
        }

    @property
    def headline(self) -> str:
        if self._win:
            claim = "is better, by more than chance" if self.better else "has the smaller error"
            objections = ", and ".join(self._win.entrant.objections)
            return f"{self.ahead} {claim}, but {objections}." if objections else f"{self.ahead} {claim}."
        if self.rows < STRETCHES:
            return f"Undecided: it takes at least {STRETCHES} measurements to tell."
        if self._seen_by(self._best).any() and self._leads(self._best, np.ones(self.rows, bool)):
            return f"Undecided: {self._best.name} is ahead only with data that it was trained on."
        return "Undecided: the difference could be chance."

    @property
    def outcome(self) -> Outcome:
        if self._win and self._win.entrant.objections:
            return "fail" if self._win.entrant.report.verdict.failed else "caution"
        return "caution" if self.warnings else "pass" if self.better else "note"

    @property
    def reason(self) -> str:
        """The figures that decided."""
        best, rows, by = self._win or (self._best, np.ones(self.rows, bool), "after")
        errors = [(one, getattr(one.errors_on(rows), by)) for one in self._entrants]
        own = next(own for one, own in errors if one is best)
        second, other = min((pair for pair in errors if pair[0] is not best), key=lambda pair: rmse(pair[1]))
        ahead = stretch_rmses(own) < stretch_rmses(other)
        which = f"On the same {counted(len(own), 'measurement')}"
        which += "," if rows.all() else ", which it had not seen,"
        which += " they are level after correction. Before it," if by == "before" else ""
        return (
            f"{which} {best.name} has an RMSE of {amount(rmse(own), self._spec.unit)} against "
            f"{number(rmse(other))} for {second.name}. It is ahead in {ahead.sum()} of {len(ahead)} "
            "stretches of time."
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
                f"{percent(own['inside'])} inside its interval, {percent(own['good'])} good. "
                f"{entrant.report.verdict.headline}"
            )
        return "\n".join([*lines, *(f"Caution: {warning}" for warning in self.warnings)])

    def _fit_to_prefer(self, entrant: Entrant) -> bool:
        most = max(other.figures["good"] for other in self._entrants)
        often_good = entrant.figures["good"] >= min(LEAST_GOOD, most - FEWER_ANSWERS)
        return often_good and not entrant.report.verdict.failed

    def _wins(self, entrant: Entrant) -> Win | None:
        """On the rows that are new to all, or if those are too few, on those that are new to it."""
        unseen = ~np.any([self._seen_by(other) for other in self._entrants], axis=0)
        if unseen.sum() < STRETCHES:
            unseen = ~self._seen_by(entrant)
        return Win(entrant, unseen, by) if (by := self._leads(entrant, unseen)) else None

    def _leads(self, entrant: Entrant, rows: Bools) -> str:
        """By which errors it is ahead of every other sensor on these rows, if it is."""
        others = (other.errors_on(rows) for other in self._entrants if other is not entrant)
        leads = {lead(entrant.errors_on(rows), errors) for errors in others}
        return "" if "" in leads else "before" if "before" in leads else "after"

    def _seen_by(self, entrant: Entrant) -> Bools:
        """A file without landmarks may have seen all rows without dates, if it was trained on that name."""
        return entrant.seen | bool(self._same_file(entrant))

    def _same_file(self, entrant: Entrant) -> str:
        evidence = entrant.evidence
        known = {source.path.name for source in evidence.recipe.data} & {path.name for path in self._files}
        return "" if dated(evidence.history) or evidence.spec.landmarks else min(known, default="")

    def _seen(self) -> Iterator[str]:
        for entrant in self._entrants:
            if count := int(entrant.seen.sum()):
                yield (
                    f"{entrant.name} has seen {count:,} of these measurements "
                    f"({percent(count / self.rows)}): it was trained on them, which flatters it."
                )
            elif file := self._same_file(entrant):
                yield f"{entrant.name} was trained on a {file}, and may have seen these rows."
        new = ~np.any([entrant.seen for entrant in self._entrants], axis=0)
        if not new.any():
            yield "For a fair comparison, give data from after the last training."
        elif not new.all():
            scores = listed([f"{number(rmse(one.errors[new]))} for {one.name}" for one in self._entrants])
            yield f"On the {counted(int(new.sum()), 'measurement')} new to all, the RMSE is {scores}."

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
