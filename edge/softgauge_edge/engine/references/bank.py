"""The filters of all the sensors that have one shape, advanced together."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from softgauge_edge.arrays import Bools, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.references.bias_filter import Records, update
from softgauge_edge.engine.references.book import Result
from softgauge_edge.engine.references.corrector import Corrector
from softgauge_edge.engine.references.filters import NOT_DUE, Filters
from softgauge_edge.engine.references.outcomes import Outcome
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.settings.durations import to_ns

_STREAM_VERDICTS = np.array(["applied", "implausible", "input_fault", "unmatched", "frozen"], dtype=object)
_APPLIED, _IMPLAUSIBLE, _INPUT_FAULT, _UNMATCHED, _FROZEN = range(len(_STREAM_VERDICTS))


class Bank(Filters):
    """Arrays have a cell for each member, or are ticks x members."""

    def __init__(self, sensors: Sequence[Referenced], first: int, outcomes: deque[Outcome]) -> None:
        super().__init__(sensors, first, outcomes)
        self.correctors = [Corrector(self, member, sensor) for member, sensor in enumerate(sensors)]
        self._streamed, self._period = sensors[0].streamed, to_ns(sensors[0].spec.period)
        self._members = np.arange(len(sensors))
        self._names = np.array([sensor.name for sensor in sensors], dtype=object)
        self._delays = indices([schedule.delay for schedule in self.schedules])
        leads = indices([sensor.spec.lead for sensor in sensors])
        timings = np.minimum(indices([math.ceil(s.spec.budget.timing) for s in sensors]), leads)
        self._ages = self._delays + np.array([0 * leads, leads, leads - timings])[:, None]
        """Of a reading that falls due, of the estimate that it measures, and of one a little later."""
        self._half_widths = np.array([sensor.spec.half_width for sensor in sensors])
        self._stream: tuple[Records, Ints, Ints] | None = None

    def set_skew(self, skew: int) -> None:
        self.skew = skew
        for corrector in self.correctors:
            corrector.redate()

    def enter_standing(self, states: Records, ledger: Ledger) -> None:
        """Enters the doubts that wait for a result or an order. `states` are from `advance`."""
        shape = len(ledger.bad), len(self.owners)
        if np.count_nonzero(self.disputes):
            disputed = np.broadcast_to(self.disputes > 0, shape)
            doubt = np.minimum(self.disputes, self.settings["limit"])  # The result may be a slip of any size.
            ledger.enter("reference_disagrees", disputed, self.owners, 0, doubt, False)
        if np.count_nonzero(lost := states["heard"] < self.lost_at):
            ledger.enter("state_lost", np.broadcast_to(lost, shape), self.owners)

    def advance(self, samples: Records, heard: bool, estimate_until: Callable[[int], None]) -> Records:
        """Takes the next ticks, and the references that fall due in them. Returns the states at each.

        `heard` says whether any sample has a reading. A just-in-time sensor's estimates depend on the
        references before them, so `estimate_until` is asked to fill in the samples above a row.
        """
        first, count, self.untold = self.tick, len(samples), []
        self.past.open(first, samples)
        flowing = self._flowing(samples) if self._streamed else None
        if heard and not self._streamed:
            for row, member in np.argwhere(samples["reading"] == samples["reading"]).tolist():
                tick, value = first + row, float(samples["reading"][row, member])
                time, due = (tick - self.skew) * self._period, tick + int(self._delays[member])
                self.correctors[member].wait(Result(tick, time, value, user=None, due=due))
        settling = defaultdict(list)
        for member in (self.due < first + count).nonzero()[0].tolist():
            dues = {waiting.due for waiting in self.correctors[member].waiting if waiting.due < first + count}
            for row in {max(due - first, 0) for due in dues}:
                settling[row].append(self.correctors[member])

        streaming = set() if flowing is None else set(flowing.nonzero()[0].tolist())
        rows = sorted(streaming | settling.keys())
        states = (
            np.empty((len(rows) + 1, len(self.states)), self.states.dtype) if count > 1 and rows else None
        )
        for place, row in enumerate(rows):
            if states is not None:
                states[place].data.cast("B")[:] = self.states.data.cast("B")
            if self.learner:
                estimate_until(row + 1)
            if flowing is not None and row in streaming:
                self._learn(row, flowing[row])
            for corrector in settling.get(row, ()):
                corrector.settle(first + row)
        if self.learner:
            estimate_until(count)
        self.tick += count
        if states is None:
            return self.states[None]
        states[-1] = self.states
        return states.take(np.searchsorted(rows, np.arange(count), "right"), axis=0)

    def close(self) -> None:
        """Once the block's samples have what was published, says what became of its references."""
        if self._stream:
            self._tell_stream(*self._stream)
        for member, outcome in self.untold or ():
            if outcome.match is not None:
                tick = int(outcome.match["tick"][0])
                samples = self.past.at(tick - np.arange(self.correctors[member].schedule.window), member)
                if (known := np.isfinite(samples["published"])).any() and samples["tick"][-1] <= tick:
                    published, width = (float(samples[f][known].mean()) for f in ("published", "half_width"))
                    outcome = outcome._replace(published=published, half_width=width)
            self.outcomes.append(outcome)
        self.untold, self._stream = None, None
        self.past.close()

    def _flowing(self, samples: Records) -> Bools | None:
        """Matches the readings that fall due. Returns where one is to be learned from."""
        ticks = samples["tick"] - self._ages
        read, matched, later = self.past.at(ticks, self._members)
        matched["reading"] = readings = read["reading"]
        if not np.count_nonzero(present := readings == readings):
            return None
        # An analyser's lag begins to show a quick move before its whole delay has passed.
        early = np.fmax(np.abs(later["estimate"] - matched["estimate"]) - self._half_widths, 0)
        matched["fault"] = np.hypot(matched["fault"], early)
        verdicts = np.where(np.isfinite(matched["fault"]), _APPLIED, _INPUT_FAULT)
        verdicts[np.isnan(matched["estimate"])] = _UNMATCHED
        verdicts[:, self.frozen_at != NOT_DUE] = _FROZEN
        self._stream = matched, verdicts, (ticks[0] - self.skew) * self._period
        return present & (verdicts == _APPLIED)

    def _learn(self, row: int, flowing: Bools) -> None:
        assert self._stream
        matched, verdicts, times = self._stream
        if np.count_nonzero(returned := self.interim & flowing):
            for member in np.flatnonzero(returned).tolist():
                self.correctors[member].resume_stream()
        members = slice(None) if np.count_nonzero(flowing) == len(flowing) else np.flatnonzero(flowing)
        states = self.states[members]
        update(self.settings[members], states, matched[row, members])
        held = states["strikes"] > 0
        np.copyto(states["time"], times[row, members], where=~held)
        verdicts[row, members] = held
        if not isinstance(members, slice):
            self.states.put(members, states)

    def _tell_stream(self, matched: Records, verdicts: Ints, times: Ints) -> None:
        rows, members = np.nonzero(matched["reading"] == matched["reading"])
        given = self.past.at(matched["tick"][rows, members], members)
        numbers = (given[field].astype(object) for field in ("estimate", "published", "half_width"))
        columns = (
            self._names[members],
            times[rows, members],
            matched["reading"][rows, members],
            _STREAM_VERDICTS[verdicts[rows, members]],
            *(np.where(np.isnan(given["published"]), np.array(None), column) for column in numbers),
        )
        fields = zip(*(column.tolist() for column in columns), repeat(None), repeat(None), strict=False)
        self.outcomes.extend(map(tuple.__new__, repeat(Outcome), fields))
