"""Whether one series of errors is smaller than another by more than chance.

Plant errors stay correlated for hours or days, and an estimate of how long is too short whenever slow errors
lie under noise. So this is the method of batch means (the t-test of Ibragimov and Müller): the rows are cut
into a few long stretches, and each counts once, with the logarithm of the ratio of its two RMSEs.
Errors that outlast a stretch make the stretches agree too well, and the test is widened for that.
"""

import numpy as np
from scipy.special import stdtrit

from softgauge_edge.arrays import Floats

STRETCHES = 8
CONFIDENCE = 0.95
NEGLIGIBLE = 1.01
"""A ratio of RMSEs. Two fits of one model differ by less, and do so steadily."""
DECISIVE = 2.5
"""A ratio of RMSEs that slow errors seldom give by chance."""
PIECES = 4 * STRETCHES


def stretch_rmses(errors: Floats, count: int = STRETCHES) -> Floats:
    return np.array([np.sqrt(np.mean(part**2)) for part in np.array_split(errors, min(count, len(errors)))])


def beats(errors: Floats, others: Floats) -> bool:
    """Both are of the same rows, in time order."""
    if len(errors) < STRETCHES:
        return False
    own, other = np.sqrt(np.mean(errors**2)), np.sqrt(np.mean(others**2))
    if NEGLIGIBLE * own >= other:
        return False

    def gains(count: int) -> Floats:
        floor = 1e-6 * other
        return np.log((stretch_rmses(others, count) + floor) / (stretch_rmses(errors, count) + floor))

    doubt = stdtrit(STRETCHES - 1, (1 + CONFIDENCE) / 2) * gains(STRETCHES).std(ddof=1) / np.sqrt(STRETCHES)
    if len(errors) >= PIECES and other < DECISIVE * own:
        # A lead that grows steadily over a sensor that is ageing is no luck, unless the leader wanders too.
        wander = np.array([piece.mean() for piece in np.array_split(errors, PIECES)])
        doubt *= _widening(min(_memory(gains(PIECES)), _memory(wander)))
    return bool(gains(STRETCHES).mean() > doubt)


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
