"""A moved input's effect on the target, by the prediction-error method.

Under feedback the input answers disturbances that no tag measures, and least squares credits it with part of
them. A model of those disturbances removes the bias. This is the direct approach, in Box-Jenkins form:

    y = (w₁ u₁ + w₂ u₂) / (1 + slope · (z − centre)) + the other tags' effects + v,    v autoregressive

Each uₖ is the input through a dead time and a first-order lag. z is the one tag, if any, on which the gain
depends, as a reagent's does on the flow that dilutes it. The other tags are seen a little ahead as well as
behind, since an analyser reports its disturbance late. Each round fits the weights, and then the noise.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import NORMAL_90, Feature
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.gains.record import Gain, Schedule
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.signals import Signals

OTHER_TAPS = (
    (0, 0.0),
    (4, 3.0),
    (1, 0.0),
    (8, 8.0),
    (2, 1.0),
    (-2, 0.0),
    (-4, 1.0),
    (12, 30.0),
    (-1, 0.0),
    (-8, 3.0),
)
"""Lags and time constants, the most useful first."""
MOST_OTHERS, ROWS_PER_WEIGHT = 12, 10
ROUNDS, SCHEDULED_FROM = 6, 2
EVIDENT, PLAIN = 15.0, 100.0
"""The χ² that a schedule or a slow lag must gain, and a response beside a controller's prompt answer."""
APART = 2.0
STEEPEST = 0.6
"""The schedule's divisor stays within this of 1."""
MODEL_ERROR = 0.07
"""The share of a gain by which a plant that is not quite of this form may differ, as a standard deviation."""


@dataclass(frozen=True)
class Measurements:
    """The target at `ticks`, and the signals that caused it."""

    signals: Signals
    ticks: Ints
    y: Floats
    window: int
    reach: int
    """The longest delay worth trying, in ticks. 0 for samples without times."""

    def table(self, features: Sequence[Feature], ahead: int = 0) -> Floats:
        if not features:
            return np.zeros((len(self.y), 0))
        ticks = np.minimum(self.ticks + ahead, len(self.signals.values) - 1)
        return self.signals.features(features, ticks, self.window)


def identify(
    data: Measurements, name: str, sign: float, others: Sequence[str], inputs: Collection[str], prompt: int
) -> Gain:
    """`others` are the disturbances, the most relevant first. Only the sensor's `inputs` can schedule.

    At lags under `prompt`, the input may be a controller's answer to the very error that is to be predicted.
    """
    schedules = [other for other in others if other in inputs][:MOST_OTHERS]
    others = others[: min(MOST_OTHERS, len(data.y) // (2 * ROWS_PER_WEIGHT))]
    taps, y = _taps(name, data.reach), data.y - data.y.mean()
    U = data.table(taps)
    U = np.nan_to_num(U - np.nanmean(U, axis=0))
    X, noise = _disturbances(data, others), NoiseModel(data.ticks, data.reach > 0)
    lags, taus = np.array([(tap.lag, tap.tau) for tap in taps]).T
    schedule, z, scale = None, np.zeros(len(y)), np.ones(len(y))

    for turn in range(ROUNDS):
        own = np.column_stack([U * scale[:, None], y])
        known, whitened = np.column_stack([noise.whiten(X), noise.past]), noise.whiten(own)
        shares = solve(known, whitened)
        free, target = np.hsplit(whitened - known @ shares, [-1])
        target = target[:, 0]
        # Within one tick the plant answers with the declared sign, and the controller with the other.
        allowed = (lags >= prompt) | (sign * (target @ free[:, 0]) >= 0) | (not data.reach)
        chosen = _best_taps(free, target, sign, allowed, lags + taus + 1)
        weights = solve(free[:, chosen], target)
        errors, response = target - free[:, chosen] @ weights, U[:, chosen] @ weights
        if turn == ROUNDS - 1:
            break
        explained = X @ (shares[:, -1] - shares[:, chosen] @ weights)[: X.shape[1]]
        if turn == SCHEDULED_FROM - 1 and schedules:
            main = taps[chosen[int(np.abs(weights).argmax())]]
            options = [
                replace(main, input=other, tau=max(main.tau, min(2, data.reach))) for other in schedules
            ]
            values = data.table(options)
            Z = standardised(values)
            gains = _gains_of(noise.whiten(Z * response[:, None]), known, errors)
            if gains.max() > EVIDENT:
                best = int(gains.argmax())
                low, high = np.nanquantile(values[:, best], [0.001, 0.999]).tolist()
                centre = float(np.nanmean(values[:, best]))
                schedule = Schedule(feature=options[best], centre=centre, slope=0.0, low=low, high=high)
                z = np.nan_to_num(values[:, best].clip(low, high) - centre)
                # Only the input's own moves may tell the slope, and not a curve in the others' effects.
                X = np.column_stack(
                    [X, standardised(Z[:, [best]] ** [1, 2, 3]), (Z - Z.mean(axis=0)) * Z[:, [best]]]
                )
        elif schedule:
            turning = noise.whiten((-response * z * scale**2)[:, None])
            step = solve(np.column_stack([free[:, chosen], turning - known @ solve(known, turning)]), target)
            most = STEEPEST / np.abs(z).max()
            schedule = replace(schedule, slope=float(np.clip(schedule.slope + step[-1], -most, most)))
        noise.fit(y - response * scale - explained)
        scale = 1 / (1 + z * (schedule.slope if schedule else 0))

    # The interval allows for the choice of lags: for their neighbours, and for a much freer shape.
    ratio = np.diff(np.log(np.unique(taus)[1:]), append=np.inf)[0] if data.reach else 0
    slower = np.abs(np.log((taus + 1e-9) / (taus[chosen].max() + 1e-9))) < 1.5 * ratio
    near = np.union1d(chosen, np.flatnonzero(allowed & slower & (lags == lags[chosen].min())))
    spaced = np.isin(taus, np.unique(taus)[::3]) & (lags == lags[chosen].min())
    wide = np.union1d(chosen, np.flatnonzero(allowed & (spaced | ((taus == 0) & (lags < 4)))))
    value, freer = float(weights.sum()), float(solve(free[:, wide], target).sum())
    error = standard_errors(free[:, near], errors, np.ones((len(near), 1)))[0]
    error *= np.sqrt(len(y) / max(len(y) - known.shape[1], 1))
    half = NORMAL_90 * float(np.linalg.norm([error, (freer - value) / 2, MODEL_ERROR * value]))
    # A loop that is quicker than the rows hides the plant's answer in the first tick, and leaves only traces.
    if not allowed.all() and (target @ target / (errors @ errors) - 1) * len(y) < PLAIN:
        half = max(half, 3 * abs(value))
    return Gain(
        input=name,
        value=value,
        lower=value - half,
        upper=value + half,
        features=tuple(taps[column] for column in chosen),
        weights=tuple(weights.tolist()),
        schedule=schedule,
    )


def _taps(name: str, reach: int) -> list[Feature]:
    """The first is the input as it is."""
    if not reach:
        return [Feature(input=name)]
    lags = {*range(min(7, reach)), *np.geomspace(1, max(reach / 3, 1), 14).round().astype(int).tolist()}
    taus = [0.0, *np.geomspace(0.5, max(reach / 3, 1), 11).round(2).tolist()]
    return [Feature(input=name, lag=lag, tau=tau) for lag in sorted(lags) for tau in taus]


def _disturbances(data: Measurements, names: Sequence[str]) -> Floats:
    taps = [(lag, tau) for lag, tau in OTHER_TAPS if abs(lag) + tau <= data.reach]
    taps = taps[: len(data.y) // (ROWS_PER_WEIGHT * max(len(names), 1))]
    ahead = -min((lag for lag, _ in taps), default=0)
    features = [Feature(input=name, lag=lag + ahead, tau=tau) for lag, tau in taps for name in names]
    return np.column_stack([np.ones(len(data.y)), standardised(data.table(features, ahead))])


def _best_taps(U: Floats, y: Floats, sign: float, allowed: Bools, delays: Floats) -> Ints:
    """The one or two columns that explain most, with weights of this sign if any has it.

    A second one that is much slower could as well be the disturbances' drift, and must explain more.
    """
    gram, link = U.T @ U, sign * (y @ U)
    sizes = gram.diagonal() + 1e-300
    single = np.where(allowed, link * np.abs(link) / sizes, -np.inf)
    products = np.outer(sizes, sizes)
    spread = np.where(products - gram**2 > 1e-6 * products, products - gram**2, np.inf)
    weights = (np.outer(link, sizes) - link * gram) / spread
    possible = np.outer(allowed, allowed) & (weights > 0) & (weights.T > 0)
    pairs = np.where(possible, weights * link[:, None] + weights.T * link, -np.inf)
    apart = np.maximum.outer(delays, delays) > APART * np.minimum.outer(delays, delays)
    pairs -= np.where(apart, EVIDENT, 1) * (y @ y - max(single.max(), 0)) / len(y)
    if pairs.max() > single.max():
        return np.array(np.unravel_index(pairs.argmax(), pairs.shape))
    return np.array([single.argmax()])


def _gains_of(options: Floats, known: Floats, errors: Floats) -> Floats:
    """The χ² that each column would gain, beside those that are `known`."""
    options = options - known @ solve(known, options)
    return (errors @ options) ** 2 / ((options**2).sum(axis=0) * np.mean(errors**2) + 1e-300)
