"""The closed list of reasons, and the choice of one for each estimate."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Ints

QUALITIES = ("good", "uncertain", "bad")
GOOD, UNCERTAIN, BAD = range(3)

REASONS = {
    "ok": GOOD,
    "reference_overdue": UNCERTAIN,
    "drift": UNCERTAIN,
    "refilling": UNCERTAIN,
    "unverified": UNCERTAIN,
    "outside_envelope": UNCERTAIN,
    "out_of_range": UNCERTAIN,
    "probes_disagree": UNCERTAIN,
    "frozen": UNCERTAIN,
    "input_uncertain": UNCERTAIN,
    "held": UNCERTAIN,
    "riding_through": UNCERTAIN,
    "model_failed": BAD,
    "analyser_lost": BAD,
    "unavailable": BAD,
    "not_running": BAD,
}
"""Where several apply, the last in this table is given."""

_CODES = tuple(REASONS)
_RANKS = {code: rank for rank, code in enumerate(_CODES)}
_QUALITY_OF_RANK = np.array(list(REASONS.values()), dtype=np.int64)
_TAG_BITS = 32


class Reasons(dict[int, str]):
    """The text, `code` or `code:tag`, of each number in `Estimates.reason`. Zero is `ok`."""

    def __init__(self) -> None:
        self._tags = [""]

    def tags(self, names: Sequence[str]) -> Ints:
        """The numbers by which `Flags.mark` knows these tags."""
        self._tags += names
        return np.arange(len(self._tags) - len(names), len(self._tags))

    def __missing__(self, number: int) -> str:
        rank, tag = divmod(int(number), 1 << _TAG_BITS)
        self[number] = f"{_CODES[rank]}:{self._tags[tag]}" if tag else _CODES[rank]
        return self[number]


class Flags:
    """The gravest reason so far for each tick and sensor."""

    def __init__(self, ticks: int, sensors: int) -> None:
        self.reason = np.zeros((ticks, sensors), dtype=np.int64)

    def mark(self, code: str, where: Bools, owners: Ints, tags: Ints | None = None) -> None:
        """`where` is ticks x channels. `tags` names each channel, or each cell."""
        if where.any():
            rows, channels = np.nonzero(where)
            tag = 0 if tags is None else np.broadcast_to(tags, where.shape)[rows, channels]
            np.maximum.at(self.reason, (rows, owners[channels]), (_RANKS[code] << _TAG_BITS) + tag)

    @property
    def quality(self) -> Ints:
        return _QUALITY_OF_RANK[self.reason >> _TAG_BITS]
