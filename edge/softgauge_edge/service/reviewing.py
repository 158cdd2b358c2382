"""The record as the status server asks for it. This runs on the server's threads, and only reads."""

import msgspec

from softgauge_edge.engine.explanation import Explanation
from softgauge_edge.engine.references import VERDICTS
from softgauge_edge.journal.entries import Ruling
from softgauge_edge.record.tallies import Tally
from softgauge_edge.sensor.signed_off import SPANS, figures_of
from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.service.lookback import Lookback
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.status.past import Review, TrendView
from softgauge_edge.status.retraining import advice, signed_off
from softgauge_edge.status.snapshot import Health, ReferenceReport
from softgauge_edge.status.trial import standing


class RecordedPast:
    def __init__(self, lookback: Lookback) -> None:
        self._lookback = lookback

    def review(self, name: str) -> Review:
        sensor, results = self._lookback.sensor(name), self._lookback.references(name)
        figures = figures_of(sensor.file.spec)
        health = {span: _health(self._lookback.tally(name, seconds)) for span, seconds in SPANS.items()}
        scored = list(map(_report, self._lookback.trials(sensor)))
        retrain = advice(figures, sensor.period, health, scored, self._lookback.now // 10**6)
        candidate = None
        if contest := self._lookback.contest(name):
            rival = self._lookback.sensor(name, candidate=True)
            rivals, now = (_health(contest.model), _health(contest.candidate)), self._lookback.latest(rival)
            candidate = standing(rival.name, rival.file, contest.since // 10**6, rivals, contest.errors, now)
        latest = max(results, key=lambda result: result.sampled, default=None)
        return Review(
            health | {"signed_off": signed_off(figures)},
            retrain,
            candidate,
            _report(latest) if latest else None,
            Verdict(sensor.file.spec.verdict.outcome, sensor.file.spec.verdict.headline),
        )

    def trend(self, name: str, seconds: float, points: int, until: int | None = None) -> TrendView:
        end = min(until or self._lookback.now, self._lookback.now)
        start = end - to_ns(seconds)
        references = list(map(_report, self._lookback.references(name, start)))
        trend = self._lookback.trend(name, start, end, points)
        # A record that fills little of the span is given in all the detail that the points allow.
        if trend.time and (first := (trend.time[0] - trend.step) * 10**6) > (start + end) // 2:
            start = first
            trend = self._lookback.trend(name, start, end, points)
        columns = {
            key: _rounded(key, own) for key, own in msgspec.structs.asdict(trend).items() if key != "step"
        }
        candidate = None
        if self._lookback.contest(name):
            rival = self._lookback.trend(name, start, end, points, candidate=True)
            candidate = {key: _rounded(key, getattr(rival, key)) for key in ("time", "value")}
        return TrendView(trend.step, columns, references, candidate)

    def explain(self, name: str, at: int, since: int | None) -> Explanation:
        return self._lookback.explain(name, at, since)


def _health(tally: Tally) -> Health:
    return msgspec.convert(tally, Health, from_attributes=True)


def _report(result: Ruling) -> ReferenceReport:
    return ReferenceReport(
        result.sampled // 10**6,
        result.value,
        result.verdict,
        VERDICTS.get(result.verdict, result.verdict),
        result.time // 10**6,
        result.estimate,
        result.published[0] if result.published else None,
    )


def _rounded(key: str, values: list[float]) -> list[float]:
    """Digits that no chart shows are most of what a slow link would carry."""
    return values if key == "time" else [float(f"{value:.6g}") for value in values]
