"""Target leakage: tags that the plant computes from the target's own reading.

Such a tag fits better than any real input, and then echoes the analyser when it fails. There are three signs:

- A formula. The tag is a smooth function of the reading and of up to three other tags, to within rounding,
  which two instruments never are. Other units, mass flows, O2 corrections and shifted copies show this.
- A mean. The tag is a moving, block or exponential mean of the reading, or of another leak.
- Shared noise. The tag carries the reading's white noise in proportion, though a factor is not in the export.

A cause of the target, however close, shows none: it cannot know the analyser's noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations_with_replacement

import numpy as np
from scipy.signal import fftconvolve, lfilter

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.numerics.noise import is_white, nugget, steps

RECENT_ROWS, FITTED_ROWS, FEWEST_ROWS = 6000, 1000, 20
MOST_OPERANDS = 3
EXACT = 0.003
"""The share of the target's part in a formula that may go unexplained, beyond rounding."""
COARSEST = 0.1
"""The share that rounding may hide. Past it, any related tag would look exact."""
SAME_NOISE = 0.3
"""How far a tag's share of the reading's relative noise may be from 1."""


def find_leaks(
    values: Floats, target: Floats, names: Sequence[str], target_name: str, timed: bool
) -> dict[str, str]:
    """How each leak among `values` [rows, tags] comes from `target`, which is read at the same rows."""
    if len(target) < FEWEST_ROWS or not np.ptp(target):
        return {}
    recent = _Table(values[-RECENT_ROWS:], target[-RECENT_ROWS:], timed)
    leaks: dict[int, str] = {}
    for formula in recent.formulas([SequenceMatcher(None, name, target_name).ratio() for name in names]):
        operands = "".join(f" and {names[column]}" for column in formula.operands)
        kind = "a shifted copy of" if formula.shift and not operands else "computed from"
        leaks[formula.column] = f"it is {kind} the target{operands}"
    if timed:
        mean = "it is a mean of the target over time"
        leaks |= dict.fromkeys(_means_of(target, values, recent.open), mean)
        recent.open[list(leaks)] = False
        leaks |= dict.fromkeys(recent.sharing_noise(), "it carries the noise of the target's own reading")
        recent.open[list(leaks)] = False
        for source in [column for column, why in leaks.items() if why != mean]:
            leaks |= dict.fromkeys(_means_of(values[:, source], values, recent.open), mean)
    return {names[column]: why for column, why in sorted(leaks.items())}


@dataclass(frozen=True)
class _Formula:
    column: int
    shift: int
    operands: list[int]
    signs: tuple[bool, ...]
    """That this tag is the formula's result and not an operand, the surest first."""

    @property
    def doubt(self) -> tuple[int, ...]:
        return len(self.operands), *(not sign for sign in self.signs)


class _Table:
    """The tags beside the target. Each leak that is found stops being an operand for the others."""

    def __init__(self, values: Floats, target: Floats, timed: bool) -> None:
        self._values, self._target, self._steps = values, target, steps(values)
        self.open: Bools = np.abs(self._steps).sum(axis=0) > 0
        self._shifts = self._best_shifts() if timed else np.zeros(values.shape[1], dtype=np.int64)
        self._dynamic = timed and not is_white(target)

    def formulas(self, likeness: Sequence[float]) -> Iterator[_Formula]:
        """A formula can be solved for any of its tags, so only the likeliest result of each is given."""

        def doubt(formula: _Formula) -> tuple[float, ...]:
            column = formula.column
            closeness = abs(_correlation(self._steps[:, column], steps(self._target)))
            return *formula.doubt, -likeness[column], -closeness

        while found := list(filter(None, map(self._formula, np.flatnonzero(self.open).tolist()))):
            for formula in sorted(found, key=doubt):
                if not self.open[formula.operands].all():
                    break
                self.open[formula.column] = False
                yield formula
                # Until the plain copies have gone, they hide some formulas and make up others.
                if formula.operands or all(not self.open[f.column] for f in found if not f.operands):
                    break

    def sharing_noise(self) -> Iterator[int]:
        """The tags whose ratio to the target has lost the target's noise, and has less of its own."""
        for column in np.flatnonzero(self.open & self._dynamic).tolist():
            for shift in {0, int(self._shifts[column])}:
                tag, target = self._values[:, column], _shifted(self._target, shift)
                positive = np.where((tag > 0) & (target > 0), 1.0, np.nan)
                own, ratio = steps(np.log(target * positive)), steps(np.log(tag * positive / target))
                if _correlation(own + ratio, own) < 0.2:
                    continue
                rest, factor = (self._pursue(series, [], [column], 5)[1] for series in (own, ratio))
                noise, kept = nugget(rest, own), nugget(rest, factor)
                if (
                    noise.least > 0
                    and abs(kept.variance) + 2 * kept.error < SAME_NOISE * noise.variance
                    and nugget(factor, factor).variance < noise.variance
                ):
                    yield column

    def _best_shifts(self) -> Ints:
        """The rows by which each tag trails the target, where their changes are most alike."""
        changes, reach = steps(self._target), len(self._target) // 4
        lags = slice(len(changes) - 1 - reach, len(changes) + reach)
        products = fftconvolve(self._steps, changes[::-1, None], axes=0)[lags]
        return np.abs(products).argmax(axis=0) - reach

    def _pursue(
        self, series: Floats, given: list[Floats], barred: list[int], count: int
    ) -> tuple[list[int], Floats]:
        """Orthogonal matching pursuit: the tags whose steps explain most of `series`, and what they leave."""
        usable, chosen = self.open & ~np.isin(np.arange(len(self.open)), barred), list[int]()
        sizes = np.einsum("ij,ij->j", self._steps, self._steps)
        left, rest = sizes.copy(), series
        basis, waiting = np.zeros((len(series), 0)), list(given)
        while waiting or (len(chosen) < count and usable.any()):
            if not waiting:
                gains = (rest @ self._steps) ** 2 / np.maximum(left, 1e-300)
                chosen.append(int(np.argmax(np.where(usable, gains, -1))))
            direction = waiting.pop() if waiting else self._steps[:, chosen[-1]]
            direction = direction - basis @ (direction @ basis)
            direction /= np.linalg.norm(direction) or 1.0
            basis, rest = np.column_stack([basis, direction]), rest - direction * (direction @ rest)
            left -= (direction @ self._steps) ** 2
            usable &= left > 1e-9 * sizes
        return chosen, rest

    def _formula(self, column: int) -> _Formula | None:
        found = []
        for shift in dict.fromkeys([0, int(self._shifts[column])]):
            target = _shifted(self._target, shift)
            moves = steps(target)
            if not shift or abs(_correlation(self._steps[:, column], moves)) > 0.2:
                for operands in self._operands(column, moves):
                    if signs := self._signs(column, operands, target, moves, shift):
                        found.append(_Formula(column, shift, operands, signs))
                        if not operands:
                            return found[-1]
        return min(found, key=lambda formula: formula.doubt, default=None)

    def _signs(
        self, column: int, operands: list[int], target: Floats, moves: Floats, shift: int
    ) -> tuple[bool, ...]:
        """Empty unless the tag is an exact formula of these, and could be its result."""
        changes, rows = self._steps[:, column], _updates(self._values[:, column])
        tag, parts = self._values[rows, column], self._values[:, operands][rows]
        if (slopes := _exact_slopes(tag, np.column_stack([target[rows], parts]))) is None:
            return ()
        slope, share = float(np.nanmedian(slopes)), slopes * target[rows]
        # A removal efficiency is 1 or 100, less something proportional to the target.
        offsets = [np.nanmedian(np.abs(tag - top - share)) for top in (0, 1, 100)]
        proportional, *tops = (bool(gap < 0.03 * abs(np.nanmedian(share))) for gap in offsets)
        efficiency = slope < 0 and any(tops)
        shared = nugget(np.sign(slope) * changes, moves)
        noisy = self._dynamic and shared.variance > 2 * shared.error
        if operands:
            # The operands of a formula are less alike than each is like its result: a collider.
            others = changes - slope * moves
            result = abs(_correlation(changes, others)) - abs(_correlation(moves, others)) > 0.3
            difference = np.nanmedian(np.abs(parts[:, 0] - target[rows] - tag)) < COARSEST * tag.std()
            leaks = result or efficiency or difference or (proportional and shift >= 0)
        elif shift < 0:
            leaks = noisy or (proportional and abs(slope - 1) < EXACT)
        else:
            leaks = proportional or self._dynamic
        return (efficiency, noisy, proportional, slope < 0) if leaks else ()

    def _operands(self, column: int, moves: Floats) -> Iterator[list[int]]:
        """The sets of tags with which a formula is worth fitting. Most tags are plainly none."""
        yield []
        changes, barred = self._steps[:, column], [column]
        for _ in range(MOST_OPERANDS):
            operands, rest = self._pursue(changes, [moves], barred, MOST_OPERANDS)
            if not operands or rest @ rest > 0.3 * changes @ changes:
                return
            yield from (operands[: count + 1] for count in range(len(operands)))
            # Another leak may have stood in for the true operands.
            barred.append(operands[0])


def _exact_slopes(tag: Floats, parts: Floats) -> Floats | None:
    """The slope by the first of `parts` at each row, if `tag` is a polynomial of them all and needs it."""
    known = np.isfinite(parts).all(axis=1)
    if known.sum() < FEWEST_ROWS * parts.shape[1]:
        return None
    low, high = np.quantile(parts[known], [0.01, 0.99], axis=0)
    known &= ((parts >= low) & (parts <= high)).all(axis=1)
    if not (high > low).all() or len(np.unique(tag[known])) < FEWEST_ROWS // 2:
        return None
    y, Z = tag[known], (2 * parts[known] - low - high) / (high - low)
    degree = 7 - max(parts.shape[1], 2) if len(y) > 300 else 2
    weights, error = _trimmed_fit(_monomials(Z, degree), y)
    nudges = 1e-3 * np.eye(Z.shape[1])
    if error > COARSEST * y.std():
        return None
    slopes = np.array([(_monomials(Z + nudge, degree) - _monomials(Z, degree)) @ weights for nudge in nudges])
    slopes *= 2e3 / (high - low)[:, None]
    resolutions = [
        _resolution(y),
        *(np.median(np.abs(slopes), axis=1) * [_resolution(p) for p in parts[known].T]),
    ]
    rounding, without = (
        np.linalg.norm(resolutions) / 12**0.5,
        _trimmed_fit(_monomials(Z[:, 1:], degree), y)[1],
    )
    if not error < min(max(1.3 * rounding, EXACT * without), COARSEST * without) or without < 1e-6 * y.std():
        return None
    found = np.full(len(tag), np.nan)
    found[known] = slopes[0]
    return found


def _means_of(source: Floats, values: Floats, columns: Bools) -> Iterator[int]:
    """Those of `columns` that are a mean of `source` over some window."""
    known = np.isfinite(source)
    source = np.interp(np.arange(len(source)), np.flatnonzero(known), source[known])
    sums = np.r_[0.0, source.cumsum()]
    widths = np.unique(np.geomspace(2, max(len(source) // 4, 2), 16).round())

    def mean(rows: Ints, width: float, form: str) -> Floats:
        if form == "exponential":
            return lfilter([1 / width], [1, 1 / width - 1], source - source[0])[rows] + source[0]
        count = round(width)
        end = rows + {"trailing": 1, "previous": 0, "centred": (count + 1) // 2, "block": count}[form]
        start, end = (end - count).clip(0, len(source) - 1), end.clip(1, len(source))
        return (sums[end] - sums[start]) / (end - start)

    def misfit(rows: Ints, tag: Floats, view: Floats) -> tuple[float, float]:
        """The error of `tag` as a multiple of `view`, and that multiple."""
        gain = float(tag @ view / (view @ view or 1.0))
        gain += float(np.median((tag - gain * view) * np.sign(view)) / (np.median(np.abs(view)) or 1.0))
        return float(np.quantile(np.abs(tag - gain * view), 0.68)), gain

    sample = np.arange(0, len(source), len(source) // FITTED_ROWS + 1)
    views = np.array([mean(sample, width, form) for width in widths for form in ("trailing", "centred")])
    for column in np.flatnonzero(columns).tolist():
        present = np.isfinite(tag := values[sample, column])
        if present.sum() < FEWEST_ROWS:
            continue
        near = views[:, present] - views[:, present].mean(axis=1, keepdims=True)
        spread = np.linalg.norm(near, axis=1) * tag[present].std() * present.sum() ** 0.5
        if not (near @ tag[present] > 0.8 * spread).any() or len(rows := _updates(values[:, column])) < 10:
            continue
        tag = values[rows, column]
        plain = misfit(rows, tag, source[rows])[0]
        for form in ("trailing", "previous", "centred", "block", "exponential"):
            tried = widths
            for _ in range(4):
                fits = [misfit(rows, tag, mean(rows, width, form)) for width in tried]
                best = int(np.argmin([error for error, _ in fits]))
                (error, gain), ends = fits[best], tried[[max(best - 1, 0), min(best + 1, len(tried) - 1)]]
                if error > 0.7 * plain:
                    break
                tried = np.linspace(ends[0], ends[1], 9)
            # An export that is coarser than the plant's own scan cannot give the mean exactly.
            rough = abs(gain - 1) < 0.01 and error < 0.2 * tag.std() and error < 0.4 * plain
            if rough or error < min(max(_resolution(tag) / 2, EXACT * tag.std()), plain / 4):
                yield column
                break


def _updates(tag: Floats) -> Ints:
    """Rows at which the tag took a new value, thinned. A slow tag is only right at those."""
    rows = np.flatnonzero(np.abs(np.diff(tag)) > 0) + 1
    return rows[:: len(rows) // FITTED_ROWS + 1]


def _shifted(values: Floats, rows: int) -> Floats:
    moved = np.roll(values, rows)
    moved[slice(rows) if rows >= 0 else slice(rows, None)] = np.nan
    return moved


def _correlation(first: Floats, second: Floats) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))


def _resolution(values: Floats) -> float:
    return float(np.diff(np.unique(values)).min(initial=np.ptp(values)))


def _monomials(Z: Floats, degree: int) -> Floats:
    factors = np.column_stack([np.ones(len(Z)), Z])
    powers = np.array(list(combinations_with_replacement(range(factors.shape[1]), degree)))
    return factors[:, powers].prod(axis=2)


def _trimmed_fit(X: Floats, y: Floats) -> tuple[Floats, float]:
    """Least squares without the worst tenth of the rows, and a robust standard deviation of its errors."""
    kept = np.ones(len(y), dtype=bool)
    for _ in range(3):
        part = X[kept]
        weights = np.linalg.solve(part.T @ part + 1e-10 * np.eye(X.shape[1]), y[kept] @ part)
        errors = np.abs(y - X @ weights)
        kept = errors <= np.quantile(errors, 0.9)
    return np.asarray(weights, dtype=float), float(np.quantile(errors, 0.68))
