"""The read-only HTTP server. It has threads of its own, so no client can hold up a tick."""

import contextlib
import gzip
import logging
import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

from softgauge_edge.errors import InputError
from softgauge_edge.settings.listening import is_loopback
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.routes import OF_THE_PAST, Answer, Routes
from softgauge_edge.status.settings import StatusSettings

log = logging.getLogger(__name__)

MOST_CLIENTS = 32
MOST_THREADS = 2 * MOST_CLIENTS
"""A client that was turned out keeps its thread until that has noticed."""
MOST_WAITING = MOST_CLIENTS // 2
"""Requests for the past, which take a second where others take a millisecond."""
SMALL = 1000
"""Bytes that are not worth compressing."""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}
_BUSY = Answer(b"Others are waiting for the record. Try again soon.\n", status=HTTPStatus.SERVICE_UNAVAILABLE)


class StatusServer:
    """Binds at once, and raises InputError if it cannot. With `listen = "off"` it does nothing."""

    def __init__(self, settings: StatusSettings, overview: Overview) -> None:
        self.url: str | None = None
        self._server: _Server | None = None
        self._closed = False
        if not settings.enabled:
            return
        try:
            self._server = _Server(settings.address, Routes(overview))
        except OSError as error:
            raise InputError(
                f"status.listen: cannot listen on {settings.listen}: {error.strerror}. "
                'Choose a free port on an address of this machine, or "off".'
            ) from error
        host = settings.local_host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_address[1]}/"

    def start(self) -> None:
        if self._server:
            threading.Thread(target=self._serve, args=[self._server], name="status", daemon=True).start()

    def close(self) -> None:
        if self._server:
            self._closed = True
            with contextlib.suppress(OSError):  # This wakes the thread where closing does not.
                self._server.socket.shutdown(socket.SHUT_RDWR)
            self._server.server_close()

    def _serve(self, server: "_Server") -> None:
        """Not `serve_forever`, which wakes twice a second for nothing."""
        with contextlib.suppress(OSError, ValueError):  # The socket was closed between two requests.
            while not self._closed:
                server.handle_request()


class _Server(socketserver.ThreadingTCPServer):
    """Not `HTTPServer`, which asks DNS for its own name as it starts."""

    daemon_threads = True
    # On Windows this option would let two gateways share a port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = MOST_CLIENTS

    def __init__(self, address: tuple[str, int], routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes, self.host = routes, address[0]
        self._clients: dict[socket.socket, None] = {}
        self._threads_free = threading.BoundedSemaphore(MOST_THREADS)
        self.queue, self.turn = threading.BoundedSemaphore(MOST_WAITING), threading.Lock()
        super().__init__(address, _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When full, turn out the oldest client, so that idle ones cannot block `/healthz`."""
        for oldest in list(self._clients)[: -MOST_CLIENTS + 1]:
            self._clients.pop(oldest, None)
            with contextlib.suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._clients[request] = None
        return True

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._threads_free.acquire(timeout=_Handler.timeout):
            super().process_request(request, client_address)
        else:
            self.shutdown_request(request)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._threads_free.release()

    def shutdown_request(self, request: Any) -> None:
        self._clients.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("The status server could not answer a request.")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10
    server_version, sys_version = "softgauge", ""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if self._misdirected():
            answer = Answer(b"Use localhost or 127.0.0.1.\n", status=HTTPStatus.MISDIRECTED_REQUEST)
        elif path in OF_THE_PAST:
            answer = self._answer_in_turn(path, query)
        else:
            answer = self.server.routes.answer(path, query)
        body, coding = answer.body, {}
        if len(body) > SMALL and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, coding = gzip.compress(body, 4), {"Content-Encoding": "gzip"}
        self.send_response(answer.status)
        for header in {
            "Content-Type": answer.kind,
            "Content-Length": str(len(body)),
            **coding,
            **_HEADERS,
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests would flood the journal."""

    def _answer_in_turn(self, path: str, query: str) -> Answer:
        """One at a time, so that a tick shares the interpreter with few threads, and none for nobody."""
        server = self.server
        if not server.queue.acquire(blocking=False):
            return _BUSY
        if waits := not server.turn.acquire(blocking=False):
            server.turn.acquire()
        try:
            return _BUSY if waits and self._abandoned() else server.routes.answer(path, query)
        finally:
            server.turn.release()
            server.queue.release()

    def _abandoned(self) -> bool:
        self.connection.settimeout(0)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        finally:
            self.connection.settimeout(self.timeout)

    def _misdirected(self) -> bool:
        """A web page elsewhere can point a name of its own at loopback, and so read what is served there."""
        if not is_loopback(self.server.socket.getsockname()[0]):
            return False
        try:
            name = urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname or ""
        except ValueError:
            return True
        return name != self.server.host and not is_loopback(name)
