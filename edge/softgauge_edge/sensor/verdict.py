"""What a sensor's training found of it. It stays in the file, and every later judgement starts from it."""

from textwrap import indent
from typing import Literal

from msgspec import Struct

Outcome = Literal["fail", "caution", "pass", "note"]


class Check(Struct, frozen=True, omit_defaults=True):
    """One finding."""

    outcome: Outcome
    text: str
    headline: str = ""
    """Its clause of the verdict's headline, if it fails. A caution that has one leaves it undecided."""
    lines: str = ""
    """To copy into the recipe."""
    topic: str = ""
    """What was checked, such as `leaks` or `tolerance`."""
    met_at: float | None = None
    """For a check of the tolerance: the least that would have passed it."""

    def __str__(self) -> str:
        return f"  {self.outcome:<8}{self.text}\n{indent(self.lines, ' ' * 12)}".rstrip()


class Verdict(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome | Literal["unjudged"]
    """`note` if nothing is wrong but no tolerance was given, so that there was nothing to pass."""
    headline: str
    """One sentence, which names every failure."""
    accuracy: str = ""
    checks: tuple[Check, ...] = ()
    """The gravest first."""

    @property
    def failed(self) -> bool:
        return self.outcome == "fail"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.headline, self.accuracy, *map(str, self.checks)]))


NOT_JUDGED = Verdict("unjudged", "Not judged: its file holds no verdict. Evaluate it, or train it again.")
"""Of a file from an earlier softgauge, or from another program. It has neither passed nor failed."""
