"""From what sensors believe about their errors to each tick's corrections, for many sensors at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.belief import Learner
from softgauge_edge.engine.kalman import carry, expect
from softgauge_edge.sensor.spec import Reference

_LEADING = 5
"""Columns before the weights, in what `Corrector.advance` returns."""


class Corrected(NamedTuple):
    """Ticks x sensors."""

    correction: Floats
    half_width: Floats
    drifting: Bools
    suspicious: Bools
    """The latest reference was implausible."""
    overdue: Bools


class Forecast:
    """For sensors whose corrections have the same number of weights. `holds` are theirs, in ticks."""

    def __init__(self, references: Sequence[Reference], holds: Sequence[int]) -> None:
        learners = [Learner(reference) for reference in references]
        self._rates, self._variances, self._confirmations = (
            np.array([getattr(learner, field) for learner in learners])
            for field in ("rates", "variances", "confirmations")
        )
        self._noise, self._limit, self._drift, self._quantile = (
            np.array([getattr(reference.correction, field) for reference in references])
            for field in ("noise", "limit", "drift", "quantile")
        )
        self._patience = np.array([2 * reference.every + reference.delay for reference in references]) + holds
        self.size = self._rates.shape[1]
        self.columns = _LEADING + self.size + self.size**2

    def __call__(self, first: int, believed: Floats, h: Floats) -> Corrected:
        """`believed` is ticks x sensors x `columns`, and `h` ticks x sensors x `size`."""
        ticks = first + np.arange(len(h))[:, None]
        known, heard, frozen_at, scale, strikes = believed[..., :_LEADING].transpose(2, 0, 1)
        weights = believed[..., _LEADING : _LEADING + self.size]
        covariance = believed[..., _LEADING + self.size :].reshape(*h.shape, self.size)
        faded, covariance = carry(weights, covariance, self._variances, self._decay(ticks - known))
        if (frozen := frozen_at == frozen_at).any():
            faded[frozen] = (weights * self._decay(frozen_at - known))[frozen]
        wanted, variance = expect(faded, covariance, h, self._noise)
        correction = np.clip(wanted, -self._limit, self._limit)
        drifting = (np.abs(faded[..., 0]) > self._drift) | (correction != wanted)
        return Corrected(
            correction,
            self._quantile * scale * np.sqrt(variance),
            drifting | (strikes > self._confirmations),
            strikes > 0,
            ticks - heard > self._patience,
        )

    def _decay(self, ticks: Floats) -> Floats:
        return np.exp(-np.maximum(ticks, 0)[..., None] * self._rates)
