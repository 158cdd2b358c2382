"""What is kept of a stretch of one sensor's ticks. Summaries merge, so any span's comes from shorter ones."""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.record.tables import FIELDS, TickTable, code_of

INTERVAL = 300.0


class Summary(NamedTuple):
    """Counts and sums, but for the two extremes. Each is a number, or an array of them."""

    lowest: Floats
    highest: Floats
    ticks: Floats
    good: Floats
    uncertain: Floats
    idle: Floats
    """Ticks at which the unit was not running."""
    value: Floats
    lower: Floats
    upper: Floats
    uncorrected: Floats
    references: Floats
    """This and the rest are the scores, of frequent references only."""
    measured: Floats
    squares_before: Floats
    squares_after: Floats
    """Of the errors, before and after correction."""
    inside: Floats


SCORES = slice(Summary._fields.index("references"), None)


def score(measured: Floats, uncorrected: Floats, corrected: Floats, lower: Floats, upper: Floats) -> Floats:
    """The scores of each reference, on a new first axis. They are zero where there is none."""
    before, after = measured - uncorrected, measured - corrected
    scores = [np.ones_like(after), measured, before**2, after**2, (lower <= measured) & (measured <= upper)]
    return np.where(np.isfinite(before + after), scores, 0)


def summarise(table: TickTable, start: int = 0) -> Floats:
    """A summary of each tick alone, as fields x members x rows. The members' columns begin at `start`."""
    members = table.values[start:].reshape(-1, len(FIELDS), len(table)).transpose(1, 0, 2)
    value, quality, reason = (members[FIELDS.index(name)] for name in ("value", "quality", "reason"))
    idle = [code for code, text in table.texts.items() if text.startswith("not_running")]
    summaries = np.zeros((len(Summary._fields), *value.shape))
    fields = Summary(*summaries)
    fields.lowest[:] = fields.highest[:] = value
    fields.ticks[:] = ~np.isnan(quality)
    fields.good[:], fields.uncertain[:] = quality == code_of("good"), quality == code_of("uncertain")
    fields.idle[:] = np.isin(reason, idle) if idle else 0
    for name in ("value", "lower", "upper", "uncorrected"):
        np.copyto(getattr(fields, name), members[FIELDS.index(name)], where=~np.isnan(value))
    return summaries


def merge(summaries: Floats, starts: Ints | None = None) -> Floats:
    """Merge along the last axis: all into one, or from each of `starts` to the next."""
    at = [0] if starts is None else starts
    merged = np.add.reduceat(summaries, at, axis=-1)
    merged[0] = np.fmin.reduceat(summaries[0], at, axis=-1)
    merged[1] = np.fmax.reduceat(summaries[1], at, axis=-1)
    return merged
