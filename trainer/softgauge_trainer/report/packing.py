"""Long series made small enough for a page. `trend.js` unpacks them, and thins them afresh for each zoom."""

import base64
import zlib
from typing import Any

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.history.track import distinct


def extremes(columns: list[Floats], stretch: int) -> Ints:
    """The first and last rows, and those where any column is least or greatest in each stretch of rows."""
    count = len(columns[0])
    if stretch == 1:
        return np.arange(count)
    starts, found = np.arange(0, count, stretch), [np.array([0, count - 1])]
    for values in columns:
        table = np.pad(values, (0, -count % stretch), constant_values=np.nan).reshape(-1, stretch)
        found += [
            starts + np.where(np.isnan(table), -np.inf, side * table).argmax(axis=1) for side in (1, -1)
        ]
    return distinct(np.concatenate(found))


def pack(values: Floats, decimals: int, exact: Bools | None = None) -> dict[str, Any]:
    """Rounded values as steps from each to the next, which compress well. `trend.js` reverses this.

    Code 0 is NaN, and the steps 0, -1, 1, -2 ... are 1, 2, 3, 4 ... All the lowest bytes come first.
    A value too large for that, such as a historian's 3e38 for no value, is in `exact` with its row, as
    are those that the caller marks.
    """
    known = np.abs(values) < 2**50 / 10.0**decimals
    if exact is not None:
        known &= ~exact
    huge = np.flatnonzero(np.isfinite(values) & ~known)
    whole = np.rint(values[known] * 10.0**decimals).astype(np.int64)
    steps, codes = np.diff(whole, prepend=0), np.zeros(len(values), dtype="<u8")
    codes[known] = 2 * np.abs(steps) + (steps >= 0)
    width = (int(codes.max()).bit_length() + 7) // 8
    planes = codes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    data = base64.b64encode(packer.compress(planes) + packer.flush()).decode()
    return {"decimals": decimals, "data": data, "exact": [[row, values[row]] for row in huge.tolist()]}


def pack_times(times: Ints) -> dict[str, Any]:
    """Milliseconds, as whole seconds where they all are."""
    return pack(times.astype(float), 0 if (times % 1000).any() else -3)
