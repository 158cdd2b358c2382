"""What each entry does to an engine."""

from softgauge_edge.engine.core import Engine
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references.saving import records_of
from softgauge_edge.journal.entries import (
    Entry,
    Ordered,
    Ramped,
    Refilled,
    Remapped,
    Reported,
    Ruling,
    Voided,
)
from softgauge_edge.journal.timeline import in_ticks, tick_at


def tick_for(entry: Entry, period: float) -> int:
    """The tick before which it takes effect, also for a period that was not running."""
    return entry.ticks.get(period) or tick_at(entry.time, entry.skew, period)


def apply(entry: Entry, engine: Engine, name: str, identity: str) -> None:
    """To one of the models of the entry's sensor."""
    corrector = engine.correctors[name]
    period = corrector.sensor.spec.period
    now = tick_at(entry.time, entry.skew, period)
    match entry:
        case Reported():
            corrector.offer(entry.sampled, entry.value, entry.user, in_ticks(entry.sampled_skew, period), now)
        case Ruling() if entry.identity == identity:
            sample = records_of(entry.match, corrector.filters.past.blank) if entry.match else None
            corrector.supply(entry.sampled, sample)
        case Remapped():
            engine.forget_target(name)
            corrector.reset(now)
        case Ordered(action="freeze" | "unfreeze"):
            corrector.freeze(entry.action == "freeze", now)
        case Ordered(action="reset"):
            corrector.reset(now)
        case Ordered(action="accept"):
            engine.accept(name)
        case Voided():
            corrector.void(tick_of(entry.start, period), tick_of(entry.stop, period))
        case Ramped() if entry.identity == identity:
            engine.ramp(name, entry.value, entry.own)
        case Refilled() if entry.identity == identity and tick_for(entry, period) >= engine.tick:
            engine.skip_to(tick_for(entry, period))
            engine.refill(name, entry.buffers)
