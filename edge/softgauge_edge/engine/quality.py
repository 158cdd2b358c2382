"""The closed list of reasons, and the choice of one for each estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Ints

QUALITIES = ("good", "uncertain", "bad")
GOOD, UNCERTAIN, BAD = range(3)


class Reason(NamedTuple):
    quality: int
    meaning: str


REASONS = {
    "": Reason(GOOD, "The inputs are live, valid and inside the envelope."),
    "reference_overdue": Reason(UNCERTAIN, "No reference has been applied for over twice the usual time."),
    "drift": Reason(UNCERTAIN, "References keep disagreeing with the model by more than in training."),
    "refilling": Reason(UNCERTAIN, "The tag's lags and filters are filling after a start or a gap."),
    "unverified": Reason(UNCERTAIN, "A tag that the sensor only watches is unavailable."),
    "outside_envelope": Reason(UNCERTAIN, "The tag does not agree with the others as it did in training."),
    "out_of_range": Reason(UNCERTAIN, "The tag is, or just was, outside its range in training."),
    "probes_disagree": Reason(UNCERTAIN, "The input's probes differ by more than their limit."),
    "frozen": Reason(UNCERTAIN, "The tag has stood still for longer than is usual for it."),
    "input_uncertain": Reason(UNCERTAIN, "The server marks the tag Uncertain."),
    "held": Reason(UNCERTAIN, "The tag is unavailable, and its last value stands in."),
    "riding_through": Reason(UNCERTAIN, "The analyser is out, and the sensor goes on without it."),
    "model_failed": Reason(BAD, "The model gave no finite value."),
    "analyser_lost": Reason(BAD, "The analyser has been out for longer than the sensor may ride through."),
    "unavailable": Reason(BAD, "The tag has been unavailable for longer than it may be held."),
    "not_running": Reason(BAD, "The sensor's running condition is false."),
}
"""Where several apply, the last in this table is given."""

_CODES = tuple(REASONS)
_RANKS = {code: rank for rank, code in enumerate(_CODES)}
_QUALITY_OF_RANK = np.array([reason.quality for reason in REASONS.values()], dtype=np.int64)
_TAG_BITS = 32


class Reasons(dict[int, str]):
    """The text, `code` or `code:tag`, of each number in `Estimates.reason`. A good estimate's is empty."""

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
        if np.count_nonzero(where):
            rows, channels = np.nonzero(where)
            tag = 0 if tags is None else np.broadcast_to(tags, where.shape)[rows, channels]
            np.maximum.at(self.reason, (rows, owners[channels]), (_RANKS[code] << _TAG_BITS) + tag)

    @property
    def quality(self) -> Ints:
        return _QUALITY_OF_RANK[self.reason >> _TAG_BITS]
