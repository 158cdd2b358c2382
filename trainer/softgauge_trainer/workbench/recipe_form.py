"""What a recipe says of the plant, as the fields of a form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from werkzeug.datastructures import MultiDict

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench import fields
from softgauge_trainer.workbench.conditions import Condition
from softgauge_trainer.workbench.documents import Table, assign
from softgauge_trainer.workbench.fields import Field, duration, number

TOLERANCE = Field(
    "tolerance",
    "The error that you accept",
    "Not judged",
    "It passes if nine errors in ten are smaller.",
    number,
)
REFERENCES = [
    Field(
        "reference.every",
        "A result comes every",
        "Only spot checks",
        "Such as 8h for a laboratory, or 1min for an analyser.",
        duration,
    ),
    Field(
        "reference.delay", "It is known after", "At once", "From sampling to result, such as 2h.", duration
    ),
    Field(
        "reference.window",
        "It is the mean over",
        "One moment",
        "For a composite sample, such as 8h.",
        duration,
    ),
    Field(
        "analyser_delay",
        "The analyser trails by",
        "Nothing",
        "Its sample line's delay, such as 60s.",
        duration,
    ),
]
FURTHER = [
    Field("period", "An estimate every", "Row of the data", "Such as 10s.", duration),
    Field("horizon", "Estimate ahead by", "Nothing", "Such as 2min.", duration),
    Field("minimum", "It cannot be below", "No limit", read=number),
    Field("maximum", "It cannot be above", "No limit", read=number),
    Field("unit", "Its unit", "From the data"),
]
MODEL = Field(
    "model.kind",
    "Kind of model",
    "The best that is found",
    "A linear one is a formula that you can read. It may be less accurate.",
    choices={"linear": "Linear"},
    implied="auto",
)
_SETTLE = Field("settle", "The time to settle", read=duration)

Resolve = Callable[[str], str]
"""Returns a tag's name, or raises with the nearest ones."""


class Purge(NamedTuple):
    tag: str = ""
    valid: Condition = Condition(test="off")
    settle: str = ""


class Moved(NamedTuple):
    tag: str = ""
    sign: str = "-"
    setpoint: str = ""
    gain: str = ""
    automatic: Condition = Condition(test="on")


def purges(table: Mapping[str, Any]) -> list[Purge]:
    return [
        Purge(tag, Condition.of(rules["valid_when"]), rules.get("settle", ""))
        for tag, rules in table.get("tags", {}).items()
        if "valid_when" in rules
    ]


def moved(table: Mapping[str, Any]) -> list[Moved]:
    return [
        Moved(
            tag,
            rules["sign"],
            rules.get("setpoint", ""),
            str(rules.get("gain", "")),
            Condition.of(rules.get("automatic"), test="on"),
        )
        for tag, rules in table.get("tags", {}).items()
        if "sign" in rules
    ]


def apply(table: Table, form: MultiDict[str, str], resolve: Resolve) -> None:
    fields.apply([TOLERANCE, *REFERENCES, *FURTHER], table, form)
    for kind in fields.changes([MODEL], table, form).values():
        # The settings of one kind mean nothing to another.
        table.pop("blend", None)
        assign(table, ("model",), kind and {"kind": kind})
    [running] = _conditions(form, "running")
    _assign_condition(table, ("running",), Condition.of(table.get("running")), running, resolve)
    for key in ("exclude", "inputs"):
        if set(ticked := form.getlist(key)) != set(table.get(key, ())):
            assign(table, (key,), ticked or None)
    rows = zip(_column(form, "purged"), _conditions(form, "valid"), _column(form, "settle"), strict=True)
    _apply_purges(table, [Purge(*row) for row in rows if row[0]], resolve)
    columns = [_column(form, name) for name in ("tag", "sign", "setpoint", "gain")]
    moves = zip(*columns, _conditions(form, "automatic"), strict=True)
    _apply_moved(table, [Moved(*row) for row in moves if row[0]], resolve)


def _apply_purges(table: Table, rows: Sequence[Purge], resolve: Resolve) -> None:
    before = {row.tag: row for row in purges(table)}
    for tag in before.keys() - {row.tag for row in rows}:
        for key in ("valid_when", "settle"):
            assign(table, ("tags", tag, key), None)
    for tag, valid, settle in rows:
        if not (valid.tag or valid.text):
            raise InputError(f"Name the tag that tells when {tag} is purged.")
        earlier = before.get(tag, Purge()).valid
        _assign_condition(table, ("tags", resolve(tag), "valid_when"), earlier, valid, resolve)
        assign(table, ("tags", tag, "settle"), _SETTLE.value(settle))


def _apply_moved(table: Table, rows: Sequence[Moved], resolve: Resolve) -> None:
    before = {row.tag: row for row in moved(table)}
    for tag in before.keys() - {row.tag for row in rows}:
        for key in ("sign", "setpoint", "automatic", "gain"):
            assign(table, ("tags", tag, key), None)
    for tag, sign, setpoint, gain, automatic in rows:
        assign(table, ("tags", resolve(tag), "sign"), sign)
        assign(table, ("tags", tag, "setpoint"), resolve(setpoint) if setpoint else None)
        assign(table, ("tags", tag, "gain"), fields.number(gain) if gain else None)
        earlier = before.get(tag, Moved()).automatic
        _assign_condition(table, ("tags", tag, "automatic"), earlier, automatic, resolve)


def _assign_condition(
    table: Table, keys: tuple[str, ...], old: Condition, new: Condition, resolve: Resolve
) -> None:
    if new.expression != old.expression:
        if new.tag:
            resolve(new.tag)
        assign(table, keys, new.expression)


def _conditions(form: MultiDict[str, str], name: str) -> list[Condition]:
    columns = (_column(form, f"{name}.{part}") for part in Condition._fields)
    return [Condition(*row) for row in zip(*columns, strict=True)]


def _column(form: MultiDict[str, str], name: str) -> list[str]:
    return [text.strip() for text in form.getlist(name)]
