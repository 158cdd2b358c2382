"""Which of a server's variables a name from the training data could mean."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from softgauge_edge.sources.source import DEFAULT_SOURCE

MOST_CANDIDATES = 6
NEAR = 0.5
"""The least share of a name's words, weighted by rarity, that a near match has."""

# Splits InletNOx and SCRInlet, but not pH or NOx.
_HUMP = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Chinese has no spaces, so each character counts as a word.
_WORD = re.compile(r"\d+|[\u3400-\u9fff]|[^\W\d_\u3400-\u9fff]+")


class Variable(NamedTuple):
    node: str
    path: tuple[str, ...]
    identifier: str = ""
    """The node's identifier, where that is text."""
    description: str = ""
    source: str = DEFAULT_SOURCE

    def labels(self) -> list[str]:
        return [self.identifier, self.description, "/".join(self.path)]


class Match(NamedTuple):
    same: list[Variable]
    """They have the name, apart from case and punctuation."""
    near: list[Variable]
    """Where none has it, those that share most of its words, best first."""
    found: int
    """How many there are, of which `near` holds the first few."""

    @property
    def candidates(self) -> list[Variable]:
        return self.same[:MOST_CANDIDATES] or self.near

    def for_place(self, hints: Collection[str]) -> Variable | None:
        """The only variable of that name, or the only one with the words of a unit or side, such as 2."""
        labelled = [set(words(" ".join(variable.labels()))) for variable in self.same]
        telling = {hint for hint in hints if any(hint in own for own in labelled)}
        fitting = [variable for variable, own in zip(self.same, labelled, strict=True) if telling <= own]
        return fitting[0] if len(fitting) == 1 else None


def words(name: str) -> list[str]:
    """
    >>> words("SCRInletNOx_A2")
    ['scr', 'inlet', 'nox', 'a', '2']
    """
    return _WORD.findall(_HUMP.sub(" ", unicodedata.normalize("NFKC", name)).casefold())


def spelling(name: str) -> str:
    """The name without case or punctuation. Numbers stay apart, since mill 1.2 is not mill 12.

    >>> spelling("Slurry pH") == spelling("SLURRY_PH"), spelling("Mill 1.2") == spelling("Mill 12")
    (True, False)
    """
    return "".join(f"{word}." if word.isdigit() else word for word in words(name))


def search(variables: Sequence[Variable], text: str) -> list[Variable]:
    """The variables whose labels hold every word of the text."""
    wanted = words(text)

    def holds(labels: str) -> bool:
        return all(word in labels for word in wanted)

    return [variable for variable in variables if holds(" ".join(map(spelling, variable.labels())))]


class Matcher:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._by_spelling: dict[str, list[int]] = defaultdict(list)
        by_stem: dict[str, list[int]] = defaultdict(list)
        spelt, stems = cache(spelling), cache(_stems)
        for index, variable in enumerate(variables):
            # A historian may name a tag by any tail of its path: Load, Boiler.Load or Unit1.Boiler.Load.
            tails = accumulate(map(spelt, reversed(variable.path)), lambda tail, part: part + tail)
            for name in {spelt(variable.identifier), spelt(variable.description), *tails} - {""}:
                self._by_spelling[name].append(index)
            for stem in stems(variable.identifier).union(*map(stems, (variable.description, *variable.path))):
                by_stem[stem].append(index)
        self._by_stem = {stem: np.array(holders) for stem, holders in by_stem.items()}
        self._lengths = np.array([len(variable.node) for variable in variables])

    def match(self, tag: str) -> Match:
        if same := self._by_spelling.get(spelling(tag)):
            return Match([self._variables[index] for index in same], [], len(same))
        scores, total = np.zeros(len(self._variables)), 0.0
        for stem in sorted(_stems(tag)):
            if (holders := self._by_stem.get(stem)) is None:
                # A word that the server never uses tells no variables apart, so it weighs as a common one.
                total += math.log(2)
            else:
                total += (weight := math.log(1 + len(scores) / len(holders)))
                scores[holders] += weight
        near = np.flatnonzero((scores >= NEAR * total) & (scores > 0))
        best = near[np.lexsort((self._lengths[near], -scores[near]))[:MOST_CANDIDATES]]
        return Match([], [self._variables[index] for index in best], len(near))


def _stems(name: str) -> set[str]:
    """Four letters let `temp` meet `temperature`."""
    return {word if word.isdigit() else word[:4] for word in words(name)}
