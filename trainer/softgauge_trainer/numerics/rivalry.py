"""Whether one series of errors is smaller than another by more than chance.

Plant errors stay correlated for hours or days, and an estimate of how long is too short whenever slow errors
lie under noise. So this is the method of batch means (the t-test of Ibragimov and Müller): the rows are cut
into a few long stretches, and each counts once, with the logarithm of the ratio of its two RMSEs.
"""

import numpy as np
from scipy.special import stdtrit

from softgauge_edge.arrays import Floats

STRETCHES = 8
CONFIDENCE = 0.95
NEGLIGIBLE = 1.01
"""A ratio of RMSEs. Two fits of one model differ by less, and do so steadily."""


def stretch_rmses(errors: Floats) -> Floats:
    return np.array(
        [np.sqrt(np.mean(part**2)) for part in np.array_split(errors, min(STRETCHES, len(errors)))]
    )


def beats(errors: Floats, others: Floats) -> bool:
    """Both are of the same rows, in time order."""
    if len(errors) < STRETCHES or NEGLIGIBLE**2 * np.mean(errors**2) >= np.mean(others**2):
        return False
    floor = 1e-6 * np.sqrt(np.mean(others**2))
    gains = np.log((stretch_rmses(others) + floor) / (stretch_rmses(errors) + floor))
    doubt = stdtrit(STRETCHES - 1, (1 + CONFIDENCE) / 2) * gains.std(ddof=1) / np.sqrt(STRETCHES)
    return bool(gains.mean() > doubt)
