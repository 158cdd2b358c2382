"""The pages' words for qualities, verdicts and times."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from softgauge_edge.engine.quality import meaning
from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.status.snapshot import SensorReport
from softgauge_trainer.history.zones import zone_named
from softgauge_trainer.report.words import counted, zone_name
from softgauge_trainer.workbench.survey import SurveyedSensor

_ADVICE = {"good": ("good", "Use"), "uncertain": ("uncertain", "Use with care")}
_WITHOUT_REASON = {"waiting": "It has made no estimate yet.", "stale": "Its latest estimate is overdue."}
_VERDICTS = {
    "pass": ("pass", "Passes"),
    "caution": ("caution", "Caution"),
    "fail": ("fail", "Fails"),
    "note": ("note", "No tolerance"),
    "unjudged": ("note", "Not judged"),
}


def advice(quality: str) -> tuple[str, str]:
    """A tone, and what an operator is to do with the value."""
    return _ADVICE.get(quality, ("bad", "Fall back"))


def tally(sensors: Sequence[SurveyedSensor]) -> str:
    """How many there are, and how many of them need a look."""
    reports = [sensor.live for sensor in sensors if sensor.live]
    tones = Counter(advice(report.quality)[0] for report in reports)
    counts = {
        "to use with care": tones["uncertain"],
        "to fall back from": tones["bad"],
        "aged": sum(bool(report.retrain) for report in reports),
    }
    return " · ".join([counted(len(sensors), "sensor"), *(f"{n} {what}" for what, n in counts.items() if n)])


def cause(sensor: SensorReport) -> str:
    return _WITHOUT_REASON.get(sensor.quality) or (meaning(sensor.reason) if sensor.reason else "")


def judged(verdict: Verdict) -> tuple[str, str]:
    return _VERDICTS[verdict.outcome]


def clock(seconds: float, zone: str | None, named: bool = True, exact: bool = False) -> str:
    """Of seconds since 1970."""
    zone = zone_named(zone or "UTC")
    pattern = "%Y-%m-%d %H:%M:%S" if exact else "%Y-%m-%d %H:%M"
    text = datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime(pattern)
    return f"{text} {zone_name(zone)}" if named else text


WORDS: dict[str, Callable[..., Any]] = {
    "advice": advice,
    "tally": tally,
    "cause": cause,
    "meaning": meaning,
    "judged": judged,
    "clock": clock,
}
