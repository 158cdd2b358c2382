"""Follows docs/tutorial.md in Chromium, on the demo, and renews the manual's pictures.

python -m tests.docs.pictures
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.peers.browser import open_page
from tests.workbench.running import PROGRAM, Hand

DOCS = Path(__file__).parents[2] / "docs"
WIDTH = 1280
INPUTS = ["Unit load", "Total coal", "Total air", "FD fan flow", "ID fan flow"]


@contextmanager
def demo() -> Iterator[tuple[str, str]]:
    """The addresses of its workbench and of its status page."""
    program = [*PROGRAM, "demo", "--workbench"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            program, cwd=folder, env=os.environ | {"BROWSER": "true"}, stdout=subprocess.PIPE, text=True
        ) as process,
    ):
        try:
            printed = ""
            while "token=" not in printed:
                assert process.stdout and process.poll() is None, printed
                printed += process.stdout.readline()
            yield re.findall(r"http://\S+", printed)[-1], re.findall(r"Status page: (\S+)", printed)[-1]
        finally:
            process.terminate()


def take(hand: Hand, name: str, height: int) -> None:
    hand.page.set_viewport_size({"width": WIDTH, "height": height})
    hand.page.evaluate("document.getElementById('said')?.click(); scrollTo(0, 0)")
    hand.page.mouse.move(0, 0)
    hand.page.wait_for_timeout(2000)
    hand.page.screenshot(path=DOCS / f"{name}.png")


def train(hand: Hand) -> None:
    for words in ["Data", "dcs.csv"]:
        hand.press(words)
    hand.page.wait_for_selector("body.drawn")
    take(hand, "tutorial-data", 640)
    hand.press("Make a sensor")
    hand.field("The tag to estimate").select_option("Flue gas O2")
    hand.fill(Its_name="o2-new")
    hand.press("Continue")
    hand.fill(The_error_that_you_accept=0.6, The_tag_that_shows_running="Unit load")
    hand.field("The tag that shows running: limit").fill("450")
    hand.fill(A_result_comes_every="1min")
    take(hand, "tutorial-settings", 700)
    hand.press("Choose its inputs yourself")
    for tag in INPUTS:
        hand.page.check(f'[name=inputs][value="{tag}"]')
    hand.press("Save and train")
    hand.page.frame_locator("iframe").locator("#verdict", has_text="Passes").wait_for(timeout=600_000)
    hand.page.frame_locator("iframe").locator("body.drawn").wait_for()
    take(hand, "tutorial-report", 1300)


def replace(hand: Hand) -> None:
    for words in ["Put it on a gateway", "Try it beside o2", "Review the change"]:
        hand.press(words)
    hand.agrees("Nothing that is published changes.")
    hand.sees("It now gives")
    hand.page.wait_for_timeout(120_000)
    take(hand, "tutorial-trial", 800)
    hand.press("Fleet")
    hand.sees("On trial")
    take(hand, "workbench", 690)
    for words in ["o2", "Promote it"]:
        hand.press(words)
    hand.agrees("in place of")
    hand.sees("has the model")
    hand.press("Look it up")
    hand.sees("Because of")
    hand.press("Roll back")
    hand.agrees("goes back to the model")
    hand.sees("again")


def main() -> None:
    with demo() as (workbench, status):
        with open_page(workbench, WIDTH) as page:
            train(hand := Hand(page))
            replace(hand)
        with open_page(status, WIDTH) as page:
            page.wait_for_selector(".trend polyline")
            take(Hand(page), "status-page", 1000)


if __name__ == "__main__":
    main()
