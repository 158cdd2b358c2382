"""A recipe's durations as ticks of the sensor's period."""

import math
from dataclasses import dataclass

import numpy as np

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import MAX_LAG, MAX_PERIOD, MAX_REFERENCE_TICKS, MAX_TICKS
from softgauge_edge.settings.durations import format_duration, parse_duration
from softgauge_trainer.history import History
from softgauge_trainer.numerics.schedule import on_schedule
from softgauge_trainer.recipes.recipe import Recipe

LAG_SHARE = 0.2
"""Of an analyser's delay: the part that is usually the lag of its cell."""
MAX_CELLS = 200_000_000
"""Ticks x candidate tags."""
COMFORTABLE_CELLS = 30_000_000
_ROUND = (
    "1ms 10ms 20ms 50ms 100ms 200ms 250ms 500ms 1s 2s 3s 4s 5s 6s 10s 12s 15s 20s 30s "
    "1min 2min 3min 4min 5min 6min 10min 12min 15min 20min 30min 1h 2h 3h 4h 6h 8h 12h 1d 7d 30d"
)
ROUND_PERIODS = [parse_duration(text) for text in _ROUND.split()]


def choose_period(history: History, tags: int) -> float:
    """The spacing of the rows: rounded where it jitters, and coarser where the history is very long."""
    spacing = history.period or 1.0
    nearest = min(ROUND_PERIODS, key=lambda period: abs(math.log(period / spacing)))
    regular = spacing >= 1 and spacing % 1 == 0 and abs(nearest / spacing - 1) > 0.05
    period = spacing if regular else nearest
    shortest = (history.end - history.start) / 1e9 * max(tags, 10) / COMFORTABLE_CELLS
    return period if period >= shortest else next(p for p in [*ROUND_PERIODS, shortest] if p >= shortest)


@dataclass(frozen=True)
class Timing:
    period: float
    hold: int
    horizon: int
    analyser_delay: int
    every: int | None
    """None if the sensor takes no references."""
    delay: int
    window: int

    @property
    def lead(self) -> int:
        """Ticks from an estimate to the reading that measures it."""
        return self.horizon + self.analyser_delay

    @property
    def online(self) -> bool:
        """Whether the references come from an online analyser."""
        return self.every is not None and self.every <= 2

    def ticks(self, seconds: float | None) -> int:
        return math.floor((seconds or 0) / self.period + 0.5)

    def on_schedule(self, ticks: np.ndarray, phase: int = 0) -> np.ndarray:
        return on_schedule(ticks, self.every or 1, phase)


def plan_timing(recipe: Recipe, history: History, period: float) -> Timing:
    reference = recipe.reference
    given = {
        "horizon": recipe.horizon,
        "analyser delay": recipe.analyser_delay,
        "reference interval": reference.every,
        "reference delay": reference.delay,
        "reference window": reference.window,
    }
    if not history.timed:
        dynamic = [name for name, value in given.items() if value]
        if any(recipe.lags or ()) or recipe.target_lags:
            dynamic.append("lags")
        if (recipe.median or 1) > 1:
            dynamic.append("median")
        if dynamic:
            raise InputError(f"The data has no times, so it can have no {dynamic[0]}. Give its --period.")
        return Timing(period, 0, 0, 0, None, 0, 1)
    if not 0.001 <= period <= MAX_PERIOD:
        raise InputError(f"The period must be at least 1ms, and at most {format_duration(MAX_PERIOD)}.")
    for name, rules in recipe.tags.items():
        if max(rules.settle or 0, rules.frozen or 0, rules.ride_through or 0) / period > MAX_TICKS:
            raise InputError(f"A duration of the tag {name!r} is over {MAX_TICKS:,} periods. Shorten it.")
    if reference.delay and not reference.every:
        raise InputError("A reference delay needs to know how often references come. Give --reference-every.")
    for name, seconds in (("horizon", recipe.horizon), ("analyser delay", recipe.analyser_delay)):
        if (seconds or 0) / period > MAX_LAG:
            raise InputError(f"The {name} is over {MAX_LAG:,} periods. Use a longer period.")
    for name in ("reference interval", "reference delay", "reference window"):
        if (given[name] or 0) / period > MAX_REFERENCE_TICKS:
            raise InputError(f"The {name} is over {MAX_REFERENCE_TICKS:,} periods. Use a longer period.")
    if not math.isclose(steps := (recipe.horizon or 0) / period, round(steps), abs_tol=1e-6):
        raise InputError(
            f"The horizon must be a whole number of periods, and the period is {format_duration(period)}. "
            "Change --horizon or --period."
        )
    ticks = Timing(period, 0, 0, 0, None, 0, 1).ticks
    # A reading never corrects the estimate that it measures, or the test would flatter the sensor.
    soonest = int(bool(reference.every) and not ticks(recipe.horizon) + ticks(recipe.analyser_delay))
    return Timing(
        period,
        6 if recipe.hold is None else min(ticks(recipe.hold), MAX_LAG),
        ticks(recipe.horizon),
        ticks(recipe.analyser_delay),
        max(ticks(reference.every), 1) if reference.every else None,
        max(math.ceil((reference.delay or 0) / period - 1e-9), soonest),
        max(ticks(reference.window), 1),
    )
