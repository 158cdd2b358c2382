"""A sensor on a gateway: its state, its candidate, its lab results, and what it said at some time."""

import time
from typing import Any

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from softgauge_edge.commissioning.configuration import copy_name
from softgauge_edge.commissioning.displaced import Mappings, differences
from softgauge_edge.commissioning.earlier import Rollback
from softgauge_edge.commissioning.inventory import Placed, Result
from softgauge_edge.commissioning.laboratory import MARGIN
from softgauge_edge.engine.quality import meaning
from softgauge_edge.engine.references import VERDICTS
from softgauge_edge.engine.references.corrector import CLOCK_TOLERANCE
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import iso, to_ns
from softgauge_trainer.history.zones import read_instant, write_instant
from softgauge_trainer.workbench import mapping
from softgauge_trainer.workbench.documents import Table
from softgauge_trainer.workbench.fields import number
from softgauge_trainer.workbench.gateways import FRESH
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, bench, go, needed, show
from softgauge_trainer.workbench.pages.gateways import ask_to_configure, configuration, configure, gateway
from softgauge_trainer.workbench.survey import survey

ORDERS = {
    "accept": (
        "Accept it as it is",
        "takes its tags and its results for right. Its alarms clear, and its correction stays.",
    ),
    "reset": ("Reset the correction", "forgets every result so far, and its correction goes back to zero."),
    "freeze": ("Freeze the correction", "keeps its correction where it is, and ignores results from now on."),
    "unfreeze": ("Follow results again", "is corrected by its results again."),
}
"""The options of `softgauge-edge correction`, each with its button and its effect."""

pages = Blueprint("placed", __name__, url_prefix="/gateways/sensor")


@pages.get("")
def sensor() -> str:
    return render_template("placed.html", gateway=gateway(), name=asked("name"), orders=ORDERS)


@pages.get("/now")
def now() -> str:
    seen = survey(gateway())
    own = [standing for standing in seen.sensors if standing.placed.name == asked("name")]
    if not own:
        raise InputError(seen.problem or f"{seen.name} has no sensor {asked('name')!r}.")
    return render_template("placed_now.html", seen=seen, standing=own[0])


@pages.get("/versions")
def versions() -> str:
    placed = gateway().sensor(asked("name"))
    return render_template(
        "placed_versions.html", gateway=gateway(), placed=placed, was=gateway().inventory().digest
    )


@pages.post("/promote")
def promote() -> ResponseReturnValue:
    placed = gateway().sensor(asked("name"), within=0 if agreed() else FRESH)
    if not (placed.model and placed.candidate) or placed.candidate.id != asked("candidate"):
        raise InputError("The candidate has changed meanwhile. Load the page again.")
    if not agreed():
        sentences = [
            f"SCADA gets {placed.name} from {placed.candidate.id} in place of {placed.model.id}.",
            f"Its verdict: {placed.candidate.verdict.headline}",
            "The value moves over gradually, and you can roll back.",
        ]
        gateway().say("promote", placed.name, despite=asked("despite"), dry_run=True)
        if not placed.candidate.verdict.failed:
            return ask("Promote the candidate", sentences)
        return ask("Promote it all the same", sentences, warning="It failed its verdict.")
    return _back(gateway().change("promote", placed.name, despite=asked("despite")))


@pages.post("/rollback")
def rollback() -> ResponseReturnValue:
    name = asked("name")
    plan = gateway().ask(Rollback, "workbench earlier", name)
    if agreed() and plan.told != asked("plan"):
        raise InputError("The sensor has changed meanwhile. Load the page again.")
    if not plan.tags or asked("keep"):
        if not agreed():
            return ask("Roll back", [plan.told], plan=plan.told)
        return _back(gateway().change("rollback", name, keep_tags=bool(asked("keep"))))
    document = configuration()
    table = mapping.table_of(document, name)
    table["model"] = copy_name(name, plan.model)
    sentences = [
        plan.told,
        *_restore(table, plan.tags),
        "If the present nodes are right, tick “Keep its nodes”.",
    ]
    if not agreed():
        return ask("Roll back", sentences, gateway().inventory().text, document.as_string(), plan=plan.told)
    said = configure(document.as_string(), "rollback")
    return _back(f"{name} has the model {plan.model} again, with the tags that it had. {said}")


def _restore(table: Table, tags: Mappings) -> list[str]:
    """Into a sensor's table. Returns what that changes."""
    inventory = gateway().inventory()
    present = mapping.in_force(inventory, gateway().sensor(table["name"]))
    mapping.write(table, inventory, tags, apart=False)
    return [f"It again reads {change}." for change in differences(tags, present)]


@pages.post("/remove")
def remove() -> ResponseReturnValue:
    """The sensor, or its candidate alone."""
    document, name = configuration(), gateway().sensor(asked("name")).name
    tables = document.get("sensors", [])
    place = [table["name"] for table in tables].index(name)
    if asked("what") == "candidate":
        tables[place].pop("candidate", None)
        restored = _restore(tables[place], gateway().ask(Mappings, "workbench displaced", name))
        title = "End the trial"
        sentences = ["The candidate stops.", *(restored or [f"What {name} publishes does not change."])]
    else:
        del tables[place]
        title = "Remove the sensor"
        sentences = [f"The gateway stops publishing {name}, and SCADA gets no more of it."]
    if not agreed():
        return ask_to_configure(title, sentences, document.as_string())
    said = configure(document.as_string(), f"{title.lower()} {name}")
    return (
        _back(said) if asked("what") == "candidate" else go("gateways.overview", said, gateway=gateway().name)
    )


@pages.get("/results")
def results() -> str:
    entered = gateway().ask(list[Result], "workbench results", asked("name"))
    return render_template(
        "placed_results.html", gateway=gateway(), name=asked("name"), results=entered, verdicts=VERDICTS
    )


@pages.post("/result")
def enter_result() -> ResponseReturnValue:
    placed = gateway().sensor(asked("name"))
    if "withdraw" in request.form:
        return _withdraw(placed, request.form.get("withdraw", 0, int))
    sampled = _instant(needed("sampled", "the time at which the sample was taken"))
    value = number(needed("value", "the result"))
    if not agreed():
        return _ask_to_enter(placed, value, sampled)
    return show("said.html", text=gateway().say("reference", placed.name, str(value), sampled=sampled))


def _withdraw(placed: Placed, instant: int) -> ResponseReturnValue:
    sampled = write_instant(instant, "UTC", with_offset=True)
    if not agreed():
        return ask("Withdraw the result", [f"{placed.name} is to unlearn the result of {sampled}."])
    return _back(gateway().say("reference", placed.name, sampled=sampled, withdraw=True))


def _ask_to_enter(placed: Placed, value: float, sampled: str) -> ResponseReturnValue:
    """A slip of the finger or of the date shows against what the sensor gave at that time."""
    unit = placed.model.unit if placed.model else ""
    typed = f"{value} {unit}".strip()
    sentences = [
        f"{placed.name} is given {typed} as sampled at {sampled}, in place of any result of that very time.",
        "That corrects what it publishes, unless it has cause to set the result aside. It will say which.",
    ]
    if read_instant(sampled, None) > time.time_ns() + to_ns(CLOCK_TOLERANCE):
        return ask("Enter it all the same", sentences, warning="Is the time right? It is in the future.")
    try:
        then = gateway().ask(dict[str, Any], "explain", placed.name, json=True, at=sampled)
    except InputError as error:
        return ask("Enter it all the same", sentences, warning=f"Is the time right? {error}")
    if then["value"] is None:
        warning = f"Is the time right? The sensor gave no value then. {meaning(then['reason'])}"
        return ask("Enter it all the same", sentences, warning=warning)
    reach = (then["upper"] - then["lower"]) / 2
    gave = f"For that time the sensor gave {then['value']:.4g} ± {f'{reach:.2g} {unit}'.strip()}."
    if then["quality"] != "good":
        gave += f" It was to be used with care. {meaning(then['reason'])}"
    if abs(value - then["value"]) <= MARGIN * reach:
        return ask("Enter the result", [gave, *sentences])
    return ask(
        "Enter it all the same",
        sentences,
        warning=f"Is {value} a slip? {gave} Check the number and the time.",
    )


@pages.post("/correction")
def correct() -> ResponseReturnValue:
    name, order = gateway().sensor(asked("name")).name, asked("do")
    if order not in ORDERS:
        abort(400)
    title, effect = ORDERS[order]
    if not agreed():
        return ask(title, [f"{name} {effect}"])
    gateway().say("correction", name, given=b"", **{order: True})
    return _back(f"Done. {name} {effect}")


@pages.post("/explain")
def explain() -> ResponseReturnValue:
    at, since = (asked(key) and _instant(asked(key)) for key in ("at", "since"))
    answer = gateway().ask(dict[str, Any], "explain", asked("name"), json=True, at=at or "now", since=since)
    return show("placed_explained.html", answer=answer)


def _instant(text: str) -> str:
    """With its offset, so that the gateway's own zone does not matter."""
    return iso(read_instant(text, bench().zone))


def _back(said: str) -> ResponseReturnValue:
    return go("placed.sensor", said, gateway=gateway().name, name=asked("name"))
