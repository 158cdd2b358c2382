"""Reports from the folder, and the scripts and styles that the workbench shares with them."""

from importlib import resources

from flask import Blueprint, Response, abort, current_app, send_file

from softgauge_trainer.report.templates import PAGE_FILES
from softgauge_trainer.workbench.pages.answers import asked, bench

SHARED = {"page.css", "look.css", "axis.js", "charts.js", "timeline.js", "trend.js", "look.js"}
APART = "sandbox allow-scripts allow-modals; frame-ancestors 'self'"
"""A page from the folder may have come from anywhere, so it gets no more than it would from the disk."""

pages = Blueprint("files", __name__)


@pages.get("/page")
def page() -> Response:
    path = bench().folder.existing(asked("file"))
    if path.suffix.lower() != ".html":
        abort(404)
    response = send_file(path, "text/html")
    response.headers["Content-Security-Policy"] = APART
    return response


@pages.get("/shared/<name>")
def shared(name: str) -> Response:
    if name == "plotly.js":
        library = resources.files("plotly") / "package_data" / "plotly.min.js"
        return send_file(str(library), "text/javascript", max_age=86400)
    if name not in SHARED:
        abort(404)
    text = PAGE_FILES.get_source(current_app.jinja_env, name)[0]
    return Response(text, mimetype="text/css" if name.endswith(".css") else "text/javascript")
