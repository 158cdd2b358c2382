"""The signs that a tag is computed from the target.

Such a tag fits better than any real input, and then echoes the analyser when it fails. There are five signs:

- A formula. The tag is a smooth function of the reading and of up to three other tags, to within rounding,
  which two instruments never are. Other units, mass flows, O2 corrections and shifted copies show this.
- A mean. The tag is a moving, block or exponential mean of the reading, of the reading times a factor from
  other tags, or of another leak.
- A filter. The tag is a rate of change of the reading or its deviation from its own mean, or it only ever
  moves toward the reading.
- Equal steps. The tag moves exactly as the reading does, as a control error or the higher of two sides does.
- Shared noise. The tag carries the reading's white noise in proportion, though a factor is not in the export.

A cause of the target, however close, shows none: it cannot know the analyser's noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
from scipy.signal import fftconvolve

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.numerics.noise import is_white, nugget, resolution, steps
from softgauge_trainer.preparation.leaks.filters import deviations_of, filters_of, followers_of
from softgauge_trainer.preparation.leaks.fitting import (
    COARSEST,
    EXACT,
    FEWEST_ROWS,
    RECENT_ROWS,
    correlation,
    monomials,
    trimmed_fit,
    updates,
)
from softgauge_trainer.preparation.leaks.means import ProductMeans, means_of

MOST_OPERANDS = 3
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
        leaks |= dict.fromkeys(means_of(target, values, recent.open), mean)
        recent.open[list(leaks)] = False
        leaks |= dict.fromkeys(recent.in_step(), "it moves exactly as the target does")
        recent.open[list(leaks)] = False
        leaks |= dict.fromkeys(recent.sharing_noise(), "it carries the noise of the target's own reading")
        recent.open[list(leaks)] = False
        for search in (filters_of, deviations_of, followers_of):
            leaks |= dict.fromkeys(
                search(target, values, recent.open), "it is computed from the target's past"
            )
            recent.open[list(leaks)] = False
        for source in [column for column, why in leaks.items() if why != mean]:
            leaks |= dict.fromkeys(means_of(values[:, source], values, recent.open), mean)
        recent.open[list(leaks)] = False
        for column, factors in ProductMeans(target, values, recent.open).means():
            leaks[column] = f"{mean}, scaled by {' and '.join(names[operand] for operand in factors)}"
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
            closeness = abs(correlation(self._steps[:, column], steps(self._target)))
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
                if correlation(own + ratio, own) < 0.2:
                    continue
                rest, factor = (self._pursue(self._steps, one, [], [column], 5)[1] for one in (own, ratio))
                noise, kept = nugget(rest, own), nugget(rest, factor)
                if (
                    noise.least > 0
                    and abs(kept.variance) + 2 * kept.error < SAME_NOISE * noise.variance
                    and nugget(factor, factor).variance < noise.variance
                ):
                    yield column

    def in_step(self) -> Iterator[int]:
        """The tags whose steps are the target's to the last digit, at many of the rows."""
        moves, grain = np.diff(self._target), resolution(self._target)
        for column in np.flatnonzero(self.open & self._dynamic).tolist():
            tag = self._values[:, column]
            changes, slack = np.diff(tag), 1.01 * max(grain, resolution(tag[np.isfinite(tag)]), 1e-9)
            clear = (np.abs(moves) > 20 * slack) & (np.abs(changes) > 0)
            equal = max(np.sum(clear & (np.abs(changes - sign * moves) <= slack)) for sign in (1, -1))
            # Two instruments' steps differ by their noise, and agree this well on a few rows only.
            near = np.sum(clear & (np.abs(np.abs(changes) - np.abs(moves)) <= 5 * slack))
            if equal > max(FEWEST_ROWS, clear.sum() / 5, 0.9 * near):
                yield column

    def _best_shifts(self) -> Ints:
        """The rows by which each tag trails the target, where their changes are most alike."""
        changes, reach = steps(self._target), len(self._target) // 4
        lags = slice(len(changes) - 1 - reach, len(changes) + reach)
        products = fftconvolve(self._steps, changes[::-1, None], axes=0)[lags]
        return np.abs(products).argmax(axis=0) - reach

    def _pursue(
        self, table: Floats, series: Floats, given: list[Floats], barred: list[int], count: int
    ) -> tuple[list[int], Floats]:
        """Orthogonal matching pursuit: the tags of `table` that explain most of `series`, and the rest."""
        usable, chosen = self.open & ~np.isin(np.arange(len(self.open)), barred), list[int]()
        sizes = np.einsum("ij,ij->j", table, table)
        left, rest = sizes.copy(), series
        basis, waiting = np.zeros((len(series), 0)), list(given)
        while waiting or (len(chosen) < count and usable.any()):
            if not waiting:
                gains = (rest @ table) ** 2 / np.maximum(left, 1e-300)
                chosen.append(int(np.argmax(np.where(usable, gains, -1))))
            direction = waiting.pop() if waiting else table[:, chosen[-1]]
            direction = direction - basis @ (direction @ basis)
            direction /= np.linalg.norm(direction) or 1.0
            basis, rest = np.column_stack([basis, direction]), rest - direction * (direction @ rest)
            left -= (direction @ table) ** 2
            usable &= left > 1e-9 * sizes
        return chosen, rest

    def _formula(self, column: int) -> _Formula | None:
        found, moving = [], np.flatnonzero(np.abs(np.diff(self._values[:, column])) > 0) + 1
        # A tag that is scanned slowly, or held over gaps, is only right where it takes a new value.
        slow = FEWEST_ROWS < len(moving) < 0.8 * len(self._target)
        rows = moving if slow else slice(None)
        table = steps(self._values[rows]) if slow else self._steps
        for shift in dict.fromkeys([0, int(self._shifts[column])]):
            target = _shifted(self._target, shift)
            moves = steps(target[rows])
            if not shift or abs(correlation(table[:, column], moves)) > 0.2:
                for operands in self._operands(table, column, moves):
                    if signs := self._signs(column, operands, target, table[:, column], moves, shift):
                        found.append(_Formula(column, shift, operands, signs))
                        if not operands:
                            return found[-1]
        return min(found, key=lambda formula: formula.doubt, default=None)

    def _signs(
        self, column: int, operands: list[int], target: Floats, changes: Floats, moves: Floats, shift: int
    ) -> tuple[bool, ...]:
        """Empty unless the tag is an exact formula of these, and could be its result."""
        rows = updates(self._values[:, column])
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
            result = abs(correlation(changes, others)) - abs(correlation(moves, others)) > 0.3
            difference = np.nanmedian(np.abs(parts[:, 0] - target[rows] - tag)) < COARSEST * tag.std()
            leaks = result or efficiency or difference or (proportional and shift >= 0)
        elif shift < 0:
            leaks = noisy or (proportional and abs(slope - 1) < EXACT)
        else:
            leaks = proportional or self._dynamic
        return (efficiency, noisy, proportional, slope < 0) if leaks else ()

    def _operands(self, table: Floats, column: int, moves: Floats) -> Iterator[list[int]]:
        """The sets of tags with which a formula is worth fitting. Most tags are plainly none."""
        yield []
        changes, barred = table[:, column], [column]
        for _ in range(MOST_OPERANDS):
            operands, rest = self._pursue(table, changes, [moves], barred, MOST_OPERANDS)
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
    weights, error = trimmed_fit(monomials(Z, degree), y)
    nudges = 1e-3 * np.eye(Z.shape[1])
    if error > COARSEST * y.std():
        return None
    slopes = np.array([(monomials(Z + nudge, degree) - monomials(Z, degree)) @ weights for nudge in nudges])
    slopes *= 2e3 / (high - low)[:, None]
    resolutions = [
        resolution(y),
        *(np.median(np.abs(slopes), axis=1) * [resolution(p) for p in parts[known].T]),
    ]
    rounding, without = (
        np.linalg.norm(resolutions) / 12**0.5,
        trimmed_fit(monomials(Z[:, 1:], degree), y)[1],
    )
    if not error < min(max(1.3 * rounding, EXACT * without), COARSEST * without) or without < 1e-6 * y.std():
        return None
    found = np.full(len(tag), np.nan)
    found[known] = slopes[0]
    return found


def _shifted(values: Floats, rows: int) -> Floats:
    moved = np.roll(values, rows)
    moved[slice(rows) if rows >= 0 else slice(rows, None)] = np.nan
    return moved
