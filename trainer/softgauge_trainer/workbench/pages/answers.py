"""What the pages and `workbench.js` say to each other.

A form is posted in the background, so a refusal leaves what was typed in place. Its answer is a page to go on
to, something to show under the form, or a question, upon which the form is posted again.
"""

import difflib
import os
from collections.abc import Sequence
from typing import Any

from flask import current_app, jsonify, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.pages.messages import in_form_words


def bench() -> Bench:
    return current_app.extensions["bench"]


def asked(key: str) -> str:
    """From the address or the form. Empty if it is not there."""
    return request.values.get(key, "").strip()


def needed(key: str, what: str) -> str:
    if not (text := asked(key)):
        raise InputError(f"Give {what}.")
    return text


def go(endpoint: str, said: str = "", /, **values: Any) -> ResponseReturnValue:
    return jsonify(go=url_for(endpoint, **values), said=in_form_words(said))


def show(template: str, **values: Any) -> ResponseReturnValue:
    return jsonify(show=render_template(template, **values))


def agreed() -> bool:
    return "agreed" in request.form


def ask(
    title: str, sentences: Sequence[str], before: str = "", after: str = "", warning: str = "", **carried: str
) -> ResponseReturnValue:
    """Says what will change. `carried` comes back with the agreement, to show what was agreed to."""
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm="")
    question = render_template(
        "question.html", title=title, sentences=sentences, warning=warning, lines=list(lines)[2:]
    )
    return jsonify(ask=question, carried=carried)


def refusal(error: InputError) -> ResponseReturnValue:
    """A page or a part that cannot be made says why in its place."""
    problem = in_form_words(str(error).replace(f"{bench().folder.root}{os.sep}", ""))
    if request.method == "POST":
        return jsonify(problem=problem)
    return render_template("problem.html", problem=problem, part="X-Part" in request.headers)


def failure(error: HTTPException) -> ResponseReturnValue:
    told = "Something went wrong. The workbench's window has the details."
    text = told if error.code == 500 else error.description
    return text or "", error.code or 500, {"Content-Type": "text/plain; charset=utf-8"}
