"""The rows from which a response is identified."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Feature, Input, Probe
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.selection.taps import bank

DISTURBANCE_TAPS = (
    (0, 0.0),
    (4, 3.0),
    (1, 0.0),
    (8, 8.0),
    (2, 1.0),
    (-2, 0.0),
    (-4, 1.0),
    (12, 30.0),
    (-1, 0.0),
    (0, 16.0),
    (0, 60.0),
    (-8, 3.0),
    (-6, 1.0),
    (-3, 0.0),
    (-12, 3.0),
    (-8, 0.0),
    (4, 1.0),
    (8, 3.0),
)
"""Lags and time constants, the most useful first. Some look ahead, since an analyser reports late."""
MOST_DISTURBANCES, ROWS_PER_WEIGHT = 12, 10


@dataclass(frozen=True)
class Measurements:
    """The target at `ticks`, and the signals that caused it."""

    signals: Signals
    ticks: Ints
    y: Floats
    window: int
    reach: int
    """The longest delay worth trying, in ticks. 0 for samples without times."""

    def table(self, features: Sequence[Feature], ahead: int = 0) -> Floats:
        if not features:
            return np.zeros((len(self.y), 0))
        ticks = np.minimum(self.ticks + ahead, len(self.signals.values) - 1)
        return self.signals.features(features, ticks, self.window)

    def disturbances(self, names: Sequence[str]) -> Floats:
        """A constant, and the taps of as many of these tags as the rows bear."""
        names = names[: min(MOST_DISTURBANCES, len(self.y) // (2 * ROWS_PER_WEIGHT))]
        taps = [(lag, tau) for lag, tau in DISTURBANCE_TAPS if abs(lag) + tau <= self.reach]
        taps = taps[: len(self.y) // (ROWS_PER_WEIGHT * max(len(names), 1))]
        ahead = -min((lag for lag, _ in taps), default=0)
        features = [Feature(input=name, lag=lag + ahead, tau=tau) for lag, tau in taps for name in names]
        return np.column_stack([np.ones(len(self.y)), standardised(self.table(features, ahead))])

    def lagged(self, moves: Floats, prompt: int, growth: float = 1.4) -> tuple[Floats, Ints]:
        """Rows x columns: each of `moves` [ticks, signals] through a bank of filters. Then their lags."""
        inputs = [Input(name=str(at), probes=(Probe(source=""),)) for at in range(moves.shape[1])]
        taps = [tap for input in inputs for tap in bank(input.name, self.reach, prompt, growth)]
        signals = Signals.clean(inputs, moves, 0, self.signals.running)
        return standardised(signals.features(taps, self.ticks, self.window)), np.array([t.lag for t in taps])
