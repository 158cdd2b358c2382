"""How an online analyser usually follows the model, and the evidence that it takes to say otherwise."""

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.buffers import Cusum
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.punctuality.responses import NOISES, Contest, Followed, NewReadings, Responses
from softgauge_edge.sensor.spec import MAX_LAG, Punctuality, Response, Rival
from softgauge_trainer.gains.noise_model import solve
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.correction import Errors

FEWEST_READINGS, FITTED_READINGS, JUDGED_TICKS = 500, 6000, 20_000
SHORTEST_TICKS, SHORTEST_SECONDS = 4, 30
"""Of the span, which is otherwise the analyser's delay. The next four are in spans."""
USUAL_DELAYS, USUAL_LAGS = np.linspace(-1, 1 / 4, 11), (0, 1 / 8, 1 / 4, 1 / 2, 1)
RIVAL_DELAYS, RIVAL_LAGS = 2 ** np.arange(-1.5, 3.5, 0.5), (1, 2, 4, 8)
BANDS, CLEARLY = 5, 1.0
"""Of the plant's activity, and Wald's exponent at which a rival has lost in one. An exact model has 3."""
LEAST_ALLOWANCE = 0.01
"""For each span."""
MARGIN, LOG_ODDS = 2.0, 12.0
LEAST_LIMIT, MOST_LIMIT = 4.0, 40.0
"""A history that gives a rival half of the most has had the fault itself."""
OUTLYING = 0.995
"""The share of the readings, by the size of their steps, that the usual response is fitted to."""


def learn_punctuality(errors: Errors, measured: Floats, timing: Timing) -> Punctuality | None:
    """`measured` has a reading for each of the model's own held-out `errors`."""
    span = float(max(timing.lead, SHORTEST_TICKS, SHORTEST_SECONDS / timing.period))
    readings, values = _series(errors, measured, timing, span)
    readings = NewReadings(Memory(), indices([0]))(readings)
    fitted = np.cumsum(np.isfinite(readings[::-1, 0]))[::-1] <= FITTED_READINGS
    if not (test := _usual(readings[fitted], values[fitted], timing.lead, span)):
        return None
    evidence, gaps = Contest(Memory(), indices([0]), [test])(readings, values)
    judged = map(_calibrated, test.rivals, evidence.T - test.allowance, gaps.T)
    rivals = tuple(rival for rival in judged if rival)
    return replace(test, rivals=rivals) if rivals else None


def _calibrated(rival: Rival, evidence: Floats, gaps: Floats) -> Rival | None:
    """To be tried only while the plant moves as much as when the history clearly refuted it.

    On a calmer plant the model's moves are more noise than process, and any smoothing of them would win.
    The limit is by Wald's bound on a CUSUM's false alarms, and by the highest that this one has been.
    """
    known = np.isfinite(evidence)
    evidence, gaps = evidence[known], gaps[known]
    if len(evidence) < FEWEST_READINGS // 2:
        return None
    for band in np.array_split(np.argsort(gaps), BANDS):
        distinct = float(np.median(gaps[band]))
        tried = evidence[gaps >= distinct]
        if min(_exponent(evidence[band]), _exponent(tried)) >= CLEARLY:
            sums = Cusum(Memory(), "", indices([0]), np.array([MOST_LIMIT / MARGIN]))(tried[:, None])
            limit = max(LOG_ODDS / _exponent(tried), MARGIN * float(sums.max()), LEAST_LIMIT)
            return replace(rival, limit=limit, distinct=distinct)
    return None


def _exponent(evidence: Floats) -> float:
    return float(-2 * evidence.mean() / (evidence.var() + 1e-300))


def _series(errors: Errors, measured: Floats, timing: Timing, span: float) -> tuple[Floats, Floats]:
    """Columns for the latest ticks: the readings as they came, and the model's values.

    Those are known only where they were measured, so short gaps in them are bridged.
    """
    latest = slice(-JUDGED_TICKS, None)
    measured, estimates = measured[latest], (measured - errors.values)[latest]
    # A long gap tells no more than a short one.
    longest = timing.lead + int(span * RIVAL_DELAYS[-1]) + 1
    gaps = np.minimum(np.diff(errors.ticks[latest], prepend=errors.ticks[latest][0]), longest)
    rows = gaps.cumsum()
    ticks = np.arange(max(rows[-1] - JUDGED_TICKS, 0), rows[-1] + 1)
    values = np.interp(ticks, rows, estimates)
    values[(gaps[rows.searchsorted(ticks)] > span) & ~np.isin(ticks, rows)] = np.nan
    readings, came = np.full(len(ticks), np.nan), rows + timing.lead - ticks[0]
    taken = timing.on_schedule(errors.ticks[latest]) & (came >= 0) & (came < len(ticks))
    readings[came[taken]] = measured[taken]
    return readings[:, None], values[:, None]


def _usual(readings: Floats, values: Floats, lead: int, span: float) -> Punctuality | None:
    """With the response that leaves the least once it is whitened, and with all its rivals."""
    delays = np.unique(np.clip(np.rint(lead + span * USUAL_DELAYS), 0, MAX_LAG)).astype(int).tolist()
    tried = [Response(delay=delay, tau=span * lag) for delay in delays for lag in USUAL_LAGS]

    def follow(responses: list[Response], readings: Floats) -> Followed:
        return Responses(Memory(), indices([0]), [responses], np.array([span]))(readings, values)

    _, steps, earlier = follow(tried, readings)
    known = np.flatnonzero(np.isfinite(steps).all(axis=1))
    if len(known) < FEWEST_READINGS:
        return None
    sizes = np.abs(steps[known]).min(axis=1)
    known = known[sizes <= np.quantile(sizes, OUTLYING)]
    fits = [solve(earlier[known, :, at], steps[known, at]) for at in range(len(tried))]
    misses = steps[known] - np.einsum("twr,rw->tr", earlier[known], fits)
    noises = np.mean(misses**2, axis=0) + 1e-300
    best = int(np.argmin(noises))

    # The part of the model's value that the misses share is its noise (errors in variables). A sluggish
    # rival can gain that much just by smoothing it.
    _, steps, earlier = follow([tried[best]], 0 * readings)
    shared = np.mean(misses[:, best] * (steps[known, 0] - earlier[known, :, 0] @ fits[best]))
    smoothed = float(max(shared, 0) / ((2 + NOISES) * noises[best]))
    return Punctuality(
        usual=tried[best],
        rivals=_rivals(tried[best], span),
        span=span,
        whitening=tuple(fits[best].tolist()),
        noise=float(noises[best]),
        allowance=LEAST_ALLOWANCE / span + smoothed,
    )


def _rivals(usual: Response, span: float) -> tuple[Rival, ...]:
    """Later, earlier and more sluggish."""
    shifted = np.rint(usual.delay + span * np.r_[-RIVAL_DELAYS, RIVAL_DELAYS])
    delays = sorted(set(np.clip(shifted, 0, MAX_LAG).astype(int).tolist()) - {usual.delay})
    responses = [(delay, usual.tau) for delay in delays]
    responses += [(usual.delay, usual.tau + span * lag) for lag in RIVAL_LAGS]
    return tuple(Rival(delay=delay, tau=tau, limit=LEAST_LIMIT) for delay, tau in responses)
