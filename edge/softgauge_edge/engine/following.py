"""Is a reading true, by the input that leads it? Transmitters that have turned sluggish or late.

A flow that is set as a ratio to the load has a level of its own, so no witness implies it. But it moves
whenever the load does.
"""

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import LONG_AGO, Hysteresis, Recurrence
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.terms import Sums, slow_moves

FOLLOWS = 0.5
"""The share of the limit under which an input follows again."""


def shortfalls(moves: Floats, implied: Floats) -> Floats:
    """The share of each implied move that was not made. A move of the input's own counts for one at most."""
    return np.minimum(np.maximum(1 - moves / implied, -1), 1)


class Following:
    """From when an input sits out more of its leader's brisk moves than it ever did, until it makes them."""

    def __init__(self, memory: Memory, channels: Channels) -> None:
        leads = {at: input.lead for at, input in enumerate(channels.inputs) if input.lead}
        self._tested = indices(list(leads))
        self._owners = channels.owners[self._tested]
        self._implied = Sums([(lead, channels.places[channels.owners[at]]) for at, lead in leads.items()])
        self._brisk = np.array([lead.brisk for lead in leads.values()])
        self._pace = np.array([lead.pace for lead in leads.values()])
        self._limits = np.array([lead.limit for lead in leads.values()])
        facts = memory.about([channels.names[at] for at in leads])
        self._level = Recurrence(facts, "shortfall", self._owners)
        self._latch = Hysteresis(facts, "lagging", self._owners)

    def __call__(self, regressors: Floats, sound: Bools) -> Ints | None:
        """Ticks x channels, as for a standstill: for ever where one does not follow. None if all do."""
        if not len(self._tested):
            return None
        implied = self._implied(regressors)
        tried = np.abs(implied) > self._brisk
        if not np.count_nonzero(tried) and not self._latch.any:
            return None
        tried &= sound[:, self._tested] & (self._implied.least(indices(sound)) > 0)
        missed = np.where(tried, shortfalls(slow_moves(regressors[:, self._tested]), implied), 0)
        shares = self._level(1 - self._pace * tried, self._pace * missed) / self._limits
        lagging = self._latch(shares > 1, shares < FOLLOWS)
        if not np.count_nonzero(lagging):
            return None
        ticks = np.zeros(sound.shape, dtype=np.int64)
        ticks[:, self._tested] = LONG_AGO * lagging
        return ticks

    def accept(self, owner: int) -> None:
        mine = self._owners == owner
        self._level.value[mine] = self._latch.value[mine] = 0
