"""Input selection: screening, PMI and IPMI by mutual information, and `search` by validation."""

from collections.abc import Sequence

from softgauge_edge.arrays import Floats
from softgauge_trainer.settings.selection import Selection, SelectionSettings, Step

__all__ = ["Selection", "SelectionSettings", "Step", "select"]


def select(
    X: Floats, y: Floats, names: Sequence[str], settings: SelectionSettings | None = None, seed: int = 0
) -> Selection:
    """The columns of `X` [rows, candidates] that explain `y`. Rows are in time order, and may hold NaN."""
    # Starting a command should not wait for SciPy.
    from softgauge_trainer.selection.candidates import run_selection

    return run_selection(X, y, names, settings or SelectionSettings(), seed)
