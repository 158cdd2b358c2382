"""Which of a server's variables a name from the training data could mean."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from softgauge_edge.source import DEFAULT_SOURCE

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
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for index, variable in enumerate(variables):
            # A historian may name a tag by any tail of its path: Load, Boiler.Load or Unit1.Boiler.Load.
            tails = [" ".join(variable.path[start:]) for start in range(len(variable.path))]
            for name in {*map(spelling, (variable.identifier, variable.description, *tails))} - {""}:
                self._by_spelling[name].append(index)
            for stem in _stems(" ".join(variable.labels())):
                self._by_stem[stem].append(index)

    def match(self, tag: str) -> Match:
        if same := self._by_spelling.get(spelling(tag)):
            return Match([self._variables[index] for index in same], [])
        scores: dict[int, float] = defaultdict(float)
        total = 0.0
        for stem in sorted(_stems(tag)):
            holders = self._by_stem.get(stem, [])
            # A word that the server never uses tells no variables apart, so it weighs as a common one.
            weight = math.log(1 + len(self._variables) / len(holders)) if holders else math.log(2)
            total += weight
            for index in holders:
                scores[index] += weight
        near = [index for index, score in scores.items() if score >= NEAR * total]
        near.sort(key=lambda index: (-scores[index], len(self._variables[index].node), index))
        return Match([], [self._variables[index] for index in near])


def _stems(name: str) -> set[str]:
    """Four letters let `temp` meet `temperature`."""
    return {word if word.isdigit() else word[:4] for word in words(name)}
