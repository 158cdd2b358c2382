"""What can become of a reference."""

from typing import NamedTuple

VERDICTS = {
    "applied": "applied",
    "amended": "amended the earlier result",
    "withdrawn": "withdrawn",
    "duplicate": "already known",
    "implausible": "too far from the estimate, and held back unless the next ones agree",
    "input_fault": "ignored, since an input was faulty when it was sampled",
    "invalid": "ignored as invalid",
    "unmatched": "ignored, since there is no estimate for its time",
    "superseded": "ignored, since the correction has moved on from its time",
    "future": "ignored, since its time is in the future",
    "frozen": "ignored, since the correction is frozen",
    "unknown": "not withdrawn, since no result of that time can still be changed",
}


class Outcome(NamedTuple):
    sensor: str
    time: int
    value: float
    verdict: str
    estimate: float | None = None
    """The model's own value for the sampling time, before correction."""
    published: float | None = None
    half_width: float | None = None
    """The estimate and interval that were given for that time, if the engine still has them."""
