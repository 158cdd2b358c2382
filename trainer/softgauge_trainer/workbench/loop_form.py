"""The options of `softgauge loop`, as the fields of a form."""

import re

from softgauge_trainer.workbench.fields import Field, duration, number


def _number_or_tag(text: str) -> float | str:
    return number(text) if re.fullmatch(r"[-+]?[\d.]+", text) else text


LOOP = [
    Field("limit", "The limit", "", "What the target should not pass.", number),
    Field(
        "kp",
        "Today's gain",
        "",
        "Of the trim on the analyser: the input's units for one of the target's.",
        number,
    ),
    Field("ti", "Today's integral time", "None", "Such as 300s.", duration),
    Field("price", "The reagent's price", "Not counted", "Of a tonne or a cubic metre.", number),
    Field("setpoint", "The set point", "As in training", "A value, or a tag.", _number_or_tag),
    Field(
        "analyser_lag",
        "The analyser's lag",
        "A fifth of its delay",
        "Its T90 over 2.3, such as 15s.",
        duration,
    ),
    Field("input", "The moved input", "The only one"),
    Field("changeover", "Changed over on", "Not yet", "Such as 2026-01-31, to compare before and after."),
]
