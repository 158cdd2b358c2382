"""What a loop on the sensor would do, once today's loop has been shown to match the history."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import NORMAL_90
from softgauge_trainer.loop.controller import PI, PROPORTIONAL_OFF, ControllerFit
from softgauge_trainer.loop.outcome import Limit, LoopOutcome
from softgauge_trainer.loop.recorded import Recorded
from softgauge_trainer.loop.simulation import Plant, play
from softgauge_trainer.loop.tuning import correction, margins, tune
from softgauge_trainer.report.words import number

PARTS = 5
DECISIVE = 0.25
"""Of today's spread. Rare upsets decide the set point if they move it by more."""


class Reproduction(Struct, frozen=True, kw_only=True):
    """The trim that the history shows. A term that it is too faint to show is None."""

    kp: float | None
    kp_interval: tuple[float, float]
    ti_s: float | None
    close: bool
    """The integral action is as near to its setting as the proportional must be."""


class Proposal(Struct, frozen=True, kw_only=True):
    reproduction: Reproduction
    now: LoopOutcome
    sensor: LoopOutcome
    """At its own set point."""
    used: float
    """The share of the time for which the watchdog lets the sensor control."""
    saving: float | None
    saving_interval: tuple[float, float]
    """The share of the reagent, and that at the ends of the gain's interval. An unsettled gain bounds it."""


class Episode(NamedTuple):
    """The worst of the rare upsets that hold the set point back."""

    tick: int
    setpoint: float
    """The mean set point that the rest of the history would allow."""


def reproduce(fit: ControllerFit, today: PI, period: float, name: str) -> Reproduction:
    """Refuses settings that the history contradicts, since the disturbances would then be wrong too."""
    proportional, integral = fit.proportional, fit.integral
    kp = proportional.value if proportional.is_evident else None
    ti_s = period * (kp or float(today.kp)) / integral.value if integral.is_evident else None
    if fit.contradicts(today) and fit.sticks:
        raise InputError(
            f"The valve of {name} sticks or has backlash: it sits out small moves and lags after a turn. So "
            "the history cannot confirm these settings, and no tuning can be trusted. Repair the valve, or "
            "give a stretch in which it was sound with --from and --to."
        )
    if fit.contradicts(today):
        shows = f"a kp of about {number(kp, 2)}" if kp else "no proportional action"
        shows += f" and a ti of about {ti_s:.0f}s" if ti_s else " and no integral action"
        raise InputError(
            f"These settings do not reproduce the history, in which {name} shows {shows}. Check --kp, --ti "
            "and --setpoint. If they are right, the tuning changed, the valve is often at a "
            "limit, the loop was in manual, or one of its tags is false somewhere. Look with `softgauge "
            "inspect`, and give a sound stretch with --from and --to."
        )
    half = NORMAL_90 * proportional.error
    interval, close = (
        (proportional.value - half, proportional.value + half),
        not fit.contradicts(today, PROPORTIONAL_OFF),
    )
    return Reproduction(kp=kp, kp_interval=interval, ti_s=ti_s, close=close)


def propose(
    recorded: Recorded, plant: Plant, today: PI, limit: Limit, period: float, reproduction: Reproduction
) -> tuple[Proposal, Floats, Episode | None]:
    """Also the process at each tick, on the sensor and at its set point."""
    counted, gain = recorded.counted, plant.gain
    tuning = tune(recorded, plant, today, period)
    changes = play(recorded, plant, today, tuning)
    process = recorded.process + changes.process[:, 0]
    shift, episode = _shift(recorded, process, limit, gain.value)
    free = counted & recorded.acting
    wanted, flows = recorded.setpoint[counted], recorded.moved[recorded.metered]
    use, more = float(flows.mean()), float(np.sum(shift / (gain.value * recorded.factor[free]))) / len(flows)
    process += shift
    if shift and np.isfinite(recorded.room).any():
        # At the new set point the valve may be at its limit for longer.
        changes = play(recorded, plant, today, tuning, shift)
        process = recorded.process + changes.process[:, 0]
        more = float(changes.moved[recorded.metered].mean())
    share = -more / use
    ends = [share * gain.value / gain.lower, share * gain.value / gain.upper]
    if gain.doubt == "unsettled":
        # The settled gain is larger by an unknown factor, so the change of reagent is smaller by it.
        more, ends = 0.0, [0.0, share]

    def tuned(outcome: LoopOutcome, tuning: PI, on_sensor: bool) -> LoopOutcome:
        found = margins(plant, tuning, correction(recorded, plant) if on_sensor else None)
        return replace(
            outcome,
            kp=float(tuning.kp),
            ti_s=None if math.isinf(tuning.ti) else round(float(tuning.ti) * period, 6),
            gain_margin=found.gain,
            phase_margin=found.phase,
            sensitivity=None if math.isinf(found.sensitivity) else found.sensitivity,
        )

    proposal = Proposal(
        reproduction=reproduction,
        now=tuned(limit.outcome(recorded.process[counted], wanted, use), today, False),
        sensor=tuned(limit.outcome(process[counted], wanted + shift, use + more), tuning, True),
        used=recorded.used,
        saving=None if gain.doubt == "unsettled" else share + 0.0,
        saving_interval=(min(ends), max(ends)),
    )
    return proposal, process, episode


def _shift(recorded: Recorded, process: Floats, limit: Limit, gain: float) -> tuple[float, Episode | None]:
    """How far the set point moves for the new loop's `process`.

    A tail is a few minutes long, so one upset may be all of it. The shift is then the median of those for the
    history's parts, as far as the whole history would pass the limit no more than it does today.
    """
    today, counted, acting = recorded.process, np.flatnonzero(recorded.counted), recorded.acting

    def nearer(rows: Ints, room: Callable[[Floats, Floats], float]) -> float:
        # Time past the limit for want of reagent must not buy a set point that passes it at other times too.
        rooms = [room(today[own], process[own]) for own in (rows, rows[acting[rows]]) if len(own)]
        # Where the limit lies on the side of more reagent, the lesser spread buys safety and nothing else.
        return min(*rooms, 0.0 if limit.side * gain > 0 else math.inf)

    whole, most = nearer(counted, limit.room), nearer(counted, limit.most_room)
    usual = float(np.median([nearer(part, limit.room) for part in np.array_split(counted, PARTS)]))
    decisive = DECISIVE * float((today - recorded.setpoint)[counted].std())
    if abs(usual - whole) <= decisive:
        return limit.side * whole, None
    if usual <= most:
        return limit.side * usual, None
    worst = counted[np.argmax(limit.side * process[counted])]
    allowed = float(recorded.setpoint[counted].mean()) + limit.side * usual
    return limit.side * most, Episode(int(recorded.ticks[worst]), allowed)
