"""A moved input's effect on the target, by instrumental variables with a model of the noise.

    y = (w₁ u₁ + w₂ u₂) / (1 + slope · (z − centre)) + the other tags' effects + v,    v autoregressive

Each uₖ is the input through a dead time and a first-order lag. z is the one tag, if any, on which the gain
depends, as a reagent's does on the flow that dilutes it.

Least squares is biased twice over: the input answers disturbances that no tag measures, and the noise of its
meter never reaches the plant. So the weights are fitted only to the part of the input that the instruments
explain (two-stage least squares), after all is whitened by the noise model (Young's refined form). Each round
fits the weights, and then the noise. With the input's own past for an instrument, this is the direct
prediction-error method, which is free of the first bias alone.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.linalg import orth

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import NORMAL_90, Feature
from softgauge_trainer.gains.measurements import MOST_DISTURBANCES, Measurements
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.gains.record import Gain, GainSchedule, Shape
from softgauge_trainer.gains.steps import frequency_response, kept
from softgauge_trainer.numerics.scaling import standardised

EVIDENT = 15.0
"""The χ² that a schedule or a slow lag must gain."""
CONTRADICTED = 8.0
"""The χ² by which the instruments overrule a ratio."""
SIMPLER = 0.9
"""A ratio must leave less than this share of the squared errors."""
APART = 2.0
STEEPEST = 0.6
"""A fitted schedule's divisor stays within this of 1."""
PLAUSIBLE = 6.25
"""The χ² within which a shape may be the plant's: 90 % for a gain, a dead time and a lag together."""
CROSSOVERS = (0.5, 1.0, 2.0)
"""Where a brisk loop's may lie, in radians for each `Gain.reaction`."""
REGULAR, SHORTEST_HOLD = 0.3, 10
"""Holds are by the clock if their quartiles differ by less than this share. Shorter ones are noise."""
MODEL_ERROR = 0.1
"""The share of a gain by which a plant that is not quite of this form may differ, as a standard deviation."""


class ResponseFit:
    """`moves` are ticks x instruments. They count from `prompt` ticks on.

    `schedulers` are the tags on which the gain may depend, and `others` all the disturbances.
    """

    def __init__(
        self,
        data: Measurements,
        name: str,
        moves: Floats,
        prompt: int,
        others: Sequence[str],
        schedulers: Sequence[str],
    ) -> None:
        taps = _possible_taps(name, data.reach, _half_period(moves) / 2)
        self._data, self._taps, self._y = data, taps, data.y - data.y.mean()
        self._noise = NoiseModel(data.ticks, data.reach > 0)
        self._delays = np.array([tap.lag + tap.tau + 1 for tap in taps])
        U = data.table(taps)
        known = U == U
        self._means = np.mean(U, axis=0, where=known)
        U -= self._means
        U[~known] = 0
        self._U, self._disturbances = U, data.disturbances(others)
        self._X = self._disturbances
        self._Z, self._ages = data.lagged(moves, prompt)
        self._schedule: GainSchedule | None = None
        self._factor, self._level = np.ones(len(U)), 0.0
        self._variance = float(np.mean(self._noise.whiten(self._y[:, None]) ** 2))
        for _ in range(2):
            self._noise.fit(self._fit_weights())
        self._fit_weights()
        self._choose_schedule(schedulers[:MOST_DISTURBANCES])

    @property
    def delay(self) -> float:
        """The response's mean delay, in ticks."""
        return float(np.average(self._delays[self._chosen], weights=np.abs(self._weights) + 1e-300))

    @property
    def strength(self) -> float:
        """The first-stage F statistic. The fit keeps about 1 / F of the bias of plain least squares."""
        response, basis = self._cleared(self._response()[:, None])[:, 0], orth(self._instruments)
        explained = float(np.sum((response @ basis) ** 2))
        left = (response @ response - explained) / max(np.count_nonzero(response) - self._known.shape[1], 1)
        return explained / max(basis.shape[1], 1) / max(float(left), 1e-300)

    def gain(self, horizon: float = np.inf) -> Gain:
        """Its interval allows for every shape that fits nearly as well.

        With a `horizon`, the interval is as wide in proportion as that of the response after so many ticks.
        """
        value, error = self.rescaled(0)
        # One unit of χ², widened as the robust standard error widens the plain one.
        explained = self._shapes.explained[self._chosen[0], self._chosen[-1]]
        unit = max(self._variance, explained * (error / (abs(value) + 1e-300)) ** 2)
        near = self._shapes.explained >= explained - NORMAL_90**2 * unit
        reached = np.array([_reached(tap, horizon) for tap in self._taps])
        first, second = self._shapes.weights.transpose(2, 0, 1)
        responses = (first * reached[:, None] + second * reached)[near]
        own = float(self._weights @ reached[self._chosen])
        shares = responses / own if own else np.zeros(1)
        lower, upper = _interval(value, error, float(shares.min()), float(shares.max()))
        gain = Gain(
            input=self._taps[0].input,
            value=value,
            lower=lower,
            upper=upper,
            features=tuple(self._taps[column] for column in self._chosen),
            weights=tuple(self._weights.tolist()),
            schedule=self._schedule,
        )
        plausible = self._shapes.explained >= explained - PLAUSIBLE * unit
        return replace(gain, others=self._outermost(plausible, gain.reaction))

    def _outermost(self, among: Bools, reaction: int) -> tuple[Shape, ...]:
        """The shapes that bound the others' frequency responses, as a template does in robust control."""
        delay = np.exp(-1j * np.minimum(np.array(CROSSOVERS) / reaction, np.pi))
        taps = np.array([frequency_response(tap.lag, kept(tap), delay) for tap in self._taps])
        (first, second), weights = among.nonzero(), self._shapes.weights[among]
        responses = weights[:, :1] * taps[first] + weights[:, 1:] * taps[second]
        directions = np.hstack([responses.real, -responses.real, responses.imag, -responses.imag])
        outermost = {tuple(sorted((first[at], second[at]))) for at in directions.argmax(axis=0)}
        shapes = (self._shapes.at(*pair) for pair in sorted(outermost))
        return tuple(
            Shape(features=tuple(self._taps[column] for column in columns), weights=tuple(own.tolist()))
            for columns, own in shapes
        )

    def rescaled(self, age: float) -> tuple[float, float]:
        """The gain of this shape and its standard error, by moves of at least `age` ticks ago."""
        value, old = float(self._weights.sum()), self._ages >= min(age, self._ages.max())
        basis = orth(self._instruments[:, old])
        seen = basis @ (basis.T @ self._cleared(self._response()[:, None]))
        if not seen.any():
            return value, np.inf
        error = standard_errors(seen, self._errors, np.ones((1, 1)))[0]
        error *= np.sqrt(len(seen) / max(len(seen) - self._known.shape[1], 1))
        return value * (1 + float(solve(seen, self._errors)[0])), float(abs(value) * error)

    def _response(self) -> Floats:
        return (self._U[:, self._chosen] @ self._weights + self._level) * self._factor

    def _fit_weights(self) -> Floats:
        """Chooses the taps and fits them, for the present noise model. Gives the errors, unwhitened."""
        noise = self._noise
        self._known = np.column_stack([noise.whiten(self._X), noise.past])
        self._gram = self._known.T @ self._known
        self._instruments = self._cleared(self._Z * self._factor[:, None])
        adjoint = noise.adjoint(orth(self._instruments))
        # A ratio is of the whole input, and not of its distance from the mean.
        ratio = bool(self._schedule and self._schedule.is_ratio)
        scaled = adjoint.T * self._factor
        self._seen = scaled @ self._U + np.outer(scaled.sum(axis=1), self._means * ratio)
        self._shapes = _Shapes(self._seen, adjoint.T @ self._y, self._delays, self._variance)
        self._chosen, self._weights = self._shapes.best()
        self._level = ratio * float(self._means[self._chosen] @ self._weights)
        left = self._y - self._response()
        whitened = noise.whiten(left[:, None])[:, 0]
        shares = solve(self._known, whitened, self._gram)
        self._errors = whitened - self._known @ shares
        self._variance = float(self._errors @ self._errors / max(np.count_nonzero(self._errors), 1)) + 1e-300
        return left - self._X @ shares[: self._X.shape[1]]

    def _choose_schedule(self, names: Sequence[str]) -> None:
        """The ratio that makes the rest simplest, unless the instruments deny it; or their own slope."""
        main = self._taps[self._chosen[int(np.abs(self._weights).argmax())]]
        dynamics = dict.fromkeys([(0, min(1.0, self._data.reach)), (main.lag, main.tau)])
        options = [Feature(input=name, lag=lag, tau=tau) for name in names for lag, tau in dynamics]
        if not options:
            return
        values = self._data.table(options)
        (lows, highs), centres = np.nanquantile(values, [0.001, 0.999], axis=0), np.nanmean(values, axis=0)
        offsets = np.nan_to_num(values.clip(lows, highs) - centres)
        slopes, errors = self._slopes(offsets)

        def schedule(at: int, slope: float) -> GainSchedule:
            centre, low, high = (float(numbers[at]) for numbers in (centres, lows, highs))
            return GainSchedule(feature=options[at], centre=centre, slope=float(slope), low=low, high=high)

        divisors, left = (
            np.flatnonzero(lows > (1 - STEEPEST) * np.abs(centres)),
            np.full(len(options), np.inf),
        )
        left[divisors] = self._left_by_ratios(offsets[:, divisors] / centres[divisors])
        if left.min() < SIMPLER:
            best = int(left.argmin())
            self._adopt(schedule(best, 1 / centres[best]), offsets[:, best])
            # Judged by the slope that it leaves, since the instruments find one too near to zero.
            further, error = self._slopes(offsets[:, [best]])[:, 0]
            if (further / error) ** 2 < CONTRADICTED:
                return
        if (evidence := (slopes / errors) ** 2).max() > EVIDENT:
            best = int(evidence.argmax())
            most = STEEPEST / np.abs(offsets[:, best]).max()
            self._adopt(schedule(best, np.clip(slopes[best], -most, most)), offsets[:, best])
        elif self._schedule:
            self._adopt(None, np.zeros(len(offsets)))

    def _adopt(self, schedule: GainSchedule | None, offset: Floats) -> None:
        """Fits again with it. `offset` is its tag's distance from the centre."""
        self._schedule, self._factor = schedule, 1 / (1 + (schedule.slope if schedule else 0) * offset)
        self._X = np.column_stack([self._disturbances, _curves(offset)]) if schedule else self._disturbances
        self._noise.fit(self._fit_weights())
        self._fit_weights()

    def _slopes(self, offsets: Floats) -> Floats:
        """A row of the slopes that the instruments find left on these tags, and one of their standard errors.

        Only the input's own moves are scaled by a tag. What a feed-forward adds, times the tag, is a curve
        that the disturbances' effects cancel, and would say with great confidence that there is no slope.
        """
        response = self._cleared(self._response()[:, None])[:, 0]
        explained, found = self._instruments @ solve(self._instruments, response), []
        for offset in offsets.T:
            instruments = np.column_stack([explained, explained * offset])
            seen = instruments @ solve(instruments, np.column_stack([response, -response * offset]))
            error = standard_errors(seen, self._errors, np.array([[0.0], [1.0]]))[0]
            found.append((solve(seen, self._errors)[1], error or np.inf))
        return np.array(found).T

    def _left_by_ratios(self, offsets: Floats) -> Floats:
        """For each column, the squared errors with the input divided by `1 + offset`, over those without.

        They are not whitened, since a flow moves slowly.
        """
        whole, shares = self._response() + self._means[self._chosen] @ self._weights, []
        gram = self._X.T @ self._X
        for offset in offsets.T:
            table = np.column_stack([self._y - whole / (1 + offset), self._y - whole, _curves(offset)])
            errors, curves = np.hsplit(table - self._X @ solve(self._X, table, gram), [2])
            with_ratio, without = ((errors - curves @ solve(curves, errors)) ** 2).sum(axis=0)
            shares.append(with_ratio / (without + 1e-300))
        return np.array(shares)

    def _cleared(self, columns: Floats) -> Floats:
        """Whitened, and less all that the disturbances and the past errors explain."""
        whitened = self._noise.whiten(columns)
        return whitened - self._known @ solve(self._known, whitened, self._gram)


class _Shapes:
    """Every tap, and every pair whose weights have one sign, fitted to `y`. Arrays are taps x taps.

    A second tap that is much slower could as well be the disturbances' drift, and must explain more to be
    chosen. The gain's interval allows for it all the same.
    """

    def __init__(self, U: Floats, y: Floats, delays: Floats, variance: float) -> None:
        gram, link = U.T @ U, y @ U
        sizes = gram.diagonal() + 1e-300
        products = np.outer(sizes, sizes)
        determinant = np.where(products - gram**2 > 1e-6 * products, products - gram**2, np.inf)
        first = (np.outer(link, sizes) - link * gram) / determinant
        self.weights = np.dstack([first + np.diag(link / sizes), first.T])
        pairs = first * link[:, None] + first.T * link - variance
        self.explained = np.where(first * first.T > 0, pairs, -np.inf)
        np.fill_diagonal(self.explained, link**2 / sizes)
        apart: Bools = np.maximum.outer(delays, delays) > APART * np.minimum.outer(delays, delays)
        self._merit = self.explained - apart * EVIDENT * variance

    def best(self) -> tuple[Ints, Floats]:
        return self.at(*divmod(int(self._merit.argmax()), len(self._merit)))

    def at(self, first: int, second: int) -> tuple[Ints, Floats]:
        """The taps, and their weights."""
        count = len({first, second})
        return np.array([first, second][:count]), self.weights[first, second, :count]


def _half_period(moves: Floats) -> float:
    """The ticks between the turns of instruments that go up and down by the clock. Infinite for others.

    A response to those cannot be told from the opposite one with this much more dead time.
    """
    halves = []
    for steps in np.diff(moves, axis=0).T:
        moved = np.flatnonzero(steps)
        holds = np.diff(moved[1:][np.diff(np.sign(steps[moved])) != 0])
        low, usual, high = np.quantile(holds, [0.25, 0.5, 0.75]) if len(holds) else np.zeros(3)
        halves.append(float(usual) if usual >= SHORTEST_HOLD and high - low < REGULAR * usual else np.inf)
    return max(halves)


def _possible_taps(name: str, reach: int, latest: float) -> list[Feature]:
    if not reach:
        return [Feature(input=name)]
    lags = {*range(min(7, reach)), *np.geomspace(1, max(reach / 3, 1), 14).round().astype(int).tolist()}
    taus = [0.0, *np.geomspace(0.5, max(reach, 1), 15).round(2).tolist()]
    return [Feature(input=name, lag=lag, tau=tau) for lag in sorted(lags) if lag <= latest for tau in taus]


def _interval(value: float, error: float, least: float, most: float) -> list[float]:
    """From a gain's standard error, and the least and the most that other shapes give, as shares of it.

    Whatever is left of the bias makes a gain too small, and a controller too brisk. So the interval reaches
    at least as far outward, as a ratio, as it does toward zero.
    """
    half = NORMAL_90 * math.hypot(error / (abs(value) + 1e-300), MODEL_ERROR)
    inner, outer = 1 - math.hypot(half, 1 - least), 1 + math.hypot(half, most - 1)
    return sorted([value * inner, value * max(outer, 1 / max(inner, 0.5))])


def _reached(tap: Feature, ticks: float) -> float:
    """The share of a step that has come through the tap after so long."""
    if ticks < tap.lag:
        return 0.0
    return 1 - math.exp((tap.lag - ticks - 1) / tap.tau) if tap.tau else 1.0


def _curves(offset: Floats) -> Floats:
    """A curve in a tag's own effect is no schedule."""
    return standardised(offset[:, None] ** [1, 2, 3])
