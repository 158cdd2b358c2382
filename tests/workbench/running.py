"""A real `softgauge workbench` process, and a hand on its pages."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

PROGRAM = (sys.executable, "-c", "from softgauge_trainer.cli import main; main()")


@contextmanager
def workbench(folder, program=PROGRAM, **settings):
    """Its address, with the token."""
    command = [*program, "workbench", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **settings) as process:
        try:
            printed = ""
            while not (address := re.search(r"http://\S+token=\S+", printed)):
                printed += (line := process.stdout.readline())
                assert line, printed
            yield address[0]
        finally:
            process.terminate()


class Hand:
    """It finds things as a person does, by their words. With SCREENSHOTS set, it leaves pictures there."""

    def __init__(self, page):
        self.page, self._taken = page, 0

    def press(self, words):
        self._settle()
        self.page.locator("a, button, summary").filter(
            has_text=re.compile(rf"^\s*{re.escape(words)}\s*$")
        ).locator("visible=true").first.click()

    def fill(self, **labelled):
        for label, text in labelled.items():
            self.field(label.replace("_", " ")).fill(str(text))

    def field(self, label):
        self._settle()
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).locator("visible=true").first

    def sees(self, words):
        expect(self.page.locator("body")).to_contain_text(words, use_inner_text=True, timeout=60_000)
        if folder := os.environ.get("SCREENSHOTS"):
            self._taken += 1
            self.page.wait_for_timeout(700)
            self.page.screenshot(path=Path(folder, f"{self._taken:02}.png"))

    def agrees(self, words):
        """To a question that says so."""
        self.page.locator("dialog[open]", has_text=words).wait_for()
        self.sees(words)
        self.page.click("dialog [value=yes]")

    def _settle(self):
        """A person is never quicker than the page's scripts."""
        self.page.wait_for_function(
            "() => document.readyState == 'complete' && !document.querySelector('[aria-busy]')"
        )
