"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message names the file, the place and the remedy, and commands exit with 2."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one, or nothing.

    >>> suggest("endpiont", ["endpoint", "security"])
    " Did you mean 'endpoint'?"
    """
    folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(repr(folded[match]) for match in near)}?" if near else ""
