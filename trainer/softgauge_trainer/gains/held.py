"""A model in which some inputs act through their identified responses, and nothing else is fitted to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value
from softgauge_trainer.gains.record import GainSchedule
from softgauge_trainer.models import Columns
from softgauge_trainer.preparation.rows import Rows


@dataclass(frozen=True)
class Response:
    """`X @ weights + offset`, times the schedule's factor at `X[:, column]`."""

    weights: Floats
    offset: float
    schedule: GainSchedule | None = None
    column: int = 0

    def predict(self, X: Floats) -> Floats:
        plain = X @ self.weights + self.offset
        return plain * self.schedule.factor(X[:, self.column]) if self.schedule else plain

    def to_graph(self, graph: Graph, x: Value) -> Value:
        plain, schedule = x.times(self.weights).scaled(1.0, self.offset), self.schedule
        if not schedule:
            return plain
        line = 1 - schedule.slope * schedule.centre
        divisor = x.times(np.eye(len(self.weights))[self.column]).scaled(schedule.slope, line)
        low, high = np.sort(line + schedule.slope * np.array([schedule.low, schedule.high]))
        bounded = graph.op("Clip", graph.exact(divisor), np.array(low), np.array(high))
        return Value(graph.op("Div", graph.exact(plain), bounded))


@dataclass(frozen=True)
class Held:
    """`rest` is fitted to what the `responses` leave of the target, and looks at its own columns alone."""

    rest: Any
    responses: Sequence[Response]

    @property
    def disagreement(self) -> Any:
        return self.rest.disagreement

    @property
    def columns(self) -> list[int]:
        """Those whose effect is held."""
        return np.flatnonzero(np.any([response.weights for response in self.responses], axis=0)).tolist()

    def refitted(self, rows: Rows, columns: Ints, fit: Callable[[Rows], Any]) -> Any:
        """The same responses in a model of `rows`, which have only these of the `columns`."""
        kept, free = columns.tolist(), np.flatnonzero(~np.isin(columns, self.columns))
        if not len(free) or any(one.schedule and one.column not in kept for one in self.responses):
            return fit(rows)
        responses = [
            replace(one, weights=one.weights[columns], column=kept.index(one.column) if one.schedule else 0)
            for one in self.responses
        ]
        rest = replace(rows.columns(free), y=rows.y - sum(one.predict(rows.X) for one in responses))
        return Held(Columns(fit(rest), free), responses)

    def predict(self, X: Floats) -> Floats:
        return self.rest.predict(X) + sum(response.predict(X) for response in self.responses)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        parts = (graph.exact(part.to_graph(graph, x)) for part in (self.rest, *self.responses))
        return Value(graph.op("Sum", *parts))
