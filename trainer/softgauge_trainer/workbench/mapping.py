"""A sensor's tags and their nodes, as the rows of a form and as the text of a gateway's configuration."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tomlkit
from msgspec.structs import replace

from softgauge_edge.commissioning.inventory import Inventory, ListedModel, Offer, Placed
from softgauge_edge.config import ReferenceNodes, TagMapping
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.sinks.modbus.settings import BLOCK
from softgauge_trainer.workbench.documents import Table, assign, plain

FIRST_REGISTER = 100


class Row(NamedTuple):
    tag: Tag
    needed: bool
    mapping: TagMapping | None = None
    origin: str = ""
    """Where the node came from, if it is only proposed."""
    offer: Offer = Offer(None, [])
    trainings: dict[str, Tag] = {}  # noqa: RUF012
    """The tag as each model that reads it knows it, by that model's id."""
    corrects: bool = False
    """The estimate is corrected by it."""


def tags_of(*models: ListedModel | None) -> list[Row]:
    given = [model for model in models if model]
    needed = {tag.name: tag for model in given for tag in model.needed}
    optional = {tag.name: tag for model in given for tag in model.optional}
    rows = []
    for name, tag in (needed | optional | needed).items():
        trainings = {one.id: own for one in given for own in (*one.needed, *one.optional) if own.name == name}
        corrects = any(name in model.references for model in given)
        rows.append(Row(tag, name in needed, trainings=trainings, corrects=corrects))
    return rows


def in_force(inventory: Inventory, sensor: Placed) -> dict[str, TagMapping]:
    return inventory.tags | sensor.tags


def read_by(inventory: Inventory, sensor: Placed) -> dict[str, TagMapping]:
    mapped, names = (
        in_force(inventory, sensor),
        [row.tag.name for row in tags_of(sensor.model, sensor.candidate)],
    )
    return {name: mapped[name] for name in names if name in mapped}


def copied(inventory: Inventory, other: Placed, old: str, new: str) -> dict[str, TagMapping]:
    """Another sensor's nodes with `new` for `old`, by its names for the tags and by those names respelt."""
    theirs = in_force(inventory, other)
    nodes = {tag: replace(one, node=_respelt(one.node, old, new)) for tag, one in theirs.items()}
    return nodes | {name: nodes[tag] for tag in nodes if (name := _respelt(tag, old, new)) != tag}


def _respelt(text: str, old: str, new: str) -> str:
    return text.replace(old, new) if old else text


def filled(
    rows: list[Row], known: Mapping[str, TagMapping], origin: str, offers: Mapping[str, Offer]
) -> Iterator[Row]:
    for row in rows:
        offer = offers.get(row.tag.name, row.offer)
        if row.tag.name in known:
            yield row._replace(mapping=known[row.tag.name], origin=origin, offer=offer)
        elif offer.chosen:
            found = TagMapping(node=offer.chosen.node, source=offer.chosen.source)
            yield row._replace(mapping=found, origin="Matched by name", offer=offer)
        else:
            yield row._replace(offer=offer)


def twins(inventory: Inventory, name: str, model: ListedModel) -> list[Placed]:
    """The other sensors of its target, whose nodes must not be taken for its own."""
    others = (sensor for sensor in inventory.sensors if sensor.name != name)
    return [sensor for sensor in others if sensor.model and sensor.model.target == model.target]


def write(sensor: Table, inventory: Inventory, chosen: Mapping[str, TagMapping | None], apart: bool) -> None:
    """Into the sensor's own table: what `[tags]` does not already say, or all if it is to stand `apart`."""
    own = next((one.tags for one in inventory.sensors if one.name == sensor["name"]), {})
    for tag, mapping in chosen.items():
        if mapping == own.get(tag) or (tag not in own and mapping == inventory.tags.get(tag) and not apart):
            continue
        assign(sensor, ("tags", tag), mapping and _entry(mapping))


def takes_lab_nodes(placed: Placed | None, model: ListedModel) -> bool:
    return model.laboratory or bool(placed and placed.reference)


def copied_lab(other: Placed, old: str, new: str) -> ReferenceNodes | None:
    if not (lab := other.reference):
        return None
    return replace(lab, node=_respelt(lab.node, old, new), time_node=_respelt(lab.time_node, old, new))


def write_lab(sensor: Table, present: ReferenceNodes | None, chosen: ReferenceNodes | None) -> list[str]:
    """Returns what was done."""
    if chosen == present:
        return []
    assign(sensor, ("reference",), chosen and _table(chosen) | {"time_node": chosen.time_node})
    if chosen is None:
        return ["Lab results are no longer read from the server."]
    return [f"Lab results are read from {chosen.node}, as sampled at the time in {chosen.time_node}."]


def table_of(document: tomlkit.TOMLDocument, name: str) -> Table:
    return next(table for table in document.get("sensors", []) if table["name"] == name)


def give_registers(document: tomlkit.TOMLDocument) -> list[str]:
    """To each sensor that Modbus would not serve, after all that are taken. Returns what was done."""
    sensors, told = document.get("sensors", []) if "modbus" in document else [], []
    for table in sensors:
        if "register" not in table:
            taken = [one["register"] + BLOCK for one in sensors if "register" in one]
            table["register"] = first = max(taken, default=FIRST_REGISTER)
            told.append(f"Modbus serves {table['name']} from register {first}.")
    return told


def _entry(mapping: TagMapping) -> str | dict[str, Any]:
    return table if len(table := _table(mapping)) > 1 else mapping.node


def _table(mapping: TagMapping) -> dict[str, Any]:
    """Without the keys that have their defaults."""
    usual, own = plain(TagMapping(node=mapping.node)), plain(mapping)
    return {"node": mapping.node} | {key: own[key] for key in usual if own[key] != usual[key]}
