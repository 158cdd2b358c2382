"""Steady-state detection from the load."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.errors import InputError


def load_variation(load: Floats, window: int) -> Floats:
    """The load's range over the `window` ticks that end at each tick, or NaN if one of them is missing."""

    def highest(values: Floats) -> Floats:
        return maximum_filter1d(values, window, mode="constant", cval=np.inf, origin=(window - 1) // 2)

    known = np.isfinite(load)
    variation = highest(np.where(known, load, np.inf)) + highest(np.where(known, -load, np.inf))
    return np.where(np.isfinite(variation), variation, np.nan)


def steady_rows(
    load: Floats, window: int, limit: float | None = None, stretch: tuple[int, int] | None = None
) -> tuple[Bools, float]:
    """The ticks whose load variation is within a limit, and that limit, in the load's unit.

    Without `limit`, it is the largest variation inside `stretch`, the ticks `start <= t < stop` that the
    engineer knows to be steady. With neither, it is twice the variation's lower quartile, which covers
    the noise of a unit that is steady at least a quarter of the time.
    """
    if not 2 <= window <= len(load):
        raise InputError(
            f"The steady-state window spans {window} periods. Make it span from 2 to {len(load)}, "
            "the length of the data."
        )
    variation = load_variation(np.asarray(load, dtype=float), window)
    if limit is None:
        inside = (
            variation if stretch is None else variation[max(stretch[0], 0) + window - 1 : max(stretch[1], 0)]
        )
        inside = inside[np.isfinite(inside)]
        if not inside.size:
            raise InputError(
                f"The {'data' if stretch is None else 'steady stretch'} holds no {window} periods in a row "
                "with a valid load. Shorten the window, or name a longer stretch inside the training data."
            )
        limit = float(2 * np.quantile(inside, 0.25) if stretch is None else inside.max())
    return variation <= limit, limit
