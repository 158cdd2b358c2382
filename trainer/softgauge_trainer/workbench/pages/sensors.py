"""The Sensor pages that make one: its recipe, its training, its report, and its repetition."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.report.words import listed
from softgauge_trainer.workbench import recipe_form, recipes, repeating, tasks
from softgauge_trainer.workbench.catalogue import CatalogueEntry, same
from softgauge_trainer.workbench.conditions import TESTS, Condition
from softgauge_trainer.workbench.documents import append, digest, plain, text_of
from softgauge_trainer.workbench.exports import tags_of
from softgauge_trainer.workbench.jobs import Job, JobOutcome
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, bench, go, needed
from softgauge_trainer.workbench.reading_form import LAYOUT, READING

pages = Blueprint("sensors", __name__, url_prefix="/sensors")


def entry() -> CatalogueEntry:
    return bench().catalogue.entry(asked("sensor"))


def ticked_exports() -> list[Path]:
    return [bench().folder.existing(name) for name in request.form.getlist("data")]


def export_choices(sources: Iterable[Source]) -> dict[str, bool]:
    """Every export's name, and whether it is among these."""
    own = [source.path for source in sources]
    paths = [*bench().exports.paths(), *own]
    return {bench().folder.name(path): any(same(path, one) for one in own) for path in paths}


@pages.get("")
def listing() -> str:
    return render_template("sensors.html", entries=bench().catalogue.entries())


@pages.get("/rows")
def rows() -> str:
    return render_template("sensors_rows.html", entries=bench().catalogue.entries())


@pages.get("/new")
def new() -> str:
    return render_template("sensor_new.html", file=asked("file"))


@pages.get("/new/form")
def new_form() -> str:
    files, unread = {}, []
    for path in bench().exports.paths():
        try:
            files[bench().folder.name(path)] = tags_of(bench().exports.source(path))
        except InputError:
            unread.append(bench().folder.name(path))
    # Files that share a tag may well be of different units, so they are not joined unasked.
    apart = sum(map(len, files.values())) == len({tag for tags in files.values() for tag in tags})
    ticked = {name: apart or name == asked("file") for name in files}
    return render_template("sensor_new_form.html", files=files, unread=unread, ticked=ticked)


@pages.post("/new")
def create() -> ResponseReturnValue:
    target, exports = needed("target", "the tag to estimate"), ticked_exports()
    if not any(target in tags_of(bench().exports.source(path)) for path in exports):
        raise InputError(f"None of the ticked files has {target}. Tick one that does.")
    return go("sensors.settings", sensor=recipes.start(bench(), asked("name") or target, target, exports))


@pages.get("/open")
def opened() -> ResponseReturnValue:
    own = entry()
    return redirect(url_for("sensors.result" if own.trained() else "sensors.settings", sensor=own.name))


@pages.get("/settings")
def settings() -> str:
    own = entry()
    text = text_of(own.recipe_path) if own.recipe_path else ""
    return render_template("sensor_settings.html", entry=own, text=text, was=digest(text))


@pages.get("/settings/form")
def settings_form() -> str:
    own = entry()
    assert own.recipe_path
    table, (tags, problems) = recipes.editable(own).unwrap(), _tags(own.data)
    return render_template(
        "sensor_form.html",
        entry=own,
        was=digest(text_of(own.recipe_path)),
        table=table,
        tags=tags,
        problems=problems,
        exports=export_choices(own.data),
        form=recipe_form,
        running=Condition.of(table.get("running")),
        tests=TESTS,
    )


@pages.post("/settings")
def save() -> ResponseReturnValue:
    own = entry()
    if own.recipe_path is None:
        raise InputError(f"{own.name} came without its recipe.")
    if asked("do") == "train" and (question := _question_before_training(own)):
        return question
    if "text" in request.form:
        text = request.form["text"].replace("\r\n", "\n")
    else:
        document, exports = recipes.editable(own), ticked_exports()
        recipes.take_data(bench(), document, own.recipe_path, exports)
        sources = [s for s in own.data if s.path in exports] + list(map(bench().exports.source, exports))
        known = [*_tags(sources)[0], *document.get("tags", {})]
        recipe_form.apply(document, request.form, lambda tag: _known(tag, known))
        text = document.as_string()
    recipes.write(bench(), own.recipe_path, text, asked("was"))
    if asked("do") != "train":
        return go("sensors.settings", "Saved.", sensor=own.name)
    _train(entry())
    return go("sensors.result", sensor=own.name)


@pages.post("/train")
def train() -> ResponseReturnValue:
    if question := _question_before_training(own := entry()):
        return question
    _train(own)
    return go("sensors.result", sensor=own.name)


@pages.get("/result")
def result() -> str:
    own = entry()
    return render_template("sensor_result.html", entry=own, proposals=recipes.proposals(own))


@pages.post("/omit")
def take_proposal() -> ResponseReturnValue:
    own = entry()
    omissions = recipes.proposals(own).get(request.form["finding"])
    if not (omissions and own.recipe_path):
        raise InputError("The sensor has changed meanwhile. Load the page again.")
    was, document = digest(text_of(own.recipe_path)), recipes.editable(own)
    for omission in omissions:
        append(document, "omit", omission)
    recipes.write(bench(), own.recipe_path, document.as_string(), was)
    return go("sensors.result", "It is omitted from the next training on.", sensor=own.name)


@pages.get("/repeat")
def repeat() -> str:
    return render_template("sensor_repeat.html", entry=entry())


@pages.post("/repeat")
def repeat_for() -> ResponseReturnValue:
    """All of them or none."""
    own, old = entry(), needed("old", "the text that names this unit or side")
    others = [text.strip() for text in needed("new", "the others' texts").split(",") if text.strip()]
    made = []
    for other in dict.fromkeys(others):
        name = own.output.stem.replace(old, other) if old in own.output.stem else f"{own.output.stem}-{other}"
        made.append(repeating.repeated(bench(), own, name, old, other))
    sentences = [sentence for one in made for sentence in _described(one, own)]
    if not agreed():
        return ask("Make and train them", sentences)
    for path, text, _ in made:
        recipes.write(bench(), path, text, digest(""))
        _train(bench().catalogue.entry(path.stem))
    return go("sensors.listing", f"Training {listed([path.stem for path, _, _ in made])}.")


def _described(made: repeating.Repetition, original: CatalogueEntry) -> list[str]:
    """What it learns from, and where that is read otherwise than the original's files."""
    recipe, (tags, problems) = made.recipe, _tags(made.recipe.data)
    files = listed([source.path.name for source in recipe.data])
    if problems or recipe.target not in [*recipe.tags, *tags]:
        raise InputError(" ".join(problems) or f"There is no tag {recipe.target!r} in {files}.")
    told = [f"{made.path.stem} estimates {recipe.target} from {files}."]
    for source in recipe.data:
        unlike = [
            f"“{field.label}” is {field.shown(plain(source)) or 'not given'}"
            for field in (*READING, *LAYOUT)
            if all(field.shown(plain(source)) != field.shown(plain(own)) for own in original.data)
        ]
        if unlike:
            told.append(f"{source.path.name} is read otherwise than for {original.name}: {listed(unlike)}.")
    return told


def _question_before_training(own: CatalogueEntry) -> ResponseReturnValue | None:
    if agreed() or not (names := [gateway.name for gateway in bench().gateways.running(own.output)]):
        return None
    sentences = [
        f"{listed(names)} runs the very file that training replaces, and would take the new one untried.",
        "So it first gets a copy of the present one, and runs that. Nothing that is published changes.",
    ]
    return ask("Give the gateway a copy, and train", sentences)


def _train(own: CatalogueEntry) -> None:
    recipe, path = own.recipe, own.recipe_path
    if not (recipe and path):
        raise InputError(own.problem or f"{own.name} came without its recipe.")
    recipes.confine(bench(), recipe)
    for gateway in bench().gateways.running(own.output):
        gateway.give_copy(own.output)
    bench().jobs.start(
        f"Training {own.name}", f"train {own.name}", partial(_training, recipe, path, text_of(path))
    )


def _training(recipe: Recipe, path: Path, text: str, job: Job) -> JobOutcome:
    """A change of the recipe meanwhile is not in the sensor, so it is dated later than that."""
    outcome = job.apart(tasks.train, recipe)
    if path.exists() and text_of(path) != text:
        path.touch()
    return outcome


def _tags(sources: Iterable[Source]) -> tuple[dict[str, str], list[str]]:
    """Each with its unit, and why any file gave none."""
    tags, problems = dict[str, str](), []
    for source in sources:
        try:
            bench().folder.inside(source.path)
            tags |= tags_of(source)
        except InputError as error:
            problems.append(str(error))
    return tags, problems


def _known(tag: str, known: list[str]) -> str:
    if tag not in known:
        raise InputError(f"The data has no tag {tag!r}.{suggest(tag, known)}")
    return tag
