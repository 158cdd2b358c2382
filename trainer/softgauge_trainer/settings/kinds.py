"""What the trainer needs to know of each kind of model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    parameters: tuple[str, ...] = ()
    """Its keys in `[model]`."""
    tuned: tuple[str, ...] = ()
    """Those that validation chooses when they are left out. The others take their usual values."""
    bounded: tuple[str, ...] = ()
    """Those whose search takes `bounds`."""
    rows: int = 1_000_000
    """The most rows to fit, unless the recipe says otherwise."""
    cells: int = 50_000_000
    """The most rows × features, likewise."""
    linear: bool = False
    """Its inputs are chosen by a linear model."""
    sequential: bool = False
    """It takes the same number of steps of every input."""
    slow: bool = False
    """It validates on the last fold only."""


_KERNEL, _SVR = ("C", "width"), ("C", "width", "epsilon")

KINDS = {
    "auto": Kind(),
    "pls": Kind(("components",), ("components",), linear=True),
    "svr": Kind((*_SVR, "compress"), _SVR, _SVR, rows=8000),
    "kelm": Kind((*_KERNEL, "centres"), _KERNEL, _KERNEL, rows=100_000),
    "jit": Kind(
        (*_SVR, "neighbours", "clusters", "distance_weight", "capacity", "tune", "similarity"),
        _SVR,
        slow=True,
    ),
    "lstm": Kind(
        ("hidden", "layers", "epochs", "learning_rate", "drop_after", "skip", "averaging"),
        ("epochs",),
        rows=20_000,
        sequential=True,
        slow=True,
    ),
    "linear": Kind(("alpha",), ("alpha",), ("alpha",), linear=True),
    "trees": Kind(("trees", "leaves", "learning_rate"), ("trees", "leaves"), rows=200_000, cells=10_000_000),
    "elm": Kind(("C", "hidden"), ("C",), ("C",), rows=100_000),
    "lssvm": Kind((*_KERNEL, "centres"), _KERNEL, _KERNEL, rows=100_000),
    "bp": Kind(
        ("alpha", "hidden", "epochs"), ("alpha",), ("alpha",), rows=20_000, cells=2_000_000, slow=True
    ),
}
