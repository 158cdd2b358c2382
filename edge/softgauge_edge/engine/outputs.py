"""Every sensor's model, run on a block's features."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.sensor.inference import Model

_COLUMNS = {"value": 0, "fallback": 1, "spread": 2}
_H = len(_COLUMNS)


class Outputs:
    """What the models give for a block: ticks x sensors, and NaN where an estimate is bad.

    `h` has each sensor's row of the bias filter: ones, and the graph's `basis` up to its place in `sizes`.
    """

    def __init__(self, models: "Models", features: Floats, bad: Bools) -> None:
        self._models, self.features, self._bad = models, features, bad
        self.table = np.empty((*bad.shape, len(models.blank)))
        self.table[:] = models.blank
        self.value, self.fallback, self.spread = self.table.transpose(2, 0, 1)[:_H]
        self.h = self.table[..., _H:]
        self._done = dict.fromkeys(models.deferred, 0)

    def until(self, owner: int, stop: int) -> slice:
        """Runs a deferred model as far as this row. Returns the rows that are new."""
        if owner not in self._done:
            return slice(stop)
        rows = slice(self._done[owner], stop)
        if rows.start < stop:
            self._done[owner] = stop
            _try_each([partial(self.fill, owner, rows)])
            self.screen(rows)
        return rows

    def fill(self, owner: int, rows: slice = slice(None)) -> dict[str, tuple[Floats, Floats]]:
        """Runs one model. Returns each of its outputs, with the cells that took it."""
        models, line, filled = self._models, self.table[rows, owner], {}
        for name, result in models.each[owner](self.features[rows, models.spans[owner]]).items():
            stop = _H + models.sizes[owner]
            cells = line[:, stop - result.shape[1] : stop] if name == "basis" else line[:, _COLUMNS[name]]
            cells[:], filled[name] = result, (result, cells)
        return filled

    def screen(self, rows: slice = slice(None)) -> None:
        """Clears what is not finite, and both values of a bad estimate."""
        table = self.table[rows]
        np.copyto(table, self._models.failed, where=~np.isfinite(table))
        if np.count_nonzero(bad := self._bad[rows]):
            table[bad, :2] = np.nan


class Models:
    """A model in `deferred` is run only as far as `Outputs.until` asks."""

    def __init__(
        self, models: Sequence[Model], spans: Sequence[slice], sizes: Sequence[int], deferred: Bools
    ) -> None:
        self.each, self.spans, self.sizes = models, spans, sizes
        self.deferred, self._prompt = np.flatnonzero(deferred).tolist(), ~deferred
        self.blank = np.array([np.nan, np.nan, 0, *[1] * (max(sizes) + 1)])
        """A sensor's line of the table until its model has run."""
        self.failed = np.where(np.isnan(self.blank), np.nan, 0)
        self._tick = Outputs(self, np.empty((1, spans[-1].stop)), np.zeros((1, len(models)), dtype=bool))
        self._calls: list[Callable[[], object]] = [partial(self._bind, at) for at in range(len(models))]

    def __call__(self, features: Floats, bad: Bools) -> Outputs:
        outputs = Outputs(self, features, bad)
        owners = (self._prompt & ~np.logical_and.reduce(bad)).nonzero()[0].tolist()
        if len(bad) == 1:
            tick = self._tick
            tick.features[:], tick.table[:] = features[:, : self.spans[-1].stop], self.blank
            _try_each(map(self._calls.__getitem__, owners))
            outputs.table[:] = tick.table
        else:
            _try_each(partial(outputs.fill, owner) for owner in owners)
        outputs.screen()
        return outputs

    def _bind(self, owner: int) -> None:
        """From now on ONNX Runtime reads and writes a single tick in place, which nearly halves its time."""
        tick, model = self._tick, self.each[owner]
        filled = tick.fill(owner)
        if model.jit or any(result.dtype != cells.dtype for result, cells in filled.values()):
            self._calls[owner] = partial(tick.fill, owner)
        else:
            places = {name: cells for name, (_, cells) in filled.items()}
            self._calls[owner] = model.session.bind(places, {"features": tick.features[:, self.spans[owner]]})


def _try_each(calls: Iterable[Callable[[], object]]) -> None:
    for call in calls:
        try:
            call()
        except Exception:  # ONNX Runtime's errors share no narrower base. The estimate is `model_failed`.
            continue
