"""The pages' words for qualities, verdicts and times."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from flask import request

from softgauge_edge.engine.quality import REASONS
from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.status.snapshot import SensorReport
from softgauge_trainer.history.zones import zone_named
from softgauge_trainer.report.words import zone_name
from softgauge_trainer.workbench.fields import Field
from softgauge_trainer.workbench.loop_form import LOOP
from softgauge_trainer.workbench.reading_form import LAYOUT, READING

_ADVICE = {"good": ("good", "Use"), "uncertain": ("uncertain", "Use with care")}
_WITHOUT_REASON = {"waiting": "It has made no estimate yet.", "stale": "Its latest estimate is overdue."}
_VERDICTS = {
    "pass": ("pass", "Passes"),
    "caution": ("caution", "Caution"),
    "fail": ("fail", "Fails"),
    "note": ("note", "No tolerance"),
    "unjudged": ("note", "Not judged"),
}


def _labels(fields: list[Field]) -> dict[str, str]:
    return {rf"--{one.name.replace('_', '-')}\b|`{one.name}`": f"“{one.label}”" for one in fields}


_READING = {
    r"--date-order \w+ or --date-order \w+": "“Order of dates”",
    r"--missing": "“Stands for no value” as",
    r"--shift\b": "“Hours of shifts”",
    r"--change-only|--sampled": "“An empty cell is”",
    **_labels([*READING, *LAYOUT]),
    r" (?:in|under) (?:the recipe's )?`?\[\[data\]\]`?": "",
}
_STUDIES = _READING | _labels(LOOP) | {r"--at\b": "“At”"}
_OPTIONS = {
    "data": _READING,
    "sensors": _READING,
    "studies": _STUDIES,
    "jobs": _STUDIES,
    "placed.now": {r"`softgauge-edge reference`": "the form below"},
    "placed.explain": {r"--since": "“Compared with”", r"--at\b": "“At”"},
    "placed.promote": {r'--despite(?: "why")?': "a reason under “Overrule a refusal”"},
    "placed.enter_result": {
        r"--sampled": "“Sampled at”",
        r"--withdraw it": "use “Withdraw the result of that time”",
    },
}
"""By page, or by group of pages. Two commands can mean different things by one option's name."""
_COMMANDS = {
    r"`softgauge-edge reference`": "the form on the sensor's page",
    r"`?softgauge-edge trust[^`.]*`?": "the Certificates page",
    r"`?softgauge-edge browse[^`.]*`?": "the page of the sensor's tags",
    r"`?softgauge-edge check[^`.]*`?": "the Check page",
    r"Remove `security` from \[\w+\]": "Switch its security on",
    r"Start it with: .*": "Its service is stopped, or waits for a configuration that can run.",
}


def in_form_words(message: str) -> str:
    """A command's message names options and other commands, for which the workbench has fields and pages."""
    options = _OPTIONS.get(request.endpoint or "") or _OPTIONS.get(request.blueprint or "", {})
    for pattern, words in [*options.items(), *_COMMANDS.items()]:
        message = re.sub(pattern, words, message)
    return re.sub(r"\brun the (?=\w+ page|page)", "open the ", message.replace("Run the ", "Open the "))


def advice(quality: str) -> tuple[str, str]:
    """A tone, and what an operator is to do with the value."""
    return _ADVICE.get(quality, ("bad", "Fall back"))


def meaning(reason: str) -> str:
    """Of a `code` or a `code:tag`, in a sentence."""
    code, _, tag = reason.partition(":")
    sentence = REASONS[code].meaning if code in REASONS else code
    return f"{tag}: {sentence}" if tag else sentence


def cause(sensor: SensorReport) -> str:
    return _WITHOUT_REASON.get(sensor.quality) or (meaning(sensor.reason) if sensor.reason else "")


def judged(verdict: Verdict) -> tuple[str, str]:
    return _VERDICTS[verdict.outcome]


def clock(seconds: float, zone: str | None, named: bool = True, exact: bool = False) -> str:
    """Of seconds since 1970."""
    zone = zone_named(zone or "UTC")
    text = datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M" + ":%S" * exact)
    return f"{text} {zone_name(zone)}" if named else text


WORDS: dict[str, Callable[..., Any]] = {
    "advice": advice,
    "cause": cause,
    "meaning": meaning,
    "judged": judged,
    "clock": clock,
    "in_form_words": in_form_words,
}
