"""The book of a target's occasional results, and the fold that makes a correction of it.

The book is in order of sampling time, and the filter's state is a function of the book alone. So it does not
matter when a result came, or what it has replaced.
"""

import numpy as np
from msgspec import Struct

from softgauge_edge.engine.references.bias_filter import (
    DISPUTES,
    GATE,
    Records,
    adapt_scale,
    clear_alarm,
    forecast,
    update,
)

LEARNED = ("applied", "confirmed", "implausible", "refuted")
"""The verdicts on the results that pass through the filter."""


class Booked(Struct, array_like=True):
    """All but the last three fields are the target's, and pass from one model to the next."""

    tick: int
    time: int
    value: float | None
    """None once it is withdrawn."""
    user: str | None
    """As in `Outcome`."""
    frozen: bool = False
    """It came while the correction was frozen."""
    accepted: bool = False
    """The engineer has accepted the results up to this one."""
    gap: float = 0.0
    """By how much it contradicts an estimate that it may not correct."""
    verdict: str = "waiting"
    in_library: bool = False
    due: int = 0
    """The tick at which it enters the book, if it came ahead of that."""


class Result(Booked):
    sample: Records | None = None
    """What the engine saw at the sampling time. Its `reading` is the analyser's, if one was working."""

    @property
    def place(self) -> tuple[int, int, bool]:
        return self.tick, self.time, self.frozen

    @property
    def error(self) -> float:
        assert self.sample is not None and self.value is not None
        return self.value - float(self.sample["estimate"][0])

    def as_reference(self) -> Records:
        assert self.sample is not None
        reference = self.sample.copy()
        reference["reading"] = self.value
        return reference


def learn(settings: Records, state: Records, book: list[Result], place: int) -> None:
    """Passes the result at `place` through the filter, and judges it and any that were held back."""
    result = book[place]
    if result.verdict not in LEARNED and not result.accepted:
        return
    if result.verdict in LEARNED:
        _pass_through(settings, state, result, _held_before(book, place) if state["strikes"][0] else [])
    if result.accepted:
        _accept_until(settings, state, book, place)


def accept(settings: Records, state: Records, sample: Records) -> None:
    """Keeps the lasting bias for good. In a dispute it keeps all that the references say at this sample."""
    if state["taken"][0]:
        calm = sample.copy()
        calm["excursion"] = 0
        wanted = forecast(settings, state, calm).correction
        disputed = any(state[field][0] for field in DISPUTES) or abs(wanted[0]) > settings["limit"][0]
        kept = wanted if disputed else settings["accepted"] + state["weights"][:, 0]
        settings["accepted"] = np.clip(kept, -settings["limit"], settings["limit"])
        state["weights"][0, : -1 if disputed else 1] = 0
    clear_alarm(state)


def _pass_through(settings: Records, state: Records, result: Result, held: list[Result]) -> None:
    """Only the gate knows of a result that is held back, so it leaves no trace if it is refuted."""
    reference, before = result.as_reference(), state.copy()
    expected = forecast(settings, state, reference).correction[0] if held else 0.0
    agreeing = [abs(result.error - earlier.error) < abs(result.error - expected) for earlier in held]
    for _ in range(sum(agreeing)):
        adapt_scale(settings, state, missed=True)
    update(settings, state, reference)
    if state["strikes"][0]:
        before[GATE] = state[GATE]
        result.verdict, state[:] = "implausible", before
        return
    result.verdict, state["time"] = "applied", result.time
    for earlier, agrees in zip(held, agreeing, strict=True):
        earlier.verdict = "confirmed" if agrees else "refuted"


def _accept_until(settings: Records, state: Records, book: list[Result], place: int) -> None:
    latest = next((each for each in reversed(book[: place + 1]) if each.verdict in LEARNED), None)
    if latest is None:
        return
    reference = latest.as_reference()
    # The engineer's word confirms a result that is held back, as often as the filter asks.
    for _ in range(int(settings["confirmations"][0]) + 1):
        if state["strikes"][0]:
            update(settings, state, reference)
            latest.verdict, state["time"] = "confirmed", latest.time
    accept(settings, state, reference)


def _held_before(book: list[Result], place: int) -> list[Result]:
    held = []
    for earlier in reversed(book[:place]):
        if earlier.verdict == "implausible":
            held.append(earlier)
        elif earlier.verdict in LEARNED:
            break
    return held
