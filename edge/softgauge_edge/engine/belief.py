"""What a sensor believes about its own error, and how one reference changes that."""

import math
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.kalman import ROBUST, absorb, carry, expect
from softgauge_edge.sensor.spec import NORMAL_90, Reference

IMPLAUSIBLE = 6.0
"""Standard deviations beyond which a reference needs confirming by the next ones."""
SCALE_LIMITS = (0.3, 20.0)
LEAN_PACE = 0.1
CHANCE_LEAN = 1.5 * math.sqrt(LEAN_PACE / (2 - LEAN_PACE))
"""One and a half standard deviations of the lean that independent surprises give."""


class Belief(NamedTuple):
    tick: int
    """The tick whose estimate the latest reference measured."""
    weights: Floats
    covariance: Floats
    scale: float = 1.0
    """How much wider than in training the interval has had to become."""
    suspect: float = 0.0
    """The surprise of the latest reference, if it was implausible."""
    strikes: int = 0
    """Implausible references in a row."""
    agreeing: int = 0
    """How many of those agreed with the one before."""
    lean: float = 0.0
    """The recent surprises' mean, in standard deviations."""


class Learner:
    def __init__(self, reference: Reference) -> None:
        self._settings = settings = reference.correction
        self.variances = np.array(settings.variances)
        self.rates = 1 / np.array(settings.time_constants)
        analyser = reference.input.ride_through is not None
        # An analyser's readings are many, and its spikes can span a few of them.
        self._pace, self.confirmations = (0.03, 3) if analyser else (0.15, 1)

    def prior(self, tick: int) -> Belief:
        return Belief(tick, np.zeros(len(self.variances)), np.diag(self.variances))

    def learn(self, belief: Belief, tick: int, error: float, h: Floats) -> Belief:
        settings = self._settings
        decay = np.exp(-max(tick - belief.tick, 0) * self.rates)
        weights, covariance = carry(belief.weights, belief.covariance, self.variances, decay)
        expected, variance = expect(weights, covariance, h, settings.noise)
        surprise = error - expected
        z = abs(float(surprise)) / math.sqrt(variance) / belief.scale
        # In the long run a tenth of the references fall outside the interval: each miss widens it.
        scale = belief.scale * math.exp(self._pace * ((z > settings.surprise) - 0.1))
        scale = min(max(scale, SCALE_LIMITS[0]), SCALE_LIMITS[1])

        lean = belief.lean
        if z > IMPLAUSIBLE * max(1, settings.surprise / NORMAL_90):
            agreeing = belief.agreeing + 1 if abs(surprise - belief.suspect) < abs(surprise) / 2 else 0
            if agreeing < self.confirmations:
                strikes = belief.strikes + 1
                return Belief(tick, weights, covariance, scale, float(surprise), strikes, agreeing, lean)
            moved = surprise**2
        else:
            lean += LEAN_PACE * (math.copysign(min(z, ROBUST), surprise) - lean)
            moved = max(lean**2 - CHANCE_LEAN**2, 0) * variance * belief.scale**2
        # A confirmed jump, or surprises that keep to one side: the plant has moved further than it did in
        # training, so the slowest bias is freed to follow it.
        covariance[0, 0] += moved
        weights, covariance = absorb(weights, covariance, h, surprise, variance + moved, belief.scale)
        weights[0] = min(max(weights[0], -settings.limit), settings.limit)
        return Belief(tick, weights, covariance, scale, lean=lean)
