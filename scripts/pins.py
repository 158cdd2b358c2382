"""Writes the versions installed in this environment to pins/. Run it through `make pins`."""

import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [text for extra in PROJECT["optional-dependencies"].values() for text in extra]
# The oldest Python needs the most: later ones only drop back-ports.
OLDEST_PYTHON = {"python_version": "3.11", "python_full_version": "3.11.0"}


def needed(requirements: Iterable[str]) -> set[str]:
    """The names of the packages that the requirements bring, directly or through others."""
    pending = [(text, "") for text in requirements]
    seen: set[tuple[str, str]] = set()
    while pending:
        text, extra = pending.pop()
        requirement = Requirement(text)
        name = canonicalize_name(requirement.name)
        applies = not requirement.marker or requirement.marker.evaluate({**OLDEST_PYTHON, "extra": extra})
        for part in ("", *requirement.extras):
            if applies and name != PROJECT["name"] and (name, part) not in seen:
                seen.add((name, part))
                pending += [(inner, part) for inner in metadata.requires(name) or ()]
    return {name for name, _ in seen}


def write(file: str, purpose: str, names: set[str]) -> None:
    lines = [f"{name}=={metadata.version(name).partition('+')[0]}\n" for name in sorted(names)]
    (ROOT / "pins" / file).write_text(f"# {purpose} Written by `make pins`.\n{''.join(lines)}")


if __name__ == "__main__":
    gateway = needed(PROJECT["dependencies"])
    write("gateway.txt", "All that a gateway runs, and so all that an offline archive holds.", gateway)
    write("workstation.txt", "What the extras add.", needed(EXTRAS) - gateway)
