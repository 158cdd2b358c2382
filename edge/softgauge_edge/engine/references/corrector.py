"""One sensor's occasional references: each is matched to the estimate at its sampling time, once."""

from bisect import bisect_right, insort
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references.bias_filter import (
    NEVER,
    ROBUST,
    Records,
    clear_alarm,
    forecast,
    prior,
    update,
)
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.spec import NORMAL_90

if TYPE_CHECKING:
    from softgauge_edge.engine.references.bank import Bank

AMENDABLE = 32
"""How many of the latest references can be amended, or have an earlier one slotted in before them."""
CLOCK_TOLERANCE = 300.0
WINDOW_COVERAGE = 0.7
"""The share of a composite sample's window that must have estimates."""
MAX_OFFERS = 1000
NOT_DUE = -NEVER

Match = Records
"""What an engine saw at a reference's sampling time. Another engine of the same sensor can take it."""

_DUE, _PLACE = attrgetter("due"), attrgetter("tick", "time")


class Standing(NamedTuple):
    correction: float
    limit: float
    frozen: bool
    applied: int
    """References applied since the last reset."""
    last_time: int | None
    last_value: float | None
    alarm: bool
    """References and the model disagree, and that has not been accepted."""


class Waiting(NamedTuple):
    due: int
    tick: int
    time: int
    value: float | None
    """None withdraws the result of that time."""
    match: Match | None = None


class Entry(NamedTuple):
    tick: int
    time: int
    sample: Records
    after: Records


class Corrector:
    """The sensor's state is a row of its bank. Arrays here have one element."""

    def __init__(self, bank: "Bank", member: int, sensor: Referenced) -> None:
        self.bank, self.member, self.sensor = bank, member, sensor
        self.schedule = schedule_of(sensor.spec)
        self.settings, self.state = (array[member : member + 1] for array in (bank.settings, bank.states))
        self._tolerable = max(sensor.spec.half_width, sensor.spec.budget.worthless) / NORMAL_90
        """A lesser fault counts as noise on the reference, or a dead minor input would silence them all."""
        self.waiting: list[Waiting] = []
        self.log: list[Entry] = []
        self.base = self.untaught()
        """The state before the log's first entry."""
        self.since = NEVER
        """References of earlier ticks are no longer taken."""
        self.state[:] = self.base

    @property
    def frozen(self) -> bool:
        return bool(self.bank.frozen_at[self.member] != NOT_DUE)

    @property
    def in_use(self) -> bool:
        """The sensor was trained for references, or has had a spot check."""
        return bool(self.sensor.spec.reference or self.state["taken"][0] or self.waiting or self.frozen)

    def untaught(self) -> Records:
        return prior(self.settings, self.schedule.ageing.checked, self.schedule.ageing.weights)

    def offer(self, time: int, value: float, match: Match | None = None) -> None:
        """It takes effect at the next tick. `match` is for a time that is older than the engine's past."""
        now, tick = self.bank.tick, tick_of(time, self.sensor.spec.period)
        if tick > now + 1 + CLOCK_TOLERANCE / self.sensor.spec.period:
            self.bank.tell(self.member, time, value, "future")
        elif len(self.waiting) >= MAX_OFFERS + self.schedule.delay:
            self.bank.tell(self.member, time, value, "invalid")
        else:
            # An amendment may overtake the result that it amends.
            self.waiting = [each for each in self.waiting if each.time != time or each.due <= max(now, tick)]
            self.wait(Waiting(max(now, tick), tick, time, value, match))

    def withdraw(self, time: int) -> None:
        due = max([self.bank.tick, *(waiting.due for waiting in self.waiting if waiting.time == time)])
        self.wait(Waiting(due, due, time, None))

    def wait(self, waiting: Waiting) -> None:
        insort(self.waiting, waiting, key=_DUE)
        self.bank.due[self.member] = self.waiting[0].due

    def match(self, time: int) -> Match | None:
        return self._match(tick_of(time, self.sensor.spec.period), self.bank.tick - 1)

    def settle(self, now: int) -> None:
        """Takes up what has fallen due."""
        due = bisect_right(self.waiting, now, key=_DUE)
        for waiting in self.waiting[:due]:
            verdict, value, sample = self._consider(waiting)
            self.bank.tell(self.member, waiting.time, value, verdict, sample)
        del self.waiting[:due]
        self.bank.due[self.member] = self.waiting[0].due if self.waiting else NOT_DUE

    def settle_past(self) -> None:
        """Between ticks: takes up withdrawals and the offers whose time has passed."""
        now = self.bank.tick
        ready = [w for w in self.waiting if w.due <= now and (w.tick < now or w.value is None)]
        later = [w for w in self.waiting if not any(w is each for each in ready)]
        self.waiting = ready[:]
        self.settle(now)
        for waiting in later:
            self.wait(waiting)
        seen = np.concatenate([*(entry.sample for entry in self.log[-1:]), self.bank.past.of(self.member)])
        if ready and not self.frozen:
            latest = seen[np.isfinite(seen["estimate"])][-1:]
            wanted = forecast(self.settings, self.state, latest).correction[0] if len(latest) else 0.0
            self.bank.corrections[self.member] = np.clip(
                wanted, -self.settings["limit"], self.settings["limit"]
            )[0]

    def standing(self) -> Standing:
        state = self.state[0]
        time, value = (
            (int(state["time"]), float(state["reading"])) if state["time"] != NEVER else (None, None)
        )
        correction, limit = float(self.bank.corrections[self.member]), float(self.settings["limit"][0])
        return Standing(
            correction, limit, self.frozen, int(state["taken"]), time, value, bool(state["alarm"])
        )

    def freeze(self, frozen: bool) -> None:
        if frozen != self.frozen:
            self.bank.frozen_at[self.member] = self.bank.tick - 1 if frozen else NOT_DUE

    def accept(self) -> None:
        """Clears the alarm. The correction stays for good, and the filter goes on from it."""
        state, latest = self.state, self.state["weights"][0]
        if state["taken"][0]:
            excursion = latest[-1] if self.bank.past.of(self.member)["excursion"][-1:].any() else 0
            self.settings["accepted"] = self.bank.corrections[self.member] - excursion
            latest[:-1] = 0
        clear_alarm(state)
        self.log, self.base, self.since = [], state.copy(), max(int(state["tick"][0]), self.since)

    def reset(self) -> None:
        """Forgets the correction. References sampled before now are no longer taken."""
        self.log, self.base, self.since = [], self.untaught(), self.bank.tick - self.sensor.spec.lead
        self.state[:], self.settings["accepted"], self.bank.corrections[self.member] = self.base, 0, 0
        self.sensor.model.forget()

    def relearn(self, log: list[Entry], place: int) -> None:
        """Takes this log, and runs the filter again from the entry at `place`."""
        state = log[place - 1].after if place else self.base
        for at, entry in enumerate(log[place:], place):
            state = state.copy()
            update(self.settings, state, entry.sample)
            if not state["strikes"][0]:
                state["time"] = entry.time
            log[at] = entry._replace(after=state)
        self.state[:], self.log = state, log

    def _consider(self, waiting: Waiting) -> tuple[str, float, Records | None]:
        time, value = waiting.time, waiting.value
        earlier = next((entry for entry in self.log if entry.time == time), None)
        former = float(earlier.sample["reading"][0]) if earlier else np.nan
        if former == value:
            return "duplicate", former, None
        if self.frozen:
            if value is not None and self._possible(value):
                self._dispute(
                    value,
                    waiting.match if waiting.match is not None else self._match(waiting.tick, waiting.due),
                )
            return "frozen", former if value is None else value, None
        self._follow_stream()
        if value is None:
            if not earlier or not self.log:
                return "unknown", former, None
            self._rewrite(earlier, None)
            return "withdrawn", former, earlier.sample
        if not self._possible(value):
            return "invalid", value, None
        if waiting.tick - self.sensor.spec.lead < self.since or time == self.base["time"][0]:
            return "superseded", value, None

        sample = earlier.sample if earlier else waiting.match
        if sample is None and (sample := self._match(waiting.tick, waiting.due)) is None:
            return "unmatched", value, None
        if not sample["allowed"][0]:
            return "invalid", value, None
        if sample["fault"][0] > self._tolerable:
            return "input_fault", value, sample
        sample = sample.copy()
        sample["reading"] = value
        held = self._rewrite(earlier, Entry(int(sample["tick"][0]), time, sample, self.base))
        return "implausible" if held else "amended" if earlier else "applied", value, sample

    def _dispute(self, value: float, sample: Match | None) -> None:
        """A result that may not correct the estimate can still show it to be wrong."""
        if sample is not None and self.schedule.kind != "analyser":
            expected = forecast(self.settings, self.state, sample)
            gap = np.abs(value - sample["estimate"] - expected.correction)
            usual = self.state["scale"] * np.sqrt(expected.variance) + sample["fault"]
            self.state["unexplained"] = gap * (gap > ROBUST * usual)

    def _follow_stream(self) -> None:
        """An analyser's readings are in no log, so nothing from before the latest can be learned again."""
        latest = self.log[-1].after if self.log else self.base
        if self.state["tick"][0] != latest["tick"][0] or self.state["taken"][0] != latest["taken"][0]:
            self.log, self.base, self.since = [], self.state.copy(), int(self.state["tick"][0])

    def _match(self, reading_tick: int, now: int) -> Match | None:
        past, window = self.bank.past, self.schedule.window
        tick = reading_tick - self.sensor.spec.lead
        if tick - window < now - past.depths[self.member]:
            return None
        samples = past.at(np.append(np.arange(tick - window, tick) + 1, reading_tick), self.member)
        allowed, samples = samples["allowed"][-1], samples[:-1]
        samples = samples.compress(np.isfinite(samples["estimate"]))
        if len(samples) < WINDOW_COVERAGE * window:
            return None
        match = samples[-1:].copy()
        for field in ("estimate", "noise", "fault", "excursion", "h", "features") * (window > 1):
            match[field] = samples[field].mean(axis=0, dtype=np.float64)
        match["tick"], match["allowed"] = tick, allowed
        return match

    def _possible(self, value: float) -> bool:
        spec = self.sensor.spec
        probes = spec.reference.input.probes if spec.reference else ()
        floor, ceiling = (probes[0].floor, probes[0].ceiling) if len(probes) == 1 else (None, None)
        return not (
            not np.isfinite(value)
            or (spec.minimum is not None and value < spec.minimum)
            or (spec.maximum is not None and value > spec.maximum)
            or (floor is not None and value <= floor)
            or (ceiling is not None and value >= ceiling)
        )

    def _rewrite(self, old: Entry | None, new: Entry | None) -> bool:
        """Takes one entry out of the log and puts one in its place in time. True if that is held back."""
        log = [entry for entry in self.log if entry is not old]
        changed = new or old
        assert changed
        place = bisect_right(log, _PLACE(changed), key=_PLACE)
        log[place:place] = [new] if new else []
        self.relearn(log, place)
        if jit := self.sensor.model.jit:
            if old:
                jit.unlearn(old.time)
            for at, (_, time, sample, after) in enumerate(log[place:], place):
                # What a library has learned from a lying analyser, no alarm could tell from the truth.
                if not (after["strikes"][0] or after["alarm"][0] or sample["fault"][0]):
                    jit.learn(sample["features"][0], float(sample["reading"][0]), time)
                elif at > place or not new:
                    jit.unlearn(time)
        held = bool(new and log[place].after["strikes"][0])
        if len(log) > AMENDABLE:
            self.since, _, _, self.base = log.pop(0)
        return held
