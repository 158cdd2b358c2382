"""The closed list of reasons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Ints

QUALITIES = ("good", "uncertain", "bad")
GOOD, UNCERTAIN, BAD = range(3)


class Reason(NamedTuple):
    number: int
    """For outputs that carry no text. A number never changes its meaning."""
    quality: int
    """Of an estimate that has this for its reason. As a flag it may stand beside any quality."""
    meaning: str


REASONS = {
    "": Reason(0, GOOD, "No fault or excursion adds materially to the estimate's error."),
    "imprecise": Reason(15, UNCERTAIN, "The model's own interval is wider than the tolerance here."),
    "extrapolating": Reason(18, UNCERTAIN, "The inputs are in a combination that the model has not learned."),
    "aged": Reason(12, UNCERTAIN, "The interval has grown past the tolerance since the last check."),
    "reference_overdue": Reason(1, UNCERTAIN, "This correction has had no reference, or none for very long."),
    "reference_disagrees": Reason(13, UNCERTAIN, "The last reference was far from the estimate."),
    "mistimed": Reason(19, UNCERTAIN, "The analyser follows the plant later, or sooner, than in training."),
    "drift": Reason(2, UNCERTAIN, "References keep disagreeing with the model by more than in training."),
    "state_lost": Reason(16, UNCERTAIN, "The gateway could not recover what it had learned of this sensor."),
    "refilling": Reason(3, UNCERTAIN, "Lags and filters are filling after a start or a gap."),
    "unverified": Reason(4, UNCERTAIN, "A tag that is no input of the model is unavailable, or of no use."),
    "outside_envelope": Reason(
        5, UNCERTAIN, "The tag does not agree with its witnesses as it did in training."
    ),
    "out_of_range": Reason(6, UNCERTAIN, "The tag is, or just was, outside its range in training."),
    "jumped": Reason(
        14, UNCERTAIN, "The tag has leapt further than it ever did in training, and not come back."
    ),
    "noisy": Reason(17, UNCERTAIN, "The tag is far noisier than it ever was in training."),
    "probes_disagree": Reason(7, UNCERTAIN, "The input's probes differ by more than their limit."),
    "frozen": Reason(8, UNCERTAIN, "The tag is stuck, or far smoother than it ever was in training."),
    "input_uncertain": Reason(9, UNCERTAIN, "The server marks the tag Uncertain."),
    "held": Reason(10, UNCERTAIN, "The tag is unavailable, and its last value stands in."),
    "riding_through": Reason(11, UNCERTAIN, "The analyser is out, and the sensor goes on without it."),
    "model_failed": Reason(100, BAD, "The model gave no finite value."),
    "analyser_lost": Reason(101, BAD, "The analyser has been out for longer than may be ridden through."),
    "unavailable": Reason(102, BAD, "The tag has been unavailable for longer than it may be held."),
    "not_running": Reason(103, BAD, "The sensor's running condition is false."),
}
"""From the mildest to the gravest."""

_CODES = tuple(REASONS)
_QUALITY_OF_RANK = np.array([reason.quality for reason in REASONS.values()], dtype=np.int64)
_TAG_BITS = 32

CODES = {code: rank << _TAG_BITS for rank, code in enumerate(_CODES)}
"""A reason is known inside the engine by its code's number here, plus its tag's from `Reasons.tags`."""


def meaning(reason: str) -> str:
    """Of a `code` or a `code:tag`, in a sentence."""
    code, _, tag = reason.partition(":")
    sentence = REASONS[code].meaning if code in REASONS else code
    return f"{tag}: {sentence}" if tag else sentence


def code_of(reasons: Ints) -> Ints:
    """Their numbers in `CODES`, without their tags'."""
    return reasons >> _TAG_BITS << _TAG_BITS


def quality_of(reasons: Ints) -> Ints:
    return _QUALITY_OF_RANK[reasons >> _TAG_BITS]


class Reasons(dict[int, str]):
    """The text, `code` or `code:tag`, of each number in `Estimates.reason`. A good estimate's is empty."""

    def __init__(self) -> None:
        self._tags = [""]
        self.lists: dict[int, tuple[str, ...]] = {}
        """The lists of flags that have been spelled out lately, by the hash of their numbers."""

    def tags(self, names: Sequence[str]) -> Ints:
        self._tags += names
        return np.arange(len(self._tags) - len(names), len(self._tags))

    def __missing__(self, number: int) -> str:
        rank, tag = divmod(int(number), 1 << _TAG_BITS)
        self[number] = f"{_CODES[rank]}:{self._tags[tag]}" if tag else _CODES[rank]
        return self[number]
