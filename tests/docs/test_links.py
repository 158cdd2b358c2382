"""The manual's links, and the commands that it shows."""

import re

import click
import pytest

from softgauge_edge.cli import main as gateway
from softgauge_trainer.cli import main as trainer
from tests.docs.manual import CHECKOUT

DOCS = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [*CHECKOUT.glob("*.md"), *DOCS, CHECKOUT / "examples" / "README.md"]
PROGRAMS = {"softgauge": trainer, "softgauge-edge": gateway}
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(CHECKOUT).as_posix())


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text(encoding="utf-8"))


def links(path):
    """Each as its file and its anchor."""
    for link in re.findall(r'(?:\]\(|src=")([^)"]+)', prose(path)):
        name, _, anchor = link.partition("#")
        if "://" not in name:
            yield (path.parent / name).resolve() if name else path, anchor


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_every_link_leads_somewhere(path):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {file for file, _ in links(CHECKOUT / "README.md")}


@each_page
def test_the_commands_shown_have_those_options(path):
    text = path.read_text(encoding="utf-8").replace("\\\n", "")
    shown = re.findall(r"(?m)(?:^|`|\$ |-u softgauge )(softgauge(?:-edge)?) ([a-z]+)([ `][^`#\n]*)", text)
    for program, name, rest in shown:
        command = PROGRAMS[program].get_command(click.Context(PROGRAMS[program]), name)
        if command is not None and not rest.startswith("`"):
            known = {option for param in command.params for option in param.opts + param.secondary_opts}
            assert set(re.findall(r"(?<![\w-])--[a-z-]+", rest)) <= known, f"{program} {name}{rest}"
