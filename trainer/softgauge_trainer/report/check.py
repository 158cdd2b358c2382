"""One line of a verdict."""

from textwrap import indent
from typing import Literal, NamedTuple

Outcome = Literal["fail", "caution", "pass", "note"]


class Check(NamedTuple):
    outcome: Outcome
    text: str
    headline: str = ""
    """Its clause of the verdict's headline, if it fails. A caution that has one leaves it undecided."""
    lines: str = ""
    """To copy into the recipe."""

    def __str__(self) -> str:
        return f"  {self.outcome:<8}{self.text}\n{indent(self.lines, ' ' * 12)}".rstrip()
