"""Tables of numbers as few bytes.

Each column becomes integers: its digits if it has a few decimal places, and otherwise the leading bits of its
floats. Those are delta coded along time, zigzag coded, split into byte planes and deflated. Decimals and
32-bit floats come back exactly, and other numbers to ten digits. Columns are deflated in stripes, so that
one sensor can be read without the other hundreds.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints

STRIPE = 64
MOST_PLACES, DIGITS = 6, 10
_SINGLE, _DOUBLE = 29, 16
"""How many trailing bits of a float are dropped. A column's form is one of these, or its decimal places."""
_DOUBTFUL, _MISSING = 1, 2

Bytes = NDArray[np.uint8]


class Stripe(Struct, array_like=True):
    forms: bytes
    starts: bytes
    planes: bytes
    marks: bytes
    """Empty if no cell is doubtful or missing."""


def pack(values: Floats, doubtful: Bools) -> list[Stripe]:
    """Both are columns x rows. NaN is a missing value."""
    missing = ~np.isfinite(values)
    marks = np.where(missing, np.uint8(_MISSING), doubtful) if missing.any() else doubtful.view(np.uint8)
    forms, integers = _integers(np.where(missing, 0.0, values))
    planes = _zigzag(np.diff(integers)).astype("<i8", copy=False)[..., None].view(np.uint8)
    stripes = []
    for start in range(0, len(values), STRIPE):
        own = slice(start, start + STRIPE)
        depth = (int(planes[own].view("<u8").max(initial=0)).bit_length() + 7) // 8
        stripes.append(
            Stripe(
                forms[own].tobytes(),
                _deflate(integers[own, 0].astype("<i8").tobytes()),
                _deflate(*(planes[own, :, plane].tobytes() for plane in range(depth))),
                _deflate(marks[own].tobytes()) if marks[own].any() else b"",
            )
        )
    return stripes


def unpack(stripes: Sequence[Stripe], rows: int, columns: Ints) -> tuple[Floats, Bools]:
    """These columns x rows. A negative column is all missing.

    >>> stripes = pack(np.array([[45.67, np.nan], [1, 2]]), np.array([[True, False], [False, False]]))
    >>> [part.tolist() for part in unpack(stripes, 2, np.array([0, -1]))]
    [[[45.67, nan], [nan, nan]], [[True, False], [False, False]]]
    """
    forms, steps = np.zeros(len(columns), np.uint8), np.zeros((len(columns), rows), "<i8")
    marks = np.full(steps.shape, _MISSING, np.uint8)
    starts, cells = np.zeros(len(columns), np.int64), steps[..., None].view(np.uint8)
    for number in set((columns[columns >= 0] // STRIPE).tolist()):
        stripe, wanted = stripes[number], np.flatnonzero(columns // STRIPE == number)
        own, width = columns[wanted] % STRIPE, len(stripe.forms)
        forms[wanted] = np.frombuffer(stripe.forms, np.uint8)[own]
        starts[wanted] = _inflate(stripe.starts).view("<i8")[own]
        if len(planes := _inflate(stripe.planes)):
            planes = planes.reshape(-1, width, rows - 1)
            cells[wanted, 1:, : len(planes)] = planes[:, own].transpose(1, 2, 0)
        marks[wanted] = _inflate(stripe.marks).reshape(width, rows)[own] if stripe.marks else 0
    steps = (steps >> 1) ^ -(steps & 1)
    steps[:, 0] = starts
    integers, form = steps.cumsum(axis=1), forms[:, None].astype(np.int64)
    values = np.where(form <= MOST_PLACES, integers / 10.0**form, (integers << form).view(np.float64))
    values[forms == _DOUBLE] = _rounded(values[forms == _DOUBLE])
    values[marks == _MISSING] = np.nan
    return values, marks == _DOUBTFUL


@np.errstate(over="ignore")
def _integers(values: Floats) -> tuple[Bytes, Ints]:
    bits = values.view(np.int64)
    single = np.bitwise_or.reduce(bits, axis=1) % (1 << _SINGLE) == 0
    forms = np.where(single, _SINGLE, _DOUBLE).astype(np.uint8)
    integers = bits >> forms[:, None]
    # The two ends rule out most columns that are not decimal, at a fraction of the cost.
    ends = values[:, [0, -1]]
    left = np.flatnonzero(_digits(ends, MOST_PLACES)[1] | _digits(ends, 1)[1])
    for places in range(MOST_PLACES + 1):
        if not len(left):
            break
        digits, exact = _digits(values[left], places)
        forms[left[exact]], integers[left[exact]] = places, digits[exact]
        left = left[~exact]
    return forms, integers


def _digits(values: Floats, places: int) -> tuple[Floats, Bools]:
    digits = np.rint(values * 10.0**places)
    return digits, ((digits / 10.0**places == values) & (np.abs(digits) < 2.0**53)).all(axis=1)


@np.errstate(all="ignore")
def _rounded(values: Floats) -> Floats:
    """Digits beyond those that were kept are noise, and a decimal among other numbers is itself again."""
    scale = 10.0 ** (DIGITS - 1 - np.floor(np.log10(np.abs(values))))
    rounded = np.rint(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded, values)


def _zigzag(steps: Ints) -> Ints:
    return (steps << 1) ^ (steps >> 63)


def _deflate(*parts: bytes) -> bytes:
    """Each part gets a Huffman code of its own. Runs are the only repeats worth looking for."""
    compressor = zlib.compressobj(1, wbits=-9, memLevel=7, strategy=zlib.Z_RLE)
    blocks = [compressor.compress(part) + compressor.flush(zlib.Z_BLOCK) for part in parts]
    return b"".join([*blocks, compressor.flush()])


def _inflate(data: bytes) -> Bytes:
    return np.frombuffer(zlib.decompress(data, wbits=-9), np.uint8)
