"""What the engine needs to judge an input by itself: how it moves, and what its loss would cost."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.ndimage import median_filter
from scipy.stats import median_abs_deviation

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.noise import LOUDEST, PACE, SMOOTHEST
from softgauge_edge.engine.stillness import BRISK, SPAN, STANDING, dwell_times, is_smooth
from softgauge_edge.sensor.spec import MAX_LAG, NORMAL_90, Doubt, Dwell, Scale, Smoothness
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.series import highest_ewma
from softgauge_trainer.preparation.faults import runs
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.rows import Rows

POINTS = 64
MOST_VALUES = 20_000
LIVELY = 0.5
"""The share of ticks at which an input must move, for a standstill or a leap to be odd."""
SHORTEST_LAG, SCALES = 3, 3
FEWEST_SPANS = 40
"""Of a scale's level, which the history must cover for its least to mean anything."""
HALVINGS = 8
STRETCHES = 5
QUIETEST = 0.25
"""The least share of the quietest stretch's floor that is kept."""
CLEARLY = 1.5
"""The margin by which noise alone must count as a standstill, for a scale to be of use."""
BAND = 3.0
"""In the steps that noise makes."""
FEWEST_RESTS, REST_MARGIN = 20, 2
SMOOTH, SHORTEST_GLIDE, FEWEST_BENDS = 0.05, 12, 1000
"""Steps are smooth if they differ by under this share of the usual, which noise does one time in 40."""
LEAP_MARGIN = 1.25
STALE, RARE_REPEATS = 3, 0.001
"""Fewer repeats may come of a scan that beats with the period. And the share of runs with two or more."""


def sensitivities(model: Any, rows: Rows) -> dict[str, float]:
    """How far a unit of each input moves the estimate, at a usual operating point.

    An input may be off by a steady offset, or follow another course altogether. The costlier counts.
    """
    points, spreads, found = (
        rows.X[evenly(len(rows), POINTS)],
        rows.X.std(axis=0),
        dict.fromkeys(rows.inputs, 0.0),
    )
    others, own = np.random.default_rng(0).permutation(points), model.predict(points)
    for group, name in enumerate(rows.inputs):
        mine = rows.groups == group
        if spread := spreads[mine].max():
            shifted = points + spread * mine * np.resize([1, -1], (len(points), 1))
            moved = model.predict(np.r_[shifted, np.where(mine, others, points)]).reshape(2, -1) - own
            found[name] = float(np.sqrt(np.mean(moved**2, axis=1) / [1, 2]).max() / spread)
    return found


def usual_effect(model: Any, rows: Rows, name: str, offset: float) -> float:
    """The root mean square of the estimate's move when the input is off by `offset`."""
    points = rows.X[evenly(len(rows), POINTS)]
    shift = offset * (rows.groups == rows.inputs.index(name)) * np.resize([1, -1], (len(points), 1))
    own, moved = model.predict(np.r_[points, points + shift]).reshape(2, -1)
    return float(np.sqrt(np.mean((moved - own) ** 2)))


def memory_of(values: Floats) -> int:
    """In ticks. `values` may have gaps."""
    stride, known = len(values) // MOST_VALUES + 1, values[np.isfinite(values)]
    return memory(known[::stride] - known.mean()) * stride if len(known) else 1


def learn_doubt(values: Floats, sensitivity: float, may_stick: bool, may_jump: bool) -> Doubt | None:
    """`values` are the input's at every tick, and NaN while it was unavailable or the unit stood."""
    known = values[np.isfinite(values)]
    if not len(known) or not (spread := float(known.std())):
        return None
    lost, lively = NORMAL_90 * np.sqrt(2) * spread, np.mean(np.diff(known) != 0) > LIVELY
    wander = _variogram(values, lost)
    scales = _scales(values) if lively and may_stick else ()
    return Doubt(
        wander=_rounded(wander),
        mean=float(known.mean()),
        loss=float(sensitivity * lost),
        scales=scales,
        dwell=_dwell(known, scales) if scales else None,
        glide=_glide(values) if lively and may_stick else None,
        repeats=_repeats(known) if lively and may_stick else None,
        noise=_noise(values) if lively and may_jump else None,
        leaps=_rounded(_leaps(values, len(wander))) if lively and may_jump else (),
    )


def _rounded(curve: list[float]) -> tuple[float, ...]:
    return tuple(float(f"{size:.4g}") for size in curve)


def _steps(values: Floats, lag: int) -> Floats:
    steps = values[lag:] - values[:-lag]
    return np.abs(steps[np.isfinite(steps)])


def _variogram(values: Floats, lost: float) -> list[float]:
    wander, lag = [0.0], 1
    while lag < len(values) / 4 and wander[-1] < 0.9 * lost:
        steps = _steps(values, lag)
        size = NORMAL_90 * np.sqrt(np.mean(steps**2)) if len(steps) else lost
        wander.append(min(max(wander[-1], size), lost))
        lag *= 2
    return [*wander[1:], lost]


def _leaps(values: Floats, count: int) -> list[float]:
    """Spikes are no moves of the process, so only moves that last set the limit, and the noise.

    The further the largest is from the rest, the further the next may be from that.
    """
    lasting, leaps = values.copy(), [0.0]
    lasting[np.isfinite(values)] = median_filter(values[np.isfinite(values)], 5, mode="nearest")
    for lag in (2**power for power in range(count)):
        if not len(steps := _steps(values, lag)):
            break
        rare, common = np.quantile(steps, [0.999, 0.99])
        largest = max(_steps(lasting, lag).max(), 1.25 * min(rare, 2 * common))
        leaps.append(max(leaps[-1], LEAP_MARGIN * largest, 2 * largest - rare))
    return leaps[1:] if leaps[1:] and leaps[1] else []


def _scales(values: Floats) -> tuple[Scale, ...]:
    """A quiet instrument shows a standstill within a few ticks. A noisy one needs a longer lag."""
    longest = min(max(memory_of(values) / 10, 3 * SHORTEST_LAG), len(values) / SPAN / FEWEST_SPANS, MAX_LAG)
    if longest < SHORTEST_LAG:
        return ()
    count = min(SCALES, 1 + int(np.log(longest / SHORTEST_LAG) / np.log(2.5)))
    floors = {
        int(lag): _floor(values, int(lag)) for lag in np.geomspace(SHORTEST_LAG, longest, count).round()
    }
    return tuple(Scale(lag=lag, floor=float(f"{floor:.4g}")) for lag, floor in floors.items() if floor)


def _dwell(values: Floats, scales: Sequence[Scale]) -> Dwell | None:
    """None where a scale would show a standstill sooner, or the history has too few moves to go by."""
    # The steps that noise alone makes have a third of the variance of its second differences.
    noise = float(median_abs_deviation(np.diff(values, 2), scale="normal") / np.sqrt(3))
    if not noise or any(CLEARLY * noise**2 < STANDING * scale.floor for scale in scales):
        return None
    trial = Dwell(lag=scales[-1].lag, band=float(f"{BAND * noise:.4g}"), ticks=0)
    dwelt = dwell_times(trial, values)
    if np.count_nonzero(dwelt == trial.lag) < FEWEST_RESTS:
        return None
    return replace(trial, ticks=min(REST_MARGIN * int(dwelt.max()), MAX_LAG))


def _glide(values: Floats) -> Smoothness | None:
    """None for a tag that is often smooth, as a computed or a compressed one is."""
    steps = np.diff(values)
    bends = _steps(steps, 1)
    if len(bends) < FEWEST_BENDS or not (band := float(f"{SMOOTH * np.median(bends):.4g}")):
        return None
    smooth = is_smooth(steps[1:], steps[:-1], band)
    longest = int(np.diff(np.flatnonzero(np.r_[True, ~smooth, True])).max()) - 1
    return Smoothness(band=band, ticks=SHORTEST_GLIDE) if REST_MARGIN * longest <= SHORTEST_GLIDE else None


def _repeats(values: Floats) -> int | None:
    """None for a tag that has itself repeated so often, as a coarse or a compressed one does."""
    _, lengths = runs(values)
    rare = len(lengths) >= FEWEST_BENDS and np.mean(lengths > 2) < RARE_REPEATS
    return STALE if rare and lengths.max() <= STALE else None


def _floor(values: Floats, lag: int) -> float:
    """The further the quietest stretch is from the usual one, the quieter the next may be."""
    floors = [_least_movement(part**2, lag) for part in np.array_split(_steps(values, lag), STRETCHES)]
    return min(floors) and min(floors) * max(min(floors) / float(np.median(floors)), QUIETEST)


def _least_movement(squares: Floats, lag: int) -> float:
    """The largest floor at which the engine's level never fell under one. Zero if there is none."""
    pace = 1 - np.exp(-1 / (SPAN * lag))

    def holds(floor: float) -> bool:
        return BRISK - highest_ewma(np.maximum(BRISK - squares / floor, 0), pace) >= 1

    usual = float(np.mean(squares)) if len(squares) else 0.0
    return _bisect(holds, 1e-6 * usual, usual) if usual and holds(1e-6 * usual) else 0.0


def _noise(values: Floats) -> float | None:
    """The least variance in units of which the engine's level never passed one."""
    steps = np.diff(values)
    reversals = -steps[1:] * steps[:-1]
    reversals = reversals[np.isfinite(reversals)]
    if len(reversals) < FEWEST_SPANS / 4 / PACE or not (usual := float(np.mean(np.abs(reversals)))):
        return None

    def holds(variance: float) -> bool:
        return highest_ewma((reversals / variance).clip(SMOOTHEST, LOUDEST), PACE) <= 1

    return float(f"{_bisect(holds, float(np.abs(reversals).max()), usual / 4):.4g}")


def _bisect(holds: Callable[[float], bool], safe: float, bold: float) -> float:
    """The nearest to `bold` that holds, on a logarithmic scale."""
    for _ in range(HALVINGS):
        middle = float(np.sqrt(safe * bold))
        safe, bold = (middle, bold) if holds(middle) else (safe, middle)
    return safe
