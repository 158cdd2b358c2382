"""Putting a trained sensor on a gateway, as a new one or as a candidate, and mapping a sensor's tags."""

from typing import NamedTuple

import msgspec
from flask import Blueprint, jsonify, render_template, request
from flask.typing import ResponseReturnValue
from msgspec.structs import asdict

from softgauge_edge.commissioning.configuration import copy_name
from softgauge_edge.commissioning.inventory import Inventory, ListedModel, Node, Offer, Placed, Proposed
from softgauge_edge.commissioning.twins import shared_nodes
from softgauge_edge.config import ReferenceNodes, TagMapping
from softgauge_edge.errors import InputError
from softgauge_edge.sinks.batch import check_name
from softgauge_edge.terminal.findings import Finding, Level
from softgauge_trainer.report.words import listed
from softgauge_trainer.workbench import mapping
from softgauge_trainer.workbench.catalogue import Version
from softgauge_trainer.workbench.documents import append
from softgauge_trainer.workbench.fields import number
from softgauge_trainer.workbench.gateways import RECENT
from softgauge_trainer.workbench.pages.answers import agreed, asked, bench, go, needed, show
from softgauge_trainer.workbench.pages.gateways import ask_to_configure, configuration, configure, gateway
from softgauge_trainer.workbench.pages.messages import in_form_words

pages = Blueprint("placing", __name__, url_prefix="/gateways")


class Placement(NamedTuple):
    """The sensor `name` on the gateway, which is `placed` there or new, and any `version` to put there."""

    name: str
    placed: Placed | None
    version: Version | None
    model: ListedModel
    rows: list[mapping.Row]


def _subject(inventory: Inventory) -> Placement:
    name = needed("name", "the name that SCADA is to know it by")
    placed = next((sensor for sensor in inventory.sensors if sensor.name == name), None)
    version = bench().catalogue.entry(asked("sensor")).version(asked("version")) if asked("sensor") else None
    running = placed.model if placed else None
    if not (model := version.model if version else running):
        raise InputError(placed.problem if placed else f"There is no trained sensor to run as {name}.")
    if version and running and running.target != model.target:
        raise InputError(f"{name} is the name of a sensor of {running.target}. Give this one another.")
    if version and running and running.id == model.id:
        raise InputError(f"{name} runs this very version already.")
    rival = model if version or not placed else placed.candidate
    return Placement(name, placed, version, model, mapping.tags_of(running, rival))


@pages.get("/choose")
def choose() -> str:
    """Which sensor and version, or which gateway, whichever is not yet known."""
    trained = ((entry, entry.trained()) for entry in bench().catalogue.entries())
    entries = [
        entry for entry, version in trained if version and asked("target") in ("", version.spec.target)
    ]
    names = [a.name for a in bench().gateways.addresses() if asked("gateway") in ("", a.name)]
    own = bench().catalogue.entry(asked("sensor")) if asked("sensor") else None
    return render_template("place_choose.html", entry=own, entries=entries, names=names)


@pages.get("/choose/role")
def role() -> str:
    own = bench().catalogue.entry(asked("sensor"))
    version = own.version(asked("version"))
    alike = mapping.twins(gateway().inventory(), "", version.model)
    return render_template("place_role.html", gateway=gateway(), entry=own, version=version, alike=alike)


@pages.get("/map")
def tags() -> str:
    return render_template(
        "place_map.html", gateway=gateway(), name=asked("name"), asked=request.args.to_dict()
    )


@pages.get("/map/form")
def tag_form() -> str:
    inventory = gateway().inventory(within=RECENT)
    subject, problem = _subject(inventory), ""
    known, origin = mapping.in_force(inventory, subject.placed) if subject.placed else inventory.tags, ""
    if mapping.twins(inventory, subject.name, subject.model) and not subject.placed:
        known = {}
    lab = subject.placed.reference if subject.placed else None
    if other := asked("copy"):
        try:
            lab = mapping.copied_lab(gateway().sensor(other), asked("old"), asked("new"))
            known = mapping.copied(inventory, gateway().sensor(other), asked("old"), asked("new"))
        except ValueError as error:
            raise InputError(f"{error}.") from error
        origin = f"Copied from {other}"
    try:
        names = [row.tag.name for row in subject.rows] + [subject.model.target]
        offers = gateway().ask(dict[str, Offer], "workbench match", subject.name, *names)
    except InputError as error:
        offers, problem = {}, str(error)
    if subject.placed and subject.version:
        # A trial is to leave the running sensor as it is, so what that does without is not filled in unasked.
        unused = {row.tag.name for row in mapping.tags_of(subject.placed.model)}
        unused -= {tag.name for tag in subject.model.needed}
        offers |= {tag: Offer(None, offers[tag].candidates) for tag in unused & offers.keys()}
    return render_template(
        "place_map_form.html",
        gateway=gateway(),
        inventory=inventory,
        subject=subject,
        rows=list(mapping.filled(subject.rows, known, origin, offers)),
        takes_lab_nodes=mapping.takes_lab_nodes(subject.placed, subject.model),
        lab=lab,
        lab_offer=offers.get(subject.model.target, Offer(None, [])),
        problem=problem,
        asked=request.args.to_dict(),
    )


@pages.post("/map/search")
def search() -> ResponseReturnValue:
    found = gateway().ask(list[Node], "workbench search", needed("words", "a word to search for"))
    return show("place_found.html", found=found)


@pages.post("/map/observe")
def observe() -> ResponseReturnValue:
    """For each row that has a node: what that reads now, and whether it is in doubt."""
    rows = _subject(gateway().inventory()).rows
    chosen = {row.tag.name: _chosen(row.tag.name, str(place), False) for place, row in enumerate(rows)}
    found = _observed(rows, chosen)
    lines = {
        place: (in_form_words(f"Now: {finding.text}"), finding.level != Level.OK)
        for place, row in enumerate(rows)
        if (finding := found.get(row.tag.name))
    }
    return jsonify(rows=lines)


def _observed(rows: list[mapping.Row], chosen: dict[str, TagMapping | None]) -> dict[str, Finding]:
    proposed = {
        row.tag.name: Proposed(tuple(row.trainings.values()), node)
        for row in rows
        if (node := chosen.get(row.tag.name))
    }
    given = msgspec.json.encode(list(proposed.values()))
    found = gateway().ask(list[Finding], "workbench observe", given=given) if proposed else []
    return dict(zip(proposed, found, strict=True))


def _doubts(subject: Placement, inventory: Inventory, chosen: dict[str, TagMapping | None]) -> list[str]:
    """What `check` would say of the nodes that are new to the sensor."""
    before = mapping.read_by(inventory, subject.placed) if subject.placed else {}
    if not (new := {tag: node for tag, node in chosen.items() if node and node != before.get(tag)}):
        return []
    sensors = {sensor.name: mapping.read_by(inventory, sensor) for sensor in inventory.sensors}
    sensors[subject.name] = {tag: node for tag, node in chosen.items() if node}
    told = [finding.text for finding in shared_nodes(sensors, only=subject.name)]
    try:
        found = _observed(subject.rows, dict(new))
    except InputError as error:
        return [*told, f"The nodes could not be read. {error}"]
    return told + [f"{tag}: {finding.text}" for tag, finding in found.items() if finding.level != Level.OK]


@pages.post("/map")
def place() -> ResponseReturnValue:
    document, inventory = configuration(), gateway().inventory()
    name, placed, version, model, rows = subject = _subject(inventory)
    if version and version.model.id != asked("id"):
        raise InputError("The sensor was trained again meanwhile. Load the page again.")
    chosen = {row.tag.name: _chosen(row.tag.name, str(place), row.needed) for place, row in enumerate(rows)}
    twins = mapping.twins(inventory, name, model)
    copy = copy_name(name, model.id)
    table = mapping.table_of(document, name) if placed else append(document, "sensors", _new(name, copy))
    mapping.write(table, inventory, chosen, apart=bool(twins) and not placed)
    lab = mapping.write_lab(table, placed.reference if placed else None, _chosen_lab())
    # Where no node changes, a candidate is what `try` makes it.
    only_tried = bool(placed and placed.model and version) and document.as_string() == inventory.text
    if placed and version:
        table["candidate" if placed.model else "model"] = copy
    sentences = [
        *_consequences(subject, inventory, chosen),
        *_correcting(subject, inventory, chosen),
        *lab,
        *_shared(inventory, twins, chosen, model),
        *mapping.give_registers(document),
        *_hindrances(inventory, name),
    ]
    if not agreed():
        title = "Change the nodes" if not version else "Try it" if placed and placed.model else "Start it"
        warning = "\n".join(_doubts(subject, inventory, chosen))
        return ask_to_configure(title, sentences, document.as_string(), warning=warning)
    if version and only_tried:
        said = gateway().change("try", name, "-", given=version.path.read_bytes())
    else:
        if version:
            gateway().say("workbench store", name, given=version.path.read_bytes())
        said = configure(document.as_string(), f"place {name}" if version else f"map {name}")
    return go("placed.sensor", said, gateway=gateway().name, name=name)


def _new(name: str, copy: str) -> dict[str, str]:
    try:
        check_name(name)
    except ValueError as error:
        raise InputError(f"{str(error).capitalize()}.") from error
    return {"name": name, "model": copy}


def _chosen(tag: str, place: str, required: bool) -> TagMapping | None:
    node, source, scale, offset = (asked(f"{key}.{place}") for key in ("node", "source", "scale", "offset"))
    if not node and required:
        raise InputError(f"Choose a node for {tag}.")
    try:
        scaling = {"scale": float(number(scale or "1")), "offset": float(number(offset or "0"))}
        return TagMapping(node=node, source=source, **scaling) if node else None
    except ValueError as error:
        raise InputError(f"{tag}: {error}.") from error


def _chosen_lab() -> ReferenceNodes | None:
    result = _chosen("the lab result", "lab", required=bool(asked("node.sampled")))
    time = _chosen("its sampling time", "sampled", required=result is not None)
    if not (result and time):
        return None
    if time.source != result.source:
        raise InputError("The lab result and its sampling time must come from one server.")
    return ReferenceNodes(**asdict(result), time_node=time.node)


def _consequences(
    subject: Placement, inventory: Inventory, chosen: dict[str, TagMapping | None]
) -> list[str]:
    name, placed, version, model, _ = subject
    verdict = f"Its verdict: {model.verdict.headline}"
    if not (placed and placed.model):
        return [f"The gateway starts to publish {model.target} as {name}.", verdict]
    told, before = [], mapping.in_force(inventory, placed)
    running = [row.tag.name for row in mapping.tags_of(placed.model)]
    if moved := [tag for tag in running if chosen[tag] != before.get(tag)]:
        told.append(
            f"The running {name} reads {listed(moved)} differently, and its correction starts afresh. "
            "What it read before no longer counts towards its health, or for training it again."
        )
    if version:
        unchanged = "" if moved else " Nothing that is published changes."
        told += [f"This version runs beside {name} and is scored.{unchanged}", verdict]
    if version and placed.candidate:
        told.append(f"It takes the place of the candidate {placed.candidate.id}.")
    return told


def _correcting(subject: Placement, inventory: Inventory, chosen: dict[str, TagMapping | None]) -> list[str]:
    before = mapping.read_by(inventory, subject.placed) if subject.placed else {}
    told = []
    for tag in (row.tag.name for row in subject.rows if row.corrects):
        if (node := chosen[tag]) and node != before.get(tag):
            told.append(f"The published value is corrected by {tag}, as read from {node.node}.")
        elif not node and tag in before:
            told.append(f"The published value is no longer corrected by {tag}.")
    return told


def _hindrances(inventory: Inventory, name: str) -> list[str]:
    """Such as the sample's sensor, on a gateway that has just been installed."""
    broken = [sensor for sensor in inventory.sensors if sensor.problem and sensor.name != name]
    return [f"The gateway cannot run until {one.name} is removed or mended. {one.problem}" for one in broken]


def _shared(
    inventory: Inventory, twins: list[Placed], chosen: dict[str, TagMapping | None], model: ListedModel
) -> list[str]:
    told = []
    for twin in twins:
        theirs = mapping.in_force(inventory, twin)
        if all(theirs.get(tag.name) == chosen[tag.name] for tag in model.needed):
            told.append(
                f"Take care: these are the nodes of {twin.name}, so both would show one unit's value."
            )
    return told
