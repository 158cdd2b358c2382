"""The results and orders that an old snapshot does not hold, added to its book."""

from collections.abc import Sequence

from msgspec.structs import replace

from softgauge_edge.engine.core import State
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references.filters import NOT_DUE
from softgauge_edge.engine.references.saving import SavedResult
from softgauge_edge.journal.entries import Ordered, Reported, Ruling
from softgauge_edge.journal.results import standing
from softgauge_edge.migration.files import Event
from softgauge_edge.migration.snapshots import integer

_NEVER_BOOKED = ("invalid", "future", "superseded", "unmatched")


def add_events(state: State, events: Sequence[Event]) -> None:
    """A snapshot had only the results since the last accept, and the next model will want them all."""
    saved, period = state.correction, state.period
    orders = [event for event in events if isinstance(event, Ordered)]
    saved.reset_at = max([saved.reset_at, *(tick_of(o.time, period) for o in orders if o.action == "reset")])
    booked = {result.time: result for result in (*saved.results, *saved.waiting)}
    rulings = {ruling.sampled: ruling for ruling in standing([e for e in events if isinstance(e, Ruling)])}
    for time, last in ({e.sampled: e for e in events if isinstance(e, Reported)} | rulings).items():
        tick, verdict = tick_of(time, period), last.verdict if isinstance(last, Ruling) else "waiting"
        if time in booked:
            booked[time].user = last.user
        elif tick >= saved.reset_at and verdict not in _NEVER_BOOKED:
            result = SavedResult(tick, time, last.value, last.user, frozen=verdict == "frozen")
            if verdict == "withdrawn":
                result.value, result.verdict = None, verdict
            elif tick <= saved.absorbed:
                result.verdict = "unmatched"
            saved.results.append(result)
    saved.results.sort(key=lambda result: (result.tick, result.time))
    for order in (order for order in orders if order.action == "accept"):
        covered = [r for r in saved.results if r.time in rulings and rulings[r.time].time <= order.time]
        saved.results = [result for result in saved.results if not (result.frozen and result in covered)]
        if covered := [result for result in covered if result.value is not None and not result.frozen]:
            covered[-1].accepted = True


def add_earlier(state: State, earlier: State, same_model: bool, since: Sequence[Event]) -> None:
    """`state` is of a release that was gone back to, and knows at most the distant past of `earlier`."""
    saved, old, ratio = state.correction, earlier.correction, earlier.period / state.period
    actions = [event.action for event in since if isinstance(event, Ordered)]
    if saved.frozen_at == NOT_DUE != old.frozen_at and "unfreeze" not in actions:
        saved.frozen_at = state.tick - 1
    if "reset" in actions:
        return
    saved.reset_at = round(old.reset_at * ratio)
    entered = {event.sampled for event in since if isinstance(event, Reported)}
    kept = [result for result in (*old.results, *old.waiting) if result.time not in entered]
    known = {result.time for result in kept}
    first = max(saved.reset_at, round(old.absorbed * ratio) + 1)
    results = [result for result in saved.results if result.time not in known and result.tick >= first]
    if same_model:
        results += kept
    else:
        results += [_for_another(result, state.period) for result in kept]
    saved.results = sorted(results, key=lambda result: (result.tick, result.time))
    if same_model and (not saved.base or integer(saved.base, "heard") < earlier.tick):
        saved.base, saved.base_accepted, saved.absorbed = old.base, old.base_accepted, old.absorbed
        saved.state, saved.accepted = old.base, old.base_accepted


def _for_another(result: SavedResult, period: float) -> SavedResult:
    verdict = "withdrawn" if result.value is None else "waiting"
    return replace(result, tick=tick_of(result.time, period), sample=None, verdict=verdict, in_library=False)
