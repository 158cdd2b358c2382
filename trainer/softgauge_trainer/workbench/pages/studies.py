"""The Sensor pages that use a trained one on data: comparing versions, what if, and the loop study."""

from pathlib import Path

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from softgauge_edge.errors import InputError
from softgauge_trainer.gains.record import Gains
from softgauge_trainer.history import Source
from softgauge_trainer.history.zones import read_instant, write_instant
from softgauge_trainer.report.words import zone_name
from softgauge_trainer.workbench import tasks
from softgauge_trainer.workbench.catalogue import CatalogueEntry, Version, same
from softgauge_trainer.workbench.exports import read
from softgauge_trainer.workbench.fields import changes, number
from softgauge_trainer.workbench.loop_form import LOOP
from softgauge_trainer.workbench.pages.answers import asked, bench, go, needed
from softgauge_trainer.workbench.pages.sensors import entry, export_choices, ticked_exports

pages = Blueprint("studies", __name__, url_prefix="/sensors")


@pages.get("/versions")
def versions() -> str:
    own = entry()
    target = _trained(own).spec.target
    others = (other.trained() for other in bench().catalogue.entries() if other.name != own.name)
    rivals = [version for version in others if version and version.spec.target == target]
    return _page("sensor_versions.html", own, versions=own.versions(), rivals=rivals)


@pages.post("/versions")
def compare() -> ResponseReturnValue:
    own, paths = entry(), [bench().folder.existing(name) for name in request.form.getlist("version")]
    if len(paths) < 2:
        raise InputError("Tick two or more versions.")
    named = {bench().folder.name(path): path for path in reversed(paths)}
    given = named, _data(own), _time(own, "from") or None, _beside(own, "comparison")
    bench().jobs.start("Comparison", f"compare {own.name}", lambda job: job.apart(tasks.compare, *given))
    return go("studies.versions", sensor=own.name)


@pages.get("/whatif")
def whatif() -> str:
    own = entry()
    spec = _trained(own).spec
    moved = own.recipe.signs if own.recipe else {}
    inputs = sorted((one.name for one in spec.inputs), key=lambda name: name not in moved)
    return _page("sensor_whatif.html", own, inputs=inputs)


@pages.post("/whatif")
def ask_whatif() -> ResponseReturnValue:
    own, amount = entry(), number(needed("amount", "the change, or the value to aim for"))
    data, tag = _data(own), needed("tag", "the input to move")
    history = read(data[0]).history
    at = _time(own, "at") or history.stamp(history.end)
    given = (
        own.output,
        data,
        _zone(own),
        at,
        tag,
        *((None, amount) if asked("how") == "aim" else (amount, None)),
    )
    bench().jobs.start(f"Moving {tag}", _topic("whatif", own), lambda job: job.apart(tasks.what_if, *given))
    return go("studies.whatif", sensor=own.name)


@pages.get("/loop")
def loop() -> str:
    own = entry()
    moved = [gain for gain in Gains.of(_trained(own).spec).inputs if gain.features]
    return _page("sensor_loop.html", own, fields=LOOP, moved=moved)


@pages.post("/loop")
def study_loop() -> ResponseReturnValue:
    own = entry()
    needed("limit", "the limit")
    given = own.output, _data(own), changes(LOOP, {}, request.form), _beside(own, "loop")
    bench().jobs.start("Loop study", _topic("loop", own), lambda job: job.apart(tasks.loop, *given))
    return go("studies.loop", sensor=own.name)


def _topic(study: str, own: CatalogueEntry) -> str:
    """A study is of one version, and is not shown beside the next."""
    return f"{study} {_trained(own).model.id}"


def _zone(own: CatalogueEntry) -> str | None:
    """None for data whose times name no zone."""
    return bench().zone if all(source.timezone for source in own.data) else None


def _time(own: CatalogueEntry, key: str) -> str:
    """With the offset of the zone that its field names, whichever files are ticked."""
    typed, zone = asked(key), _zone(own)
    return write_instant(read_instant(typed, zone), zone, with_offset=True) if typed and zone else typed


def _page(template: str, own: CatalogueEntry, **values: object) -> str:
    zone = _zone(own)
    values["data_zone"] = zone_name(zone) if zone else "in the data's own time"
    return render_template(
        template, entry=own, trained=_trained(own), exports=export_choices(own.data), **values
    )


def _trained(own: CatalogueEntry) -> Version:
    if not (trained := own.trained()):
        raise InputError(f"Train {own.name} first.")
    return trained


def _data(own: CatalogueEntry) -> list[Source]:
    """Each ticked file as the sensor's recipe reads it, or else as the Data page does."""
    if not (paths := ticked_exports()):
        raise InputError("Tick at least one file.")
    declared = {path: [source for source in own.data if same(source.path, path)] for path in paths}
    return [source for path in paths for source in declared[path] or [bench().exports.source(path)]]


def _beside(own: CatalogueEntry, study: str) -> Path:
    return own.output.with_name(f"{own.output.stem}.{study}.html")
