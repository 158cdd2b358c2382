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
from softgauge_trainer.report.words import listed, zone_name
from softgauge_trainer.workbench import fields
from softgauge_trainer.workbench.documents import plain
from softgauge_trainer.workbench.exports import SUFFIXES, Correction, read
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, bench, go, needed, show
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
    exports, before = bench().exports, bench().zone
    sources = [source for source in map(exports.source, exports.paths()) if source.timezone != zone]
    following = [source for source in sources if source.timezone in (None, before)]
    corrections = [exports.correction(source.path, {"timezone": zone}) for source in following]
    if sources and not agreed():
        names = [source.path.name for source in following]
        read_anew = f"Times that name no zone are then read as {zone} in {listed(names)}, also by recipes."
        sentences = [read_anew] if names else []
        sentences += [
            f"{source.path.name} has a zone of its own, and stays in {source.timezone}."
            for source in sources
            if source not in following
        ]
        return ask(f"Use {zone_name(zone)}", sentences, warning=_astray(corrections))
    recipes = [recipe for correction in corrections for recipe in exports.declare(correction)]
    with bench().site.editing() as site:
        site["timezone"] = zone
    return go("data.listing", f"Plant time is {zone}. {_moved(corrections)}{_also(recipes)}")


@pages.post("/data")
def add() -> ResponseReturnValue:
    added = [
        bench().exports.add(file.filename or "", file.stream).name for file in request.files.getlist("files")
    ]
    return go("data.listing", f"Added {listed(added)}.")


@pages.get("/data/overview")
def overview() -> str:
    return render_template("data_overview.html", **_shown(_source()))


@pages.get("/data/trends")
def trends() -> ResponseReturnValue:
    name, source = asked("file"), _source()
    try:
        history = read(source).history
    except InputError:
        return redirect(url_for("data.reading", file=name))
    omissions = bench().exports.omissions(source.path)
    spans = [{"span": _span(history, one), "tags": one.tags} for one in omissions if history.timed]
    shown = _shown(source)
    return render_template(
        "data_trends.html",
        name=name,
        **shown,
        timeline=whole_timeline(shown["history"]) | {"omitted": spans},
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
    keys["timezone"] = keys.get("timezone", present.timezone) or bench().zone
    previewed = _previewed(bench().exports.corrected(present.path, keys))
    if asked("do") == "preview":
        return show("data_preview.html", **previewed)
    correction = bench().exports.correction(present.path, keys)
    if correction.astray and not agreed():
        return ask("Save it all the same", [], warning=_astray([correction]))
    recipes = bench().exports.declare(correction)
    return go("data.reading", f"Saved. {_moved([correction])}{_also(recipes)}", file=asked("file"))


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
    names = list(dict.fromkeys(recipes))
    return f"That changes {listed(names)}, from the next training on." if names else ""


def _moved(corrections: list[Correction]) -> str:
    return "What you omitted stays on its rows. " if any(one.moved for one in corrections) else ""


def _astray(corrections: list[Correction]) -> str:
    stretches = {f"from {o.start} to {o.end}": None for one in corrections for o in one.astray}
    if not stretches:
        return ""
    return (
        f"The rows get other times, and what is omitted {listed(list(stretches))} cannot go with them. "
        "Look at it under Trends afterwards, and mark it again."
    )


def _shown(source: Source) -> dict[str, Any]:
    reading = read(source)
    return {"history": reading.shown_in(bench().zone), "written_in": reading.history.zone}


def _previewed(source: Source) -> dict[str, Any]:
    reading = read(source)
    history = reading.history
    first = {
        tag: [f"{value:.8g}" for value in history.samples(tag).values[:FIRST_ROWS]] for tag in history.tags
    }
    return _shown(source) | {"summary": reading.summary, "first": first}


def _first_lines(source: Source) -> list[str]:
    """Of a text file, to hold the reading against."""
    import charset_normalizer

    with source.path.open("rb") as file:
        start = file.read(FIRST_BYTES).rpartition(b"\n")[0]
    text = charset_normalizer.from_bytes(start, cp_isolation=["utf_8", "gb18030", "cp1252"]).best()
    if text is None or b"\0" in start:
        return []
    return list(itertools.islice(str(text).splitlines(), FIRST_ROWS + 3))
