"""What can become of a reference."""

from typing import NamedTuple

from softgauge_edge.engine.references.bias_filter import Records

VERDICTS = {
    "applied": "applied",
    "amended": "amended the earlier result",
    "confirmed": "held back at first, and confirmed since",
    "checked": "kept as a check on the analyser, which agrees with it",
    "disputed": "kept as a check on the analyser, which disagrees with it",
    "withdrawn": "withdrawn",
    "duplicate": "already known",
    "waiting": "being matched to the estimate for its time",
    "implausible": "too far from the estimate, and held back unless the next ones agree",
    "refuted": "ignored, since the results after it contradict it",
    "input_fault": "ignored, since an input was faulty when it was sampled",
    "invalid": "ignored as invalid",
    "unmatched": "ignored, since there is no estimate for its time",
    "superseded": "ignored, since the correction has moved on from its time",
    "future": "ignored, since its time is in the future",
    "frozen": "ignored, since the correction is frozen",
    "unknown": "not withdrawn, since no result of that time can still be changed",
}
HEEDED = ("applied", "amended", "confirmed", "checked")
"""The verdicts on the references that stand. No other is in any figure."""
EFFECTIVE = (*HEEDED, "disputed", "withdrawn")
"""Those that have changed something."""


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
    user: str | None = None
    """Who entered it: empty for a node or a broker, and None if it was read from the target's tag."""
    match: Records | None = None
