"""Tags that are a mean over time of the target, or of its product with other tags."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.signal import lfilter

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.numerics.noise import is_white, resolution, steps
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.leaks.fitting import (
    EXACT,
    FEWEST_ROWS,
    FITTED_ROWS,
    RECENT_ROWS,
    correlation,
    monomials,
    updates,
)

EXACT_MEAN = 0.01
"""As EXACT, for the mean of a product whose factor is only close to a polynomial."""
MOST_MEANS = 30


class _Means:
    """Of a series [rows], or of several [rows, columns], over any window."""

    FORMS = ("trailing", "previous", "centred", "block", "exponential")

    def __init__(self, series: Floats) -> None:
        self.series, self._sums = series, np.insert(series.cumsum(axis=0), 0, 0.0, axis=0)
        self.widths = np.unique(np.geomspace(2, max(len(series) // 4, 2), 16).round())

    def at(self, rows: Ints, width: float, form: str) -> Floats:
        if form == "exponential":
            start = self.series[0]
            return lfilter([1 / width], [1, 1 / width - 1], self.series - start, axis=0)[rows] + start
        count, last = round(width), len(self.series)
        end = rows + {"trailing": 1, "previous": 0, "centred": (count + 1) // 2, "block": count}[form]
        start, end = (end - count).clip(0, last - 1), end.clip(1, last)
        return ((self._sums[end] - self._sums[start]).T / (end - start)).T

    def best(self, rows: Ints, form: str, error: Callable[[Floats], float], hopeless: float) -> float:
        """The width with the least error, by a search on ever finer grids."""
        tried = self.widths
        for _ in range(4):
            errors = [error(self.at(rows, width, form)) for width in tried]
            chosen = float(tried[best := int(np.argmin(errors))])
            if errors[best] > hopeless:
                break
            tried = np.linspace(tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)], 9)
        return chosen


class ProductMeans:
    """Means of the target times a factor, such as an hour's mass flow, where the product is not exported."""

    def __init__(self, target: Floats, values: Floats, columns: Bools) -> None:
        self._target, self._values = target[-4 * RECENT_ROWS :], values[-4 * RECENT_ROWS :]
        self._columns = np.flatnonzero(columns & (np.isfinite(self._values).mean(axis=0) > 0.5))

    def means(self) -> Iterator[tuple[int, list[int]]]:
        """Each such tag, with the tags of its factor."""
        if len(self._columns) < 2 or is_white(self._target):
            return
        table = np.column_stack([_bridged(self._values[:, column]) for column in self._columns])
        means = _Means(np.column_stack([table, self._target]))
        likeness = np.abs([correlation(tag - tag.mean(), self._target) for tag in table.T])
        # A mean is smooth or held. Its steps do not zigzag as a reading's do.
        changes = steps(table)
        smooth = [correlation(one[1:], one[:-1]) > 0.3 or np.mean(one == 0) > 0.5 for one in changes.T]
        for at in [at for at in np.argsort(-likeness / (table.std(axis=0) + 1e-300)) if smooth[at]][
            :MOST_MEANS
        ]:
            rows = updates(self._values[:, self._columns[at]])
            rows = rows[:: len(rows) // 300 + 1]
            if len(rows) >= FEWEST_ROWS and (operands := self._factor(means, at, rows)):
                yield int(self._columns[at]), self._columns[operands].tolist()

    def _factor(self, means: _Means, at: int, rows: Ints) -> list[int]:
        tag = means.series[rows, at]
        part, operands = min(self._guess(means.at(rows, w, "trailing"), tag, at) for w in means.widths)
        for count in (1, 2) if part < 0.3 else ():
            factors = standardised(means.series[:, operands[:count]]).clip(-6, 6)
            products = _Means(monomials(factors, 3) * self._target[:, None])

            def error(view: Floats, whole: Floats | None = None) -> float:
                """As a share of the target's part in the tag."""
                left = np.quantile(np.abs(tag - view @ np.linalg.lstsq(view, tag)[0]), 0.68)
                exact = max(left - resolution(tag) / 2, left / 10)
                target = (view if whole is None else whole)[:, 0]
                return float(exact / (np.abs(tag).mean() * target.std() / np.abs(target).mean()))

            if len(rows) < 4 * products.series.shape[1]:
                break
            for form in _Means.FORMS:
                width = products.best(rows, form, error, 0.2)
                if (misfit := error(view := products.at(rows, width, form))) < EXACT_MEAN:
                    # A damped input fits too, if the factor can cancel the target. Then it needs no target.
                    alone = _Means(monomials(factors, 3)).at(rows, width, form)
                    if error(alone, view) > max(5 * misfit, EXACT_MEAN):
                        return operands[:count]
        return []

    @staticmethod
    def _guess(view: Floats, tag: Floats, at: int) -> tuple[float, list[int]]:
        """The two tags that explain most of the tag's ratio to the target, and the share that they leave."""
        if not (view[:, -1] * tag > 0).all():
            return np.inf, []
        rest, table, chosen = np.log(tag / view[:, -1]), standardised(view[:, :-1]), []
        table[:, at], rest = 0, rest - rest.mean()
        for _ in range(2):
            chosen.append(int(np.argmax((rest @ table) ** 2 / ((table**2).sum(axis=0) + 1e-6))))
            direction = table[:, chosen[-1]] / (np.linalg.norm(table[:, chosen[-1]]) or 1.0)
            rest, table = (
                rest - direction * (direction @ rest),
                table - np.outer(direction, direction @ table),
            )
        return float(rest.std() / (np.log(np.abs(view[:, -1])).std() + 1e-300)), chosen


def _bridged(series: Floats) -> Floats:
    known = np.isfinite(series)
    return np.interp(np.arange(len(series)), np.flatnonzero(known), series[known])


def means_of(source: Floats, values: Floats, columns: Bools) -> Iterator[int]:
    """Those of `columns` that are a mean of `source` over some window."""
    source = _bridged(source)
    means = _Means(source)

    def misfit(tag: Floats, view: Floats) -> tuple[float, float]:
        """The error of `tag` as a multiple of `view`, and that multiple."""
        gain = float(tag @ view / (view @ view or 1.0))
        gain += float(np.median((tag - gain * view) * np.sign(view)) / (np.median(np.abs(view)) or 1.0))
        return float(np.quantile(np.abs(tag - gain * view), 0.68)), gain

    sample = np.arange(0, len(source), len(source) // FITTED_ROWS + 1)
    views = np.array(
        [means.at(sample, width, form) for width in means.widths for form in ("trailing", "centred")]
    )
    for column in np.flatnonzero(columns).tolist():
        present = np.isfinite(tag := values[sample, column])
        if present.sum() < FEWEST_ROWS:
            continue
        near = views[:, present] - views[:, present].mean(axis=1, keepdims=True)
        spread = np.linalg.norm(near, axis=1) * tag[present].std() * present.sum() ** 0.5
        if not (near @ tag[present] > 0.8 * spread).any() or len(rows := updates(values[:, column])) < 10:
            continue
        tag = values[rows, column]
        plain = misfit(tag, source[rows])[0]
        for form in _Means.FORMS:
            width = means.best(rows, form, lambda view: misfit(tag, view)[0], 0.7 * plain)  # noqa: B023
            error, gain = misfit(tag, means.at(rows, width, form))
            # An export that is coarser than the plant's own scan cannot give the mean exactly.
            rough = abs(gain - 1) < 0.01 and error < 0.2 * tag.std() and error < 0.4 * plain
            if rough or error < min(max(resolution(tag) / 2, EXACT * tag.std()), plain / 4):
                yield column
                break
