"""Whether one series of errors is smaller than another by more than chance.

It is the one test of the verdict's baselines, of `compare` and of a candidate's trial on the gateway.

Plant errors stay correlated for hours or days, and an estimate of how long is too short whenever slow errors
lie under noise. So this is the method of batch means (the t-test of Ibragimov and Müller): the rows are cut
into a few long stretches, and each counts once, with the logarithm of the ratio of its two RMSEs.
Errors that outlast a stretch make the stretches agree too well, and the test is widened for that.
Those that stay alike for half of the data still pass it one time in ten.
"""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats

STRETCHES = 8
STUDENT_T = 2.3646
"""The two-sided 95 % point, for that many stretches."""
NEGLIGIBLE = 1.01
"""A ratio of RMSEs. Two fits of one model differ by less, and do so steadily."""
DECISIVE = 2.5
"""A ratio of RMSEs that slow errors seldom give by chance."""
PIECES = 4 * STRETCHES
LEVEL = 1.05
"""A ratio of RMSEs, within which a correction has made two models alike."""


class ErrorSeries(NamedTuple):
    """A sensor's, in time order. Where only sums are kept, each is the RMS of a few neighbours."""

    after: Floats
    before: Floats
    """After and before the correction by references."""


def lead(own: ErrorSeries, other: ErrorSeries) -> str:
    """Which errors put one sensor ahead of another: `after`, `before` if those are level, or neither."""
    if beats(own.after, other.after):
        return "after"
    if beats(own.before, other.before) and not beats(other.after, own.after):
        return "before" if _rms(own.after) <= LEVEL * _rms(other.after) else ""
    return ""


def stretch_rmses(errors: Floats, count: int = STRETCHES) -> Floats:
    return np.array([_rms(part) for part in np.array_split(errors, min(count, len(errors)))])


def beats(errors: Floats, others: Floats) -> bool:
    """Both are of the same rows, in time order."""
    if len(errors) < STRETCHES:
        return False
    own, other = _rms(errors), _rms(others)
    if NEGLIGIBLE * own >= other:
        return False

    def gains(count: int) -> Floats:
        floor = 1e-6 * other
        return np.log((stretch_rmses(others, count) + floor) / (stretch_rmses(errors, count) + floor))

    doubt = STUDENT_T * gains(STRETCHES).std(ddof=1) / np.sqrt(STRETCHES)
    if len(errors) >= PIECES and other < DECISIVE * own:
        # A lead that grows steadily over a sensor that is ageing is no luck, unless the leader wanders too.
        wander = np.array([piece.mean() for piece in np.array_split(errors, PIECES)])
        doubt *= _widening(min(_memory(gains(PIECES)), _memory(wander)))
    return bool(gains(STRETCHES).mean() > doubt)


def _rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _memory(pieces: Floats) -> float:
    """The lag-1 autocorrelation, with Kendall's correction of its bias, and erring on the high side."""
    centred = pieces - pieces.mean()
    found = centred[1:] @ centred[:-1] / (centred @ centred or 1.0)
    return float(np.clip(found + (1 + 4 * found) / PIECES + 0.1, 0, 0.97))


def _widening(memory: float) -> float:
    """The true standard error of the mean over the one that the stretches show, if the pieces are AR(1)."""
    pieces = memory ** np.abs(np.subtract.outer(np.arange(PIECES), np.arange(PIECES)))
    each = PIECES // STRETCHES
    whole, stretch = pieces.mean(), pieces[:each, :each].mean()
    return float(np.sqrt(whole * (STRETCHES - 1) / (stretch - whole)))
