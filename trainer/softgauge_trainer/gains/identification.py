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
from softgauge_trainer.gains.record import Gain, GainSchedule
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
    fit = _Fit(data, name, others[: min(MOST_OTHERS, len(data.y) // (2 * ROWS_PER_WEIGHT))], sign, prompt)
    for turn in range(1, ROUNDS):
        errors = fit.fit_weights()
        if turn == SCHEDULED_FROM:
            fit.choose_schedule([other for other in others if other in inputs][:MOST_OTHERS])
        elif fit.schedule:
            fit.turn_schedule(fit.schedule)
        fit.noise.fit(errors)
    fit.fit_weights()
    value, half = float(fit.weights.sum()), fit.half_width()
    return Gain(
        input=name,
        value=value,
        lower=value - half,
        upper=value + half,
        features=tuple(fit.taps[column] for column in fit.chosen),
        weights=tuple(fit.weights.tolist()),
        schedule=fit.schedule,
    )


class _Fit:
    """`_free`, `_target` and `_errors` are whitened, and cleared of all that the `_known` columns explain."""

    def __init__(
        self, data: Measurements, name: str, others: Sequence[str], sign: float, prompt: int
    ) -> None:
        self._data, self._sign, self._prompt, self._y = data, sign, prompt, data.y - data.y.mean()
        self.taps, self.noise = _taps(name, data.reach), NoiseModel(data.ticks, data.reach > 0)
        self._lags, self._taus = np.array([(tap.lag, tap.tau) for tap in self.taps]).T
        U = data.table(self.taps)
        self._U, self._X = np.nan_to_num(U - np.nanmean(U, axis=0)), _disturbances(data, others)
        self.schedule: GainSchedule | None = None
        self._z = np.zeros(len(U))

    def fit_weights(self) -> Floats:
        """Chooses the taps and fits them, for the present noise model. Gives the errors, unwhitened."""
        self._factor = 1 / (1 + self._z * (self.schedule.slope if self.schedule else 0))
        self._known = np.column_stack([self.noise.whiten(self._X), self.noise.past])
        whitened = self.noise.whiten(np.column_stack([self._U * self._factor[:, None], self._y]))
        shares = solve(self._known, whitened)
        cleared = whitened - self._known @ shares
        self._free, self._target = free, target = cleared[:, :-1], cleared[:, -1]
        # Within one tick the plant answers with the declared sign, and the controller with the other.
        plants = self._sign * (target @ free[:, 0]) >= 0 or not self._data.reach
        self._allowed = (self._lags >= self._prompt) | plants
        self.chosen = _best_taps(free, target, self._sign, self._allowed, self._lags + self._taus + 1)
        self.weights = solve(free[:, self.chosen], target)
        self._errors = target - free[:, self.chosen] @ self.weights
        self._response = self._U[:, self.chosen] @ self.weights
        others = (shares[:, -1] - shares[:, self.chosen] @ self.weights)[: self._X.shape[1]]
        return self._y - self._response * self._factor - self._X @ others

    def choose_schedule(self, names: Sequence[str]) -> None:
        """The tag whose product with the response explains most, if that is evident."""
        main = self.taps[self.chosen[int(np.abs(self.weights).argmax())]]
        options = [replace(main, input=name, tau=max(main.tau, min(2.0, self._data.reach))) for name in names]
        if not options:
            return
        values = self._data.table(options)
        Z = standardised(values)
        products, errors = self._cleared(Z * self._response[:, None]), self._errors
        gained = (errors @ products) ** 2 / ((products**2).sum(axis=0) * np.mean(errors**2) + 1e-300)
        if gained[best := int(gained.argmax())] > EVIDENT:
            low, high = np.nanquantile(values[:, best], [0.001, 0.999]).tolist()
            centre = float(np.nanmean(values[:, best]))
            self.schedule = GainSchedule(feature=options[best], centre=centre, slope=0.0, low=low, high=high)
            self._z = np.nan_to_num(values[:, best].clip(low, high) - centre)
            # Only the input's own moves may tell the slope, and not a curve in the others' effects.
            self._X = np.column_stack([self._X, Z[:, [best]] ** [1, 3], Z * Z[:, [best]]])

    def turn_schedule(self, schedule: GainSchedule) -> None:
        """One Gauss-Newton step of the slope."""
        turning = self._cleared((-self._response * self._z * self._factor**2)[:, None])
        step = solve(np.column_stack([self._free[:, self.chosen], turning]), self._target)[-1]
        most = STEEPEST / (np.abs(self._z).max() or 1.0)
        self.schedule = replace(schedule, slope=float(np.clip(schedule.slope + step, -most, most)))

    def half_width(self) -> float:
        """It allows for the choice of taps: for their neighbours, and for a much freer shape."""
        lags, taus, chosen, errors = self._lags, self._taus, self.chosen, self._errors
        levels, rank = np.unique(taus, return_inverse=True)
        first = self._allowed & (lags == lags[chosen].min())
        near = np.union1d(chosen, np.flatnonzero(first & (np.abs(rank - rank[chosen].max()) <= 1)))
        plain = self._allowed & (taus == 0) & (lags < 4)
        wide = np.union1d(chosen, np.flatnonzero(plain | (first & np.isin(taus, levels[::3]))))
        value, freer = self.weights.sum(), solve(self._free[:, wide], self._target).sum()
        error = standard_errors(self._free[:, near], errors, np.ones((len(near), 1)))[0]
        error *= np.sqrt(len(errors) / max(len(errors) - self._known.shape[1], 1))
        half = NORMAL_90 * np.linalg.norm([error, (freer - value) / 2, MODEL_ERROR * value])
        # A loop that is quicker than the rows hides the plant's answer in the first tick, and leaves traces.
        faint = len(errors) * (self._target @ self._target - errors @ errors) < PLAIN * (errors @ errors)
        return float(max(half, 3 * abs(value)) if faint and not self._allowed.all() else half)

    def _cleared(self, columns: Floats) -> Floats:
        whitened = self.noise.whiten(columns)
        return whitened - self._known @ solve(self._known, whitened)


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
