"""One sensor's correction: each reference is matched to the estimate at its sampling time, once."""

from bisect import bisect_right
from collections import deque
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.belief import Belief, Learner
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.inference import Model
from softgauge_edge.engine.past import Past
from softgauge_edge.sensor.spec import Reference, Sensor

AMENDABLE = 32
"""How many of the latest references can be amended, or have an earlier one slotted in before them."""
CLOCK_TOLERANCE = 300.0
WINDOW_COVERAGE = 0.7
"""The share of a composite sample's window that must have estimates."""
MAX_OFFERS = 1000
_DUE = attrgetter("due")


class Outcome(NamedTuple):
    """What became of a reference."""

    sensor: str
    time: int
    value: float
    verdict: str
    """applied, amended, duplicate, implausible, invalid, unmatched, future or frozen."""
    estimate: float | None = None
    """The model's own value for the sampling time, before correction."""


class Standing(NamedTuple):
    correction: float
    limit: float
    frozen: bool
    applied: int
    """References applied since the last reset."""
    last_time: int | None
    last_value: float | None


class _Waiting(NamedTuple):
    due: int
    tick: int
    time: int
    value: float


class _Entry(NamedTuple):
    tick: int
    time: int
    value: float
    estimate: float
    h: Floats
    after: Belief


def past_depth(spec: Sensor, reference: Reference) -> int:
    """Ticks of estimates to keep, so that a result can come well after it was expected."""
    late = 3 * reference.delay + 3 * reference.every + 8
    return spec.horizon + spec.analyser_delay + reference.window + late


class Corrector:
    def __init__(
        self,
        name: str,
        spec: Sensor,
        reference: Reference,
        first: int,
        outcomes: deque[Outcome],
        model: Model,
    ) -> None:
        self._name, self._spec, self._reference = name, spec, reference
        self.outcomes, self._model = outcomes, model
        self._learner = Learner(reference)
        self._lead = spec.horizon + spec.analyser_delay
        self._size = len(reference.correction.variances)
        # A row of the past: the estimate, whether a reference could be valid, h, and features to learn from.
        self._past = Past(
            past_depth(spec, reference), 2 + self._size + len(spec.features) * bool(model.local), first
        )
        self._waiting: list[_Waiting] = []
        self._log: list[_Entry] = []
        self._base = self._learner.prior(first - self._past.depth)
        self._heard, self._applied, self.correction = first, 0, 0.0
        self._frozen_at: int | None = None
        self._flat: tuple[Belief, tuple[int, float], Floats] | None = None

    @property
    def frozen(self) -> bool:
        return self._frozen_at is not None

    @property
    def _belief(self) -> Belief:
        return self._log[-1].after if self._log else self._base

    def offer(self, time: int, value: float) -> None:
        now, tick = self._past.tick, tick_of(time, self._spec.period)
        if tick > now + 1 + CLOCK_TOLERANCE / self._spec.period:
            self.outcomes.append(Outcome(self._name, time, value, "future"))
        elif len(self._waiting) >= MAX_OFFERS + self._reference.delay:
            self.outcomes.append(Outcome(self._name, time, value, "invalid"))
        else:
            self._waiting.append(_Waiting(max(now, tick), tick, time, value))
            self._waiting.sort(key=_DUE)

    def advance(self, rows: Floats, features: Floats, readings: Floats | None) -> Floats:
        """Take the next ticks and the references that fall due in them. Returns what is believed at each.

        `rows` hold the estimate, whether a reference could be valid, and h. `readings` is NaN at the ticks
        that bring no reference. The result has the columns of `_believed`, and one row if nothing changed.
        """
        first, count = self._past.tick, len(rows)
        self._past.open(np.hstack([rows, features]) if self._model.local else rows)
        if readings is not None:
            period, delay = to_ns(self._spec.period), self._reference.delay
            for row in np.flatnonzero(readings == readings).tolist():
                tick = first + row
                self._waiting.append(_Waiting(tick + delay, tick, tick * period, float(readings[row])))
            self._waiting.sort(key=_DUE)

        due = bisect_right(self._waiting, first + count - 1, key=_DUE)
        starts, believed = [first], [self._believed()]
        for waiting in self._waiting[:due]:
            self.outcomes.append(self._consider(waiting))
            starts.append(max(waiting.due, first))
            believed.append(self._believed())
        del self._waiting[:due]
        self._past.close()
        if starts[-1] == first:
            return believed[-1]
        return np.array(believed)[np.searchsorted(starts, first + np.arange(count), "right") - 1]

    def _believed(self) -> Floats:
        """The ticks of the belief, the last reference and a freeze; scale, strikes, weights, covariance."""
        belief, marks = self._belief, (self._heard, np.nan if self._frozen_at is None else self._frozen_at)
        if self._flat is None or self._flat[0] is not belief or self._flat[1] != marks:
            head = (belief.tick, *marks, belief.scale, belief.strikes)
            self._flat = belief, marks, np.concatenate([head, belief.weights, belief.covariance.ravel()])
        return self._flat[2]

    def _consider(self, waiting: _Waiting) -> Outcome:
        def outcome(verdict: str, estimate: float | None = None) -> Outcome:
            return Outcome(self._name, waiting.time, waiting.value, verdict, estimate)

        earlier = next((entry for entry in self._log if entry.time == waiting.time), None)
        if earlier and earlier.value == waiting.value:
            return outcome("duplicate")
        if self.frozen:
            return outcome("frozen")
        if not self._possible(waiting.value):
            return outcome("invalid")
        if earlier:
            self._record(earlier._replace(value=waiting.value))
            return outcome("amended", earlier.estimate)

        tick, window = waiting.tick - self._lead, self._reference.window
        if tick - window < waiting.due - self._past.depth or tick < self._base.tick:
            return outcome("unmatched")
        if self._past.rows(waiting.tick, 1)[0, 1] == 0:
            return outcome("invalid")
        rows = self._past.rows(tick, window)
        rows = rows[rows[:, 0] == rows[:, 0]]
        if len(rows) < WINDOW_COVERAGE * window:
            return outcome("unmatched")
        mean = rows[0] if window == 1 else rows.mean(axis=0)
        estimate, h, features = float(mean[0]), mean[2 : 2 + self._size], mean[2 + self._size :]
        if self._record(_Entry(tick, waiting.time, waiting.value, estimate, h, self._base)).strikes:
            return outcome("implausible", estimate)
        self._heard, self._applied = waiting.due, self._applied + 1
        if self._model.local and np.isfinite(features).all():
            self._model.local.learn(features, waiting.value)
        return outcome("applied", estimate)

    def _possible(self, value: float) -> bool:
        spec, probe = self._spec, self._reference.input.probes[0]
        single = len(self._reference.input.probes) == 1
        return not (
            not np.isfinite(value)
            or (spec.minimum is not None and value < spec.minimum)
            or (spec.maximum is not None and value > spec.maximum)
            or (single and probe.floor is not None and value <= probe.floor)
            or (single and probe.ceiling is not None and value >= probe.ceiling)
        )

    def _record(self, new: _Entry) -> Belief:
        """Put a reference in its place in time, and learn again from there on."""
        log = [entry for entry in self._log if entry.time != new.time]
        place = bisect_right(log, (new.tick, new.time), key=lambda entry: (entry.tick, entry.time))
        log.insert(place, new)
        belief = log[place - 1].after if place else self._base
        for at, entry in enumerate(log[place:], place):
            belief = self._learner.learn(belief, entry.tick, entry.value - entry.estimate, entry.h)
            log[at] = entry._replace(after=belief)
        learned = log[place].after
        if len(log) > AMENDABLE:
            self._base = log.pop(0).after
        self._log = log
        return learned

    def standing(self) -> Standing:
        last = next((entry for entry in reversed(self._log) if not entry.after.strikes), None)
        return Standing(
            self.correction,
            self._reference.correction.limit,
            self.frozen,
            self._applied,
            last.time if last else None,
            last.value if last else None,
        )

    def freeze(self, frozen: bool) -> None:
        if frozen != self.frozen:
            self._frozen_at = self._past.tick - 1 if frozen else None

    def reset(self) -> None:
        """Forget the correction. References sampled before now are no longer taken."""
        self._base = self._learner.prior(self._past.tick - self._lead)
        self._log, self._applied, self.correction = [], 0, 0.0
        self._model.forget()

    def shift(self, ticks: int) -> None:
        def later(belief: Belief) -> Belief:
            return belief._replace(tick=belief.tick + ticks)

        self._past.shift(ticks)
        self._base, self._heard = later(self._base), self._heard + ticks
        self._log = [entry._replace(tick=entry.tick + ticks, after=later(entry.after)) for entry in self._log]
        self._waiting = [w._replace(due=w.due + ticks, tick=w.tick + ticks) for w in self._waiting]
        self._frozen_at = None if self._frozen_at is None else self._frozen_at + ticks

    def skip_to(self, tick: int) -> None:
        self._past.skip_to(tick)

    def forget_estimates(self) -> None:
        self._past.forget()

    def save(self) -> dict[str, Any]:
        base = self._base
        return {
            "past": self._past.save(),
            "base": [base.tick, base.weights.tolist(), base.covariance.tolist(), *base[3:]],
            "log": [[*entry[:4], entry.h.tolist()] for entry in self._log],
            "waiting": self._waiting,
            "heard": self._heard,
            "applied": self._applied,
            "correction": self.correction,
            "frozen_at": self._frozen_at,
        }

    def load(self, saved: dict[str, Any]) -> None:
        self._past.load(saved["past"])
        tick, weights, covariance, *rest = saved["base"]
        self._base, self._log = Belief(tick, np.array(weights), np.array(covariance), *rest), []
        for tick, time, value, estimate, h in saved["log"]:
            self._record(_Entry(tick, time, value, estimate, np.array(h), self._base))
        self._waiting = [_Waiting(*waiting) for waiting in saved["waiting"]]
        self._heard, self._applied = saved["heard"], saved["applied"]
        self.correction, self._frozen_at = saved["correction"], saved["frozen_at"]
