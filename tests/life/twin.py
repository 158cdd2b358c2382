"""What a sensor would have given had nothing ever happened to its gateway: an engine, and a list.

It shares no code with the journal. It has the readings and the acknowledged results and orders, in order.
"""

from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.references import filters
from softgauge_edge.settings.durations import to_ns

PAST = 2000
"""Ticks for which it can match a result."""


class Tick(NamedTuple):
    number: int
    readings: tuple


class Told(NamedTuple):
    """`action` is an order's, `result` with its tick and value, or `void` with its first and last tick."""

    number: int
    side: str
    action: str
    sampled: int = 0
    value: float | None = None


class Twin:
    """`models` has a file and its two tables of columns for each (side, offset). All of them always run."""

    def __init__(self, models, first):
        self.models, self.first, self.tape = models, first, []
        self.places = {key: at for at, key in enumerate(models)}
        self.rewind(lambda _: True)

    def add(self, event):
        self.tape.append(event)

    def rewind(self, kept):
        """Drops what is not `kept`, as if it had never happened."""
        self.tape, self._played, self.engine = (
            [event for event in self.tape if kept(event)],
            0,
            self._engine(),
        )
        self._estimates = {}

    def estimate(self, key, number):
        self._played = self._play(self.engine, self.tape, self._played, self._estimates)
        estimates, row = self._estimates[number]
        at = self.places[key]
        reason = estimates.reasons[estimates.reason[row, at]]
        numbers = (getattr(estimates, name)[row, at] for name in ("value", "lower", "upper", "quality"))
        return (*numbers, reason, estimates.flags[row, at])

    def corrector(self, key):
        self._played = self._play(self.engine, self.tape, self._played, self._estimates)
        return self.engine.correctors[str(key)]

    def in_order_of_sampling(self, key):
        """The corrector if, between two orders, each result had come once, as last amended, and in turn."""
        tape, results = [], {}
        for event in self.tape:
            if isinstance(event, Told) and event.side != key[0]:
                continue
            if isinstance(event, Told) and event.action == "result":
                results[event.sampled] = event
                continue
            # Nor can results wait for longer than they can be matched.
            if isinstance(event, Told) or event.number - min(results, default=event.number) >= PAST - 1:
                tape, results = [*tape, *(results[sampled] for sampled in sorted(results))], {}
            tape.append(event)
        engine = self._engine([key])
        self._play(engine, [*tape, *(results[sampled] for sampled in sorted(results))], 0, {})
        return engine.correctors[str(key)]

    def _engine(self, keys=None):
        models = ((key, self.models[key]) for key in keys or self.models)
        with patch.object(filters, "past_depth", lambda *_: PAST):
            return Engine([Binding(str(key), *model) for key, model in models], self.first)

    def _play(self, engine, tape, at, estimates):
        while at < len(tape):
            event, stop = tape[at], at + 1
            if isinstance(event, Told):
                for key in self.models:
                    if key[0] == event.side and str(key) in engine.correctors:
                        _tell(engine, str(key), event)
            else:
                while (
                    stop < len(tape)
                    and isinstance(tape[stop], Tick)
                    and tape[stop].number == event.number + stop - at
                ):
                    stop += 1
                values = np.array([tick.readings for tick in tape[at:stop]], float)
                block = engine.run(Block(event.number, values, np.zeros(values.shape, bool)))
                estimates |= {event.number + row: (block, row) for row in range(stop - at)}
            at = stop
        return at


def _tell(engine, name, told):
    corrector = engine.correctors[name]
    if told.action == "result":
        corrector.offer(
            told.sampled * to_ns(corrector.sensor.spec.period), told.value, "engineer", now=told.number
        )
    elif told.action == "void":
        corrector.void(told.sampled, told.value)
    elif told.action == "accept":
        engine.accept(name)
    elif told.action == "reset":
        corrector.reset(told.number)
    else:
        corrector.freeze(told.action == "freeze", told.number)
