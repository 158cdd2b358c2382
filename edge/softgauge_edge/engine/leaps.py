"""Steps far beyond any in training: a spike, a substitute value, or a transmitter that has been knocked."""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Previous, Since, carry_forward
from softgauge_edge.engine.memory import Memory

MOVING_TICKS = 2
"""A value that stood for longer than this was frozen or held, so its leap is a recovery."""


class Leapt(NamedTuple):
    """Ticks x channels."""

    step: Floats
    """The size of the last change."""
    offset: Floats | None
    """The size of a leap that the value has not come back from. None if there is none."""


class Leaps:
    """A step beyond `limits` counts as an offset for `spans` ticks, or until another of half the limit.

    >>> leaps = Leaps(Memory(), np.array([0]), limits=np.array([4.0]), spans=np.array([9]))
    >>> leaps(np.array([[0.0, 1, 7, 8, 1, 2]]).T).offset.ravel()
    array([0., 0., 6., 6., 0., 0.])
    """

    def __init__(self, memory: Memory, owners: Ints, limits: Floats, spans: Ints) -> None:
        self._limits, self._halves, self._spans = limits, limits / 2, spans
        self._previous = Previous(memory, "cleaned", owners)
        self._since_change = Since(memory, "change", owners)
        self._since_large = Since(memory, "large step", owners, LONG_AGO)
        self._step, self._large, self._offset = (
            memory.keep(name, owners, 0.0) for name in ("step", "large step size", "leap")
        )

    def __call__(self, values: Floats) -> Leapt:
        steps = values - self._previous(values)
        sizes, stood = np.fmax(np.abs(steps), 0), self._since_change.ticks.copy()
        since = self._since_change(steps != 0)
        step = carry_forward(sizes, since, self._step)
        self._step[:] = step[-1]
        large = sizes > self._halves
        if not np.count_nonzero(large | (self._since_large.ticks <= self._spans)):
            return Leapt(step, None)

        since_large = self._since_large(large)
        recent = since_large <= self._spans
        latest = carry_forward(np.where(large, steps, 0), since_large, self._large) * recent
        returns = np.vstack([self._large, latest[:-1]]) * steps < -(sizes**2) / 2
        away = (sizes > self._limits) & ~returns & (np.vstack([stood, since[:-1]]) <= MOVING_TICKS)
        offset = carry_forward(sizes * away, since_large, self._offset) * recent
        self._large[:], self._offset[:] = latest[-1], offset[-1]
        return Leapt(step, offset)
