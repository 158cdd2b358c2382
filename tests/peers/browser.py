"""Headless Chromium, driven through Playwright."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.peers import require

SWITCHES = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
"""The second keeps it on loopback. Intercepting requests would too, but switches its caches off."""


@contextmanager
def open_page(url, width=1280, height=900, **options):
    """The loaded page. A script error, a console error or a request to any other place fails the test.

    `options` are those of Playwright's `new_page`, such as `color_scheme`. Complaints gather in
    `page.complaints`, which a test that expects some can clear.
    """
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    require(chromium, "chromium")
    from playwright.sync_api import sync_playwright

    def watch(request):
        place = urlsplit(request.url)[:2]
        if place != urlsplit(url)[:2] and place[0] not in ("blob", "data"):
            page.complaints.append(f"requested {request.url}")

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=SWITCHES) as browser,
    ):
        page = browser.new_page(
            viewport={"width": width, "height": height}, reduced_motion="reduce", **options
        )
        page.complaints = []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("console", lambda line: page.complaints.append(line.text) if line.type == "error" else None)
        page.on("request", watch)
        page.goto(url)
        yield page
        assert not page.complaints, page.complaints
