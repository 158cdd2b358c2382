"""The web application, served on loopback."""

import logging
import mimetypes
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jinja2
from flask import Flask
from waitress.server import TcpWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from softgauge_edge.errors import InputError
from softgauge_trainer.report.templates import FILTERS, PAGE_FILES
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.pages import (
    answers,
    connections,
    data,
    files,
    fleet,
    gateways,
    jobs,
    placed,
    placing,
    sensors,
    studies,
)
from softgauge_trainer.workbench.pages.admission import admit_only
from softgauge_trainer.workbench.pages.messages import in_form_words
from softgauge_trainer.workbench.pages.wording import WORDS

THREADS = 16
LARGEST_UPLOAD = 16 * 2**30
LARGEST_FORM = 16 * 2**20
"""A gateway's whole configuration may be in one."""


def application(bench: Bench, token: str) -> Flask:
    # Windows takes these from its registry, where other programs are known to spoil them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = Flask(__name__)
    app.extensions["bench"] = bench
    app.config |= {"MAX_FORM_MEMORY_SIZE": LARGEST_FORM, "MAX_FORM_PARTS": 100_000}
    app.jinja_options = {"lstrip_blocks": True, "undefined": jinja2.StrictUndefined}
    app.jinja_env.loader = jinja2.ChoiceLoader([app.create_global_jinja_loader(), PAGE_FILES])
    app.jinja_env.filters |= FILTERS | WORDS | {"in_form_words": in_form_words}
    app.jinja_env.globals["bench"] = bench
    admit_only(app, token)
    for pages in (data, sensors, studies, gateways, connections, placing, placed, fleet, jobs, files):
        app.register_blueprint(pages.pages)
    app.register_error_handler(InputError, answers.refusal)
    app.register_error_handler(HTTPException, answers.failure)
    return app


@contextmanager
def serving(folder: Path, port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address with its token, and the call that answers there until Ctrl-C."""
    bench, token = Bench(folder), secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = create_server(
            application(bench, token),
            host="127.0.0.1",
            port=port,
            threads=THREADS,
            max_request_body_size=LARGEST_UPLOAD,
        )
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Leave --port out.") from error
    assert isinstance(server, TcpWSGIServer) and server.socket
    threading.Thread(target=bench.warm_up, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/?token={token}", server.run
    finally:
        bench.jobs.close()
        server.close()
