"""The Data pages: the exports, how each was read, and their trends."""

import itertools
import math
import zoneinfo
from pathlib import Path
from typing import Any

import msgspec
from flask import Blueprint, Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from softgauge_edge.errors import InputError
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.history import History, Omission, Source
from softgauge_trainer.history.zones import zone_named
from softgauge_trainer.report.look import whole_timeline
from softgauge_trainer.report.words import listed
from softgauge_trainer.workbench import fields
from softgauge_trainer.workbench.documents import plain
from softgauge_trainer.workbench.exports import SUFFIXES, read
from softgauge_trainer.workbench.pages.answers import asked, bench, go, needed, show
from softgauge_trainer.workbench.reading_form import LAYOUT, READING

POINTS, FIRST_ROWS, FIRST_BYTES = 4000, 5, 4000

pages = Blueprint("data", __name__)


@pages.get("/")
def home() -> ResponseReturnValue:
    if bench().site.read().gateways:
        return redirect(url_for("fleet.fleet"))
    return redirect(url_for("sensors.listing" if bench().catalogue.entries() else "data.listing"))


@pages.get("/data")
def listing() -> str:
    names = [bench().folder.name(path) for path in bench().exports.paths()]
    return render_template(
        "data.html", names=names, zones=sorted(zoneinfo.available_timezones()), suffixes=SUFFIXES
    )


@pages.post("/data/zone")
def set_zone() -> ResponseReturnValue:
    zone = zone_named(needed("zone", "the plant's time zone"))
    with bench().site.editing() as site:
        site["timezone"] = zone
    return go("data.listing", f"Plant time is {zone}.")


@pages.post("/data")
def add() -> ResponseReturnValue:
    added = [
        bench().exports.add(file.filename or "", file.stream).name for file in request.files.getlist("files")
    ]
    return go("data.listing", f"Added {listed(added)}.")


@pages.get("/data/overview")
def overview() -> str:
    history = read(_source()).history
    return render_template("data_overview.html", history=history)


@pages.get("/data/trends")
def trends() -> ResponseReturnValue:
    name, source = asked("file"), _source()
    try:
        history = read(source).history
    except InputError:
        return redirect(url_for("data.reading", file=name))
    omissions = bench().exports.omissions(source.path)
    spans = [{"span": _span(history, one), "tags": one.tags} for one in omissions if history.timed]
    return render_template(
        "data_trends.html",
        name=name,
        history=history,
        timeline=whole_timeline(history) | {"omitted": spans},
        tags=[{"name": tag, "source": url_for("data.trend", file=name, tag=tag)} for tag in history.tags],
        omissions=[plain(one) for one in omissions],
    )


@pages.get("/data/trend")
def trend() -> Response:
    reading = read(_source())
    start, end = request.args.get("from", -math.inf, float), request.args.get("to", math.inf, float)
    drawn = reading.trend(reading.history.resolve(asked("tag"))).drawn(POINTS, start, end)
    return Response(msgspec.json.encode(drawn, enc_hook=float), mimetype="application/json")


@pages.post("/data/omit")
def omit() -> ResponseReturnValue:
    source, omission = _source(), _omission({"why": asked("why")})
    start, end = _span(read(source).history, omission)
    if end <= start:
        raise InputError("The end must be after the start.")
    recipes = bench().exports.omit(source.path, omission)
    return go("data.trends", f"The stretch is omitted. {_also(recipes)}", file=asked("file"))


@pages.post("/data/restore")
def restore() -> ResponseReturnValue:
    bench().exports.restore(_source().path, _omission({}))
    return go("data.trends", "The stretch counts again.", file=asked("file"))


@pages.get("/data/reading")
def reading() -> str:
    return render_template("data_reading.html", name=asked("file"), lines=_first_lines(_source()))


@pages.get("/data/reading/form")
def reading_form() -> str:
    source = _source()
    try:
        found = plain(read(source).history.sources[0])
    except InputError:
        found = {}
    groups = {"reading": READING, "layout": LAYOUT}
    return render_template("data_form.html", name=asked("file"), table=plain(source), found=found, **groups)


@pages.get("/data/preview")
def preview() -> str:
    return render_template("data_preview.html", **_previewed(_source()))


@pages.post("/data/reading")
def correct() -> ResponseReturnValue:
    """Only a reading that works is saved."""
    present = _source()
    keys = fields.changes([*READING, *LAYOUT], plain(present), request.form)
    table = {key: value for key, value in (plain(present) | keys).items() if value is not None}
    previewed = _previewed(convert(table, Source, Path()))
    if asked("do") == "preview":
        return show("data_preview.html", **previewed)
    recipes = bench().exports.declare(present.path, {"timezone": table.get("timezone")} | keys)
    return go("data.reading", f"Saved. {_also(recipes)}", file=asked("file"))


def _source() -> Source:
    return bench().exports.source(bench().folder.existing(asked("file")))


def _omission(more: dict[str, str]) -> Omission:
    try:
        return convert(msgspec.json.decode(asked("stretch"), type=dict) | more, Omission, Path())
    except msgspec.DecodeError as error:
        raise InputError("Choose a stretch first.") from error


def _span(history: History, omission: Omission) -> list[int]:
    return [history.instant(time) // 10**6 for time in (omission.start, omission.end)]


def _also(recipes: list[str]) -> str:
    return f"That changes {listed(recipes)}, from the next training on." if recipes else ""


def _previewed(source: Source) -> dict[str, Any]:
    reading = read(source)
    history = reading.history
    first = {
        tag: [f"{value:.8g}" for value in history.samples(tag).values[:FIRST_ROWS]] for tag in history.tags
    }
    return {"history": history, "summary": reading.summary, "first": first}


def _first_lines(source: Source) -> list[str]:
    """Of a text file, to hold the reading against."""
    import charset_normalizer

    with source.path.open("rb") as file:
        start = file.read(FIRST_BYTES).rpartition(b"\n")[0]
    text = charset_normalizer.from_bytes(start, cp_isolation=["utf_8", "gb18030", "cp1252"]).best()
    if text is None or b"\0" in start:
        return []
    return list(itertools.islice(str(text).splitlines(), FIRST_ROWS + 3))
