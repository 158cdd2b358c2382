"""What each address of the status server answers."""

import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

import msgspec

from softgauge_edge.status.overview import Overview

TEXT, JSON = "text/plain; charset=utf-8", "application/json"
MOST_TRENDS = 24
SHARE = 0.05
"""The most of a core that rebuilding one answer may take, however often it is asked for."""

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/trend.js": ("trend.js", "text/javascript"),
    "/text.js": ("text.js", "text/javascript"),
}


class Answer(NamedTuple):
    body: bytes
    kind: str = TEXT
    status: HTTPStatus = HTTPStatus.OK


class Routes:
    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        self._builders: dict[str, Callable[[], Answer]] = {
            "/status.json": lambda: Answer(msgspec.json.encode(overview.snapshot()), JSON),
            "/healthz": self._health,
            "/metrics": self._metrics,
        }
        self._recent: dict[str, tuple[Answer, float]] = {}
        # One answer is built at a time, so that a tick shares the interpreter with one thread at most.
        self._building = threading.Lock()

    def answer(self, path: str, query: str) -> Answer:
        if path in _PAGE:
            name, kind = _PAGE[path]
            return Answer((Path(__file__).with_name("page") / name).read_bytes(), f"{kind}; charset=utf-8")
        if path == "/trends.json":
            names = parse_qs(query).get("sensor", [])[:MOST_TRENDS]
            with self._building:
                return Answer(msgspec.json.encode(self._overview.trends(names)), JSON)
        if path in self._builders:
            with self._building:
                return self._rationed(path)
        return Answer(b"Not found. Try /, /status.json, /metrics or /healthz.\n", status=HTTPStatus.NOT_FOUND)

    def _rationed(self, path: str) -> Answer:
        if path not in self._recent or time.monotonic() >= self._recent[path][1]:
            started = time.thread_time()
            answer = self._builders[path]()
            self._recent[path] = answer, time.monotonic() + min(2.0, (time.thread_time() - started) / SHARE)
        return self._recent[path][0]

    def _health(self) -> Answer:
        if problems := self._overview.snapshot().problems:
            return Answer("\n".join([*problems, ""]).encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Answer(b"ok\n")

    def _metrics(self) -> Answer:
        # Its library costs memory that a gateway without Prometheus need not spend.
        from softgauge_edge.status.metrics import exposition

        return Answer(exposition(self._overview.snapshot()), "text/plain; version=0.0.4; charset=utf-8")
