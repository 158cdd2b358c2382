"""What each address of the status server answers."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from softgauge_edge.errors import InputError
from softgauge_edge.status.listing import view
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.snapshot import Snapshot

TEXT, JSON = "text/plain; charset=utf-8", "application/json"
MOST_TRENDS, MOST_POINTS, LONGEST_TREND = 24, 1000, 31 * 86400
LATEST_MS = 2**62 // 10**6
OF_THE_PAST = ("/trends.json", "/explain.json")
"""These read the record, and the server has them wait their turn."""
SHARE = 0.05
"""The most of a core that rebuilding one answer may take, however often it is asked for."""

_FOLDER = Path(__file__).with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class Answer(NamedTuple):
    body: bytes
    kind: str = TEXT
    status: HTTPStatus = HTTPStatus.OK


class Routes:
    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        self._files = {f"/{file.name}": file for file in _FOLDER.iterdir() if file.suffix in _KINDS}
        self._files["/"] = self._files["/index.html"]
        self._recent: dict[str, tuple[Any, float]] = {}
        # One answer is built at a time, so that a tick shares the interpreter with few threads.
        self._present = threading.RLock()

    def answer(self, path: str, query: str) -> Answer:
        if file := self._files.get(path):
            return Answer(file.read_bytes(), f"{_KINDS[file.suffix]}; charset=utf-8")
        try:
            return self._built(path, parse_qsl(query))
        except InputError as error:
            return Answer(f"{error}\n".encode(), status=HTTPStatus.UNPROCESSABLE_ENTITY)

    def _built(self, path: str, pairs: list[tuple[str, str]]) -> Answer:
        asked = dict(pairs)
        match path:
            case "/healthz":
                problems = self._rationed(path, self._overview.problems)
                status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
                return Answer("\n".join([*(problems or ["ok"]), ""]).encode(), status=status)
            case "/metrics":
                return self._rationed(path, self._metrics)
            case "/status.json":
                return self._rationed(path, lambda: _json(self._snapshot()))
            case "/page.json":
                pages = {key: str(_whole(asked, key, 0)) for key in ("sensors_page", "tags_page")}
                with self._present:
                    return _json(view(self._snapshot(), asked | pages))
            case "/trends.json":
                return self._trends([name for key, name in pairs if key == "sensor"][:MOST_TRENDS], asked)
            case "/explain.json":
                return self._explain(asked)
        return Answer(b"Not found. Try /, /status.json, /metrics or /healthz.\n", status=HTTPStatus.NOT_FOUND)

    def _rationed(self, key: str, build: Callable[[], Any]) -> Any:
        with self._present:
            if key not in self._recent or time.monotonic() >= self._recent[key][1]:
                started = time.thread_time()
                built = build()
                self._recent[key] = built, time.monotonic() + min(2.0, (time.thread_time() - started) / SHARE)
            return self._recent[key][0]

    def _snapshot(self) -> Snapshot:
        return self._rationed("snapshot", self._overview.snapshot)

    def _metrics(self) -> Answer:
        # Its library costs memory that a gateway without Prometheus need not spend.
        from softgauge_edge.status.metrics import exposition

        return Answer(exposition(self._snapshot()), "text/plain; version=0.0.4; charset=utf-8")

    def _trends(self, names: list[str], asked: Mapping[str, str]) -> Answer:
        seconds = min(_whole(asked, "seconds", 3600) or 1, LONGEST_TREND)
        points, trends = min(_whole(asked, "points", 600) or 1, MOST_POINTS), {}
        until = _whole(asked, "until", 0) * 10**6 or None
        for name in names:
            with suppress(KeyError):
                trends[name] = self._overview.past.trend(name, seconds, points, until)
        return _json(trends)

    def _explain(self, asked: Mapping[str, str]) -> Answer:
        name, at = asked.get("sensor", ""), _whole(asked, "at", time.time_ns() // 10**6)
        since = _whole(asked, "since", 0) * 10**6 or None
        try:
            return _json(self._overview.past.explain(name, at * 10**6, since))
        except KeyError:
            raise InputError(f"There is no sensor {name!r}.") from None


def _json(content: object) -> Answer:
    return Answer(msgspec.json.encode(content), JSON)


def _whole(asked: Mapping[str, str], key: str, default: int) -> int:
    text = asked.get(key, str(default))
    if not (text.isdecimal() and len(text) < 14 and int(text) < LATEST_MS):
        raise InputError(
            f"{key} must be a whole number, and a time is in UTC milliseconds; got {text[:40]!r}."
        )
    return int(text)
