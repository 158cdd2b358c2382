"""One sensor's occasional results: each is matched to the estimate at its sampling time, and booked."""

from bisect import bisect_right, insort
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references import library
from softgauge_edge.engine.references.bias_filter import (
    NEVER,
    ROBUST,
    Records,
    clear_alarm,
    forecast,
    prior,
)
from softgauge_edge.engine.references.book import LEARNED, Result, accept, learn
from softgauge_edge.engine.references.filters import NOT_DUE, Filters
from softgauge_edge.engine.references.matching import OwnPast, is_possible
from softgauge_edge.engine.references.outcomes import Outcome
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.sensor.spec import NORMAL_90

AMENDABLE = 100
"""How many of the latest results can be amended, or have an earlier one slotted in before them."""
CLOCK_TOLERANCE = 300.0
MAX_OFFERS = 1000

_DUE, _PLACE = attrgetter("due"), attrgetter("place")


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


class Corrector:
    """The sensor's filter is a row of `filters`. Arrays here have one element.

    `now` is the next tick by the clock, where that is later than the engine's.
    """

    def __init__(self, filters: Filters, member: int, sensor: Referenced) -> None:
        self.filters, self.member, self.sensor = filters, member, sensor
        self.schedule = filters.schedules[member]
        own = slice(member, member + 1)
        self.settings, self.state = filters.settings[own], filters.states[own]
        self._tolerable = max(sensor.spec.half_width, sensor.spec.budget.worthless) / NORMAL_90
        """A lesser fault counts as noise on the reference, or a dead minor input would silence them all."""
        self._past = OwnPast(filters, member, sensor)
        self.waiting: list[Result] = []
        self.book: list[Result] = []
        self.reset_at = NEVER
        self.base, self.base_accepted, self.absorbed = self.untaught(), 0.0, NEVER
        """The filter before the book: it has learned all that was sampled up to the tick `absorbed`."""
        self.state[:] = self.base

    @property
    def frozen(self) -> bool:
        return bool(self.filters.frozen_at[self.member] != NOT_DUE)

    @property
    def in_use(self) -> bool:
        """The sensor was trained for references, has had a spot check, or needs an order."""
        lost = self.filters.lost_at[self.member] != NEVER
        return bool(self.sensor.spec.reference or self.state["taken"][0] or self.book or self.frozen or lost)

    @property
    def wanted(self) -> list[Result]:
        """The results that are older than the engine's past, and wait for `supply`."""
        return [result for result in self.book if result.verdict == "waiting"]

    def untaught(self) -> Records:
        checked = self.schedule.ageing.checked
        if checked is not None:
            start, stop = self.settings["void"][0].tolist()
            checked += self.filters.skew
            if checked <= stop:  # The skew has the void in it, and this date is from before that.
                checked -= stop - start
        return prior(self.settings, checked, self.schedule.ageing.weights)

    def standing(self) -> Standing:
        state = self.state[0]
        heard = state["time"] != NEVER
        return Standing(
            correction=float(self.filters.corrections[self.member]),
            limit=float(self.settings["limit"][0]),
            frozen=self.frozen,
            applied=int(state["taken"]),
            last_time=int(state["time"]) if heard else None,
            last_value=float(state["reading"]) if heard else None,
            alarm=bool(state["alarm"] or self.filters.disputes[self.member]),
        )

    def offer(
        self, time: int, value: float | None, user: str = "", skew: int | None = None, now: int = NEVER
    ) -> None:
        """No value withdraws the result of that time. `skew` is as it was then, if it has changed."""
        period, next_tick = self.sensor.spec.period, self.filters.tick
        tick = tick_of(time, period) + (self.filters.skew if skew is None else skew)
        result = Result(tick, time, value, user, due=tick)
        if value is not None and tick > max(now, next_tick) + 1 + CLOCK_TOLERANCE / period:
            self._tell(result, "future")
        elif len(self.waiting) >= MAX_OFFERS + self.schedule.delay:
            self._tell(result, "invalid")
        elif tick < next_tick or value is None:
            self._admit(time)
            self._take(result, next_tick - 1)
            self._refresh()
        else:
            self.wait(result)

    def wait(self, result: Result) -> None:
        insort(self.waiting, result, key=_DUE)
        self.filters.due[self.member] = self.waiting[0].due

    def settle(self, now: int) -> None:
        """Takes up what has fallen due, in the midst of the tick `now`."""
        self._take_waiting(lambda result: result.due <= now, now)

    def supply(self, time: int, sample: Records | None) -> None:
        """Gives a result the `match` that another engine of the same sensor has found, if any."""
        self._admit(time)
        for result in self.book:
            unmatched = result.verdict == "unmatched" and sample is not None
            if result.time == time and (result.verdict == "waiting" or unmatched):
                self._judge(result, sample)
                self._relearn(result)
        self._refresh()

    def match(self, tick: int) -> Records | None:
        """What the engine saw for a result of this tick."""
        return self._past.match(tick) if self._past.remembers(tick, self.filters.tick - 1) else None

    def freeze(self, frozen: bool, now: int = NEVER) -> None:
        if frozen == self.frozen:
            return
        self.filters.frozen_at[self.member] = max(now, self.filters.tick) - 1 if frozen else NOT_DUE
        if self.sensor.streamed and not frozen:
            self.book = [result for result in self.book if not result.frozen]
            self._dispute()

    def accept(self) -> None:
        """The references are right. Their correction stays for good, and the filter goes on from it."""
        self.book = [result for result in self.book if not result.frozen]
        if latest := next((each for each in reversed(self.book) if each.value is not None), None):
            latest.accepted = True
        self.filters.lost_at[self.member] = NEVER
        if not self.base["taken"][0]:
            clear_alarm(self.base)
        if self.filters.interim[self.member]:  # A result that stands in for the analyser may be held back.
            self._relearn()
        if self.sensor.streamed or not any(result.verdict in LEARNED for result in self.book):
            accept(self.settings, self.state, self._past.latest(self.book, self.filters.tick))
            self._absorb(self.filters.tick - 1 if self.sensor.streamed else self.absorbed)
        self._relearn()
        self._refresh()

    def reset(self, now: int = NEVER) -> None:
        """Forgets the correction. References sampled before now are no longer taken."""
        self.forget(max(now, self.filters.tick))
        self.filters.corrections[self.member], self.filters.lost_at[self.member] = 0, NEVER

    def forget(self, before: int = NEVER) -> None:
        self.book, self.reset_at = [], before
        self.state[:], self.settings["accepted"] = self.untaught(), 0
        self._absorb(NEVER)
        self.sensor.model.forget()
        self._relearn()

    def lose(self, now: int) -> None:
        """What was known of the sensor until now is gone, and may have been against it."""
        self.filters.lost_at[self.member] = now

    def redate(self) -> None:
        """Training ended on a date, which a step of the clock puts at another tick."""
        if not self.base["taken"][0] and self.base["tick"][0] != (tick := self.untaught()["tick"][0]):
            self.base["tick"] = tick
            self._relearn()

    def void(self, start: int, stop: int) -> None:
        """No time passed in these ticks. They take the place of any earlier such span."""
        self.settings["void"] = start, stop
        self.redate()
        if self.book:
            self._relearn()

    def resume_stream(self) -> None:
        """The analyser is back, and the filter goes on from its last reading."""
        self.state[:], self.filters.interim[self.member] = self.base, False

    def adopt(self, result: Result) -> None:
        """Books a result as another model's book has it. Call `relearn` after the last."""
        if not self.sensor.streamed and result.tick <= self.absorbed:
            return
        self._admit(result.time)
        same = [each for each in self.book if each.time == result.time]
        self.book = [each for each in self.book if each.place[1:] != result.place[1:]]
        insort(self.book, result, key=_PLACE)
        self._seek_match(result, same, self.filters.tick - 1)
        result.in_library = any(each.in_library and each.value == result.value for each in same)
        if (jit := self.sensor.model.jit) and not result.in_library:
            library.take_back(jit, same)

    def relearn(self) -> None:
        self._relearn()
        self._refresh()

    def _admit(self, time: int) -> None:
        """An amendment may overtake the result that it amends."""
        self._take_waiting(lambda result: result.time == time, self.filters.tick - 1)

    def _take_waiting(self, ready: Callable[[Result], bool], last: int) -> None:
        taken = list(filter(ready, self.waiting))
        self.waiting = [result for result in self.waiting if not ready(result)]
        self.filters.due[self.member] = self.waiting[0].due if self.waiting else NOT_DUE
        for result in taken:
            self._take(result, last)

    def _take(self, result: Result, last: int) -> None:
        """`last` is the latest tick that has a sample."""
        same = [each for each in self.book if each.time == result.time]
        earlier = next((each for each in same if not each.frozen and each.value is not None), None)
        if refusal := self._refusal(result, earlier, same):
            self._tell(result if result.value is not None else earlier or result, refusal, result.user)
            return
        if result.value is None and self.frozen and earlier:
            self.book = [each for each in self.book if not (each.frozen and each.time == result.time)]
            self._dispute()
            self._tell(earlier, "frozen", result.user)
            return
        result.frozen = self.frozen and result.value is not None
        result.tick = same[0].tick if same else result.tick
        replaced = [each for each in same if each.frozen or not result.frozen]
        self.book = [each for each in self.book if not any(each is old for old in replaced)]
        if jit := self.sensor.model.jit:
            library.take_back(jit, replaced)
        insort(self.book, result, key=_PLACE)
        self._seek_match(result, same, last)
        self._relearn(result, replaced)

    def _seek_match(self, result: Result, same: list[Result], last: int) -> None:
        """`same` are the results of its time that were booked before. It may be left waiting."""
        if result.value is None:
            result.verdict = "withdrawn"
        elif known := next((each for each in same if each.sample is not None), None):
            self._judge(result, known.sample)
        elif self._past.remembers(result.tick, last):
            self._judge(result, self._past.match(result.tick))
        elif not self.sensor.recorded:
            self._judge(result, None)

    def _refusal(self, result: Result, earlier: Result | None, same: list[Result]) -> str | None:
        """Why it does not enter the book."""
        if earlier and earlier.value == result.value and len(same) == 1:
            return "duplicate"
        if result.value is not None and not is_possible(self.sensor.spec, result.value):
            return "invalid"
        if self.frozen and result.user is None and self.schedule.kind == "analyser":
            return "frozen"
        closed = result.tick < self.reset_at or any(
            each.accepted and each.place >= result.place for each in self.book
        )
        if not self.sensor.streamed:
            closed = closed or result.tick <= self.absorbed
        if result.value is None and (closed or all(each.value is None for each in same)):
            return "unknown"
        return "superseded" if closed else None

    def _judge(self, result: Result, sample: Records | None) -> None:
        """Gives a result its sample, and the verdict that does not depend on other results."""
        result.sample = sample
        if sample is None:
            result.verdict = "unmatched"
        elif not sample["allowed"][0]:
            result.verdict = "invalid"
        elif result.frozen:
            result.verdict = "frozen"
        elif self.sensor.streamed and np.isfinite(sample["reading"][0]):
            result.verdict = "disputed" if self._gap(result) else "checked"
        elif self.sensor.streamed and result.tick <= self._streamed_until():
            result.verdict = "superseded"
        elif sample["fault"][0] > self._tolerable:
            result.verdict = "input_fault"
        else:
            result.verdict = "applied"

    def _relearn(self, changed: Result | None = None, replaced: list[Result] | None = None) -> None:
        """Folds the book, and tells what became of the result that has `changed` and of any other."""
        before = [result.verdict for result in self.book]
        interim = self.filters.interim
        if self.sensor.streamed and not interim[self.member]:
            self._absorb(self._streamed_until())
        first = bisect_right(self.book, self.absorbed, key=attrgetter("tick"))
        appended = bool(self.book) and changed is self.book[-1] and not replaced
        if not appended:
            self.state[:], self.settings["accepted"] = self.base, self.base_accepted
        for place in range(max(first, len(self.book) - 1) if appended else first, len(self.book)):
            self._learn(place, moved=changed is None or self.book[place].place >= changed.place)
        interim[self.member] = self.sensor.streamed and first < len(self.book)
        self._dispute()
        for result, verdict in zip(self.book, before, strict=True):
            if result is changed:
                self._tell_change(result, replaced or [])
            elif result.verdict != verdict:
                self._tell(result, result.verdict)
        self._shorten()

    def _learn(self, place: int, moved: bool) -> None:
        """`moved` says that the results up to this one are not as they were when it was last learned."""
        jit, result = self.sensor.model.jit, self.book[place]
        # An analyser's readings come in turn. A fallback's estimate is not the library's.
        if jit and moved and self.schedule.kind != "analyser" and not self.sensor.spec.fallback:
            library.estimate_again(jit, self.book, result, self.schedule.delay)
        learn(self.settings, self.state, self.book, place)
        if jit:
            library.teach(jit, result, alarmed=bool(self.state["alarm"][0]))

    def _shorten(self) -> None:
        """The oldest results pass into the base."""
        while len(self.book) > AMENDABLE:
            tick = self.book[0].tick
            leaving = self.book[: bisect_right(self.book, tick, key=attrgetter("tick"))]
            if tick > self.absorbed:
                settings = self.settings.copy()
                settings["accepted"] = self.base_accepted
                for place in range(len(leaving)):
                    learn(settings, self.base, leaving, place)
                self.base_accepted, self.absorbed = float(settings["accepted"][0]), tick
            del self.book[: len(leaving)]

    def _streamed_until(self) -> int:
        """The tick of the analyser's latest reading that the filter has had."""
        if self.filters.interim[self.member]:
            return self.absorbed
        return max(self.absorbed, int(self.state["tick"][0]) + self.sensor.spec.lead)

    def _absorb(self, until: int) -> None:
        self.base, self.base_accepted = self.state.copy(), float(self.settings["accepted"][0])
        self.absorbed, self.filters.interim[self.member] = until, False

    def _dispute(self) -> None:
        """A result that may not correct the estimate can still show it to be wrong, until a later one."""
        gap = 0.0
        for result in reversed(self.book):
            if result.accepted or (result.verdict in LEARNED and not self.sensor.streamed):
                break
            if result.verdict in ("frozen", "checked", "disputed"):
                gap = result.gap = self._gap(result)
                break
            if gap := result.gap:  # Another model found it, and this one has no estimate to judge by.
                break
        self.filters.disputes[self.member] = gap

    def _gap(self, result: Result) -> float:
        """How far it is from the frozen estimate or from the analyser, if that is more than chance."""
        assert result.sample is not None and result.value is not None
        if result.frozen:
            expected = forecast(self.settings, self.state, result.sample)
            gap = abs(result.error - expected.correction[0])
            usual = self.state["scale"][0] * np.sqrt(expected.variance[0]) + result.sample["fault"][0]
        else:
            gap = abs(result.value - result.sample["reading"][0])
            usual = max(self.sensor.spec.half_width / NORMAL_90, np.sqrt(self.settings["noise"][0]))
        return float(gap) if gap > ROBUST * usual else 0.0

    def _refresh(self) -> None:
        """Between ticks: the correction as the next tick will have it."""
        if not self.frozen:
            wanted = forecast(
                self.settings, self.state, self._past.latest(self.book, self.filters.tick)
            ).correction[0]
            limit = self.settings["limit"][0]
            self.filters.corrections[self.member] = np.clip(wanted, -limit, limit)

    def _tell_change(self, result: Result, replaced: list[Result]) -> None:
        former = next((each for each in replaced if each.value is not None), None)
        if result.value is None and former:
            self._tell(former, "withdrawn", result.user)
        elif result.verdict == "applied" and former and not former.frozen:
            self._tell(result, "amended")
        else:
            self._tell(result, result.verdict)

    def _tell(self, result: Result, verdict: str, user: str | None = None) -> None:
        value = np.nan if result.value is None else result.value
        user = result.user if user is None else user
        outcome = Outcome(self.sensor.name, result.time, value, verdict, user=user, match=result.sample)
        if result.sample is not None:
            estimate, published, half_width = result.sample[["estimate", "published", "half_width"]][0].item()
            outcome = outcome._replace(estimate=estimate)
            if published == published:
                outcome = outcome._replace(published=published, half_width=half_width)
        self.filters.tell(self.member, outcome)
