"""Who may use the workbench: the browser that opened its address, from its own pages."""

import secrets

from flask import Flask, abort, redirect, request
from werkzeug import Response

POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
)


def admit_only(app: Flask, token: str) -> None:
    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(), token.encode())

    @app.before_request
    def admit() -> Response | None:
        port = request.environ["SERVER_PORT"]
        # Another site can point a name of its own at this computer.
        if request.headers.get("Host") not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            abort(403, "The workbench answers only at 127.0.0.1.")
        # A browser gives its cookies to every port, so a page on another is told apart by its origin.
        own = f"http://{request.host}"
        if request.headers.get("Origin", own if request.method in ("GET", "HEAD") else "") != own:
            abort(403, "The workbench answers only its own pages.")
        cookie = f"softgauge-{port}"
        if is_token(request.args.get("token", "")):
            response = redirect("/")
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return response
        if not is_token(request.cookies.get(cookie, "")):
            abort(
                403, "Open the address that the workbench printed when it started. It is new at each start."
            )
        return None

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        return response
