"""Headless Chromium, driven through Playwright."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.peers import require


@contextmanager
def open_page(url, width=1280, height=900, **options):
    """The loaded page. A script error, a console error or a request to any other place fails the test.

    `options` are those of Playwright's `new_page`, such as `color_scheme`. Complaints gather in
    `page.complaints`, which a test that expects some can clear.
    """
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    require(chromium, "chromium")
    from playwright.sync_api import sync_playwright

    def keep_local(route):
        if urlsplit(route.request.url)[:2] == urlsplit(url)[:2]:
            route.continue_()
        else:
            page.complaints.append(f"requested {route.request.url}")
            route.abort()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.complaints = []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("console", lambda line: page.complaints.append(line.text) if line.type == "error" else None)
        page.route("**/*", keep_local)
        page.goto(url)
        yield page
        assert not page.complaints, page.complaints
