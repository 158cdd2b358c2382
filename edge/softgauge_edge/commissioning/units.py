"""The units that plants commonly mix up, and the scale and offset between them."""

import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """`value × scale + offset` is in the first unit of the same quantity."""

    quantity: str
    scale: float = 1.0
    offset: float = 0.0


_SCALES: dict[str, dict[str, float]] = {
    "power": {"w": 1, "kw": 1e3, "mw mwe": 1e6},
    "pressure": {
        "pa": 1,
        "hpa mbar": 100,
        "kpa": 1e3,
        "bar": 1e5,
        "mpa": 1e6,
        "psi": 6894.757,
        "mmh2o mmwc": 9.80665,
        "mmhg": 133.3224,
    },
    "mass flow": {"kg/h kg/hr": 1, "kg/s": 3600, "t/h t/hr tph": 1e3, "lb/h lb/hr": 0.45359237},
    "volume flow": {"m3/h": 1, "m3/min": 60, "m3/s": 3600, "l/h": 1e-3, "l/min": 0.06, "l/s": 3.6},
    "normal volume flow": {"nm3/h": 1, "nm3/s": 3600, "knm3/h": 1e3},
    "concentration": {"mg/m3": 1, "g/m3": 1e3, "μg/m3 ug/m3": 1e-3},
    "share": {"% pct percent vol% %vol": 1, "ppm ppmv": 1e-4},
    "current": {"a": 1, "ma": 1e-3, "ka": 1e3},
    "length": {"m": 1, "cm": 1e-2, "mm": 1e-3},
    "speed of rotation": {"rpm r/min 1/min": 1},
}
_UNITS = {
    **{
        name: Unit(quantity, scale)
        for quantity, scales in _SCALES.items()
        for names, scale in scales.items()
        for name in names.split()
    },
    **dict.fromkeys(["°c", "degc", "c"], Unit("temperature")),
    **dict.fromkeys(["°f", "degf", "f"], Unit("temperature", 5 / 9, -160 / 9)),
    "k": Unit("temperature", 1, -273.15),
}


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The scale and offset that turn a value in `source` into one in `target`, if known.

    >>> conversion("kW", "MW"), conversion("℃", "deg C"), conversion("ppm", "mg/Nm³")
    ((0.001, 0.0), (1.0, 0.0), None)
    """
    if _plain(source) == _plain(target):
        return 1.0, 0.0
    given, wanted = _UNITS.get(_plain(source)), _UNITS.get(_plain(target))
    if not given or not wanted or given.quantity != wanted.quantity:
        return None
    return given.scale / wanted.scale, (given.offset - wanted.offset) / wanted.scale


def _plain(unit: str) -> str:
    # Case is dropped since historians print MW and MPA, and no plant tag is in milliwatts or millipascals.
    return unicodedata.normalize("NFKC", unit).casefold().replace(" ", "").replace("^", "")
