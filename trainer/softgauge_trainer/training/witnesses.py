"""The few tags of the export that imply each input, by forward selection with blocked cross-validation.

An input gets the best relation, and a second on other witnesses, which can tell whose fault a gap is. Where
the best has taken every good witness, two others share them out, so that none is indispensable. The last is
on inputs alone, for a gateway that maps no witness. If the others all rest on its twins, the last does not.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.sensor.spec import TILTED, Relation, Term
from softgauge_trainer.numerics.series import autocorrelation_time
from softgauge_trainer.training.regressors import LEVEL, RegressorTable

STRETCHES = 5
FEWEST_ROWS = 100
SEARCH_ROWS = 2500
MOST_WITNESSES, SHORTLIST = 5, 3
GAIN = 0.9
"""A further witness must leave less than this share of the residual."""
KEPT = 0.95
"""And must be there in this share of the rows."""
LOOSEST = 0.7
"""A relation leaves less than this share of its input's standard deviation."""
COMPARABLE = 1.75
"""A relation that leaves up to this many times as much as the best can stand in for it."""
COPIED = 0.01
"""Tags that leave less than this share of an input's very noise are computed from it, and lie with it."""
ALIKE = 0.5
"""A twin's readings are within this share of the input's standard deviation of its own."""
DEVIATIONS, INSIDE, MARGIN = 3.6, 0.998, 1.15
"""A limit is so many of the residual's standard deviations, and this much beyond that share of it."""
BY_CHANCE, DRIFTING = 0.45, 2.0
"""The share of a residual that shows in its stretches' means by chance, and how more widens the limit."""
SLACK = 0.08
"""Of a witness's standard deviation: how far it may drift in a healthy plant."""
RIDGE = 1e-7
OUTLYING = 6.0


@dataclass(frozen=True)
class _Fit:
    weights: Floats
    """Of the design's columns."""
    residuals: Floats
    """Each from the fit to the other stretches. NaN where a tag is missing."""

    @property
    def frailty(self) -> float:
        """What the witnesses' own drifts may add, where large weights that offset each other magnify them."""
        return SLACK * float(np.sqrt(max(np.sum(self.weights[3::4] ** 2) - 1, 0)))

    @property
    def size(self) -> float:
        """The mean absolute residual, which a few faults in the history do not rule."""
        return float(np.hypot(np.nanmean(np.abs(self.residuals)), self.frailty / 2))


def learn_relations(
    table: RegressorTable, name: str, offered: Sequence[str], inputs: Collection[str]
) -> list[Relation]:
    """`offered` are the tags that may witness the input `name`."""
    judged, few = table.names.index(name), table.thinned(SEARCH_ROWS)
    candidates = [table.names.index(each) for each in offered]
    best = _select(few, judged, candidates)
    if not best:
        return []
    choices = [best, *_stand_ins(few, judged, best, candidates)]
    twins = {each for each in candidates if _reads_alike(few, judged, each)}
    if all(twins.intersection(chosen) for chosen in choices):
        choices.append(_select(few, judged, [each for each in candidates if each not in twins]))
    elif not any(chosen and all(table.names[each] in inputs for each in chosen) for chosen in choices):
        choices.append(_select(few, judged, [each for each in candidates if table.names[each] in inputs]))
    relations = (
        _relation(table, judged, chosen, bool(twins.intersection(chosen))) for chosen in choices if chosen
    )
    return sorted(filter(None, relations), key=lambda relation: relation.limit)


def _stand_ins(
    table: RegressorTable, judged: int, best: list[int], candidates: Sequence[int]
) -> list[list[int]]:
    """Witnesses for when one of the `best` has failed, which are in the order of their choice."""

    def size(chosen: list[int]) -> float:
        fit = _fit(table, judged, chosen)
        return fit.size if fit else np.inf

    def apart_from(taken: list[int]) -> list[int]:
        return _select(table, judged, [each for each in candidates if each not in taken])

    second, enough = apart_from(best), COMPARABLE * size(best)
    if size(second) > enough:
        for count in range(1, len(best)):
            if size(fewer := best[:count]) <= enough and size(others := apart_from(fewer)) < size(second):
                return [fewer, others]
    return [second]


def _reads_alike(table: RegressorTable, judged: int, other: int) -> bool:
    pair = [judged, other]
    own, theirs = (table.columns[:, pair, LEVEL] * table.scales[pair] + table.means[pair]).T
    gaps = (own - theirs)[np.isfinite(own - theirs)]
    return bool(gaps @ gaps < len(gaps) * (ALIKE * table.scales[judged]) ** 2)


def _select(table: RegressorTable, judged: int, candidates: Sequence[int]) -> list[int]:
    levels, chosen, left = np.nan_to_num(table.columns[:, :, LEVEL]), list[int](), list(candidates)
    if not (alone := _fit(table, judged, [])):
        return []
    best = latest = alone
    proven = 0
    # One witness is taken on trust, since a ratio or a difference pays only when both its tags are in.
    while left and len(chosen) < min(MOST_WITNESSES, proven + 2):
        # Partial correlations say cheaply which few are worth a whole fit.
        known = np.column_stack([np.ones(len(levels)), levels[:, chosen]])
        novel = levels[:, left] - known @ np.linalg.lstsq(known, levels[:, left], rcond=None)[0]
        promise = np.abs(np.nan_to_num(latest.residuals) @ novel) / (np.linalg.norm(novel, axis=0) + 1e-9)
        shortlist = [left[at] for at in np.argsort(-promise)[:SHORTLIST]]
        if copies := [each for each in shortlist if _shares_noise(table, judged, [*chosen, each])]:
            left = [each for each in left if each not in copies]
            continue
        rows = np.isfinite(latest.residuals).sum()
        fits = {each: fit for each in shortlist if (fit := _fit(table, judged, [*chosen, each]))}
        fits = {each: fit for each, fit in fits.items() if np.isfinite(fit.residuals).sum() >= KEPT * rows}
        added = min(fits, key=lambda each: fits[each].size, default=None)
        if added is None:
            break
        latest = fits[added]
        chosen.append(added)
        left.remove(added)
        if latest.size < _gain_needed(best, len(candidates)) ** (len(chosen) - proven) * best.size:
            best, proven = latest, len(chosen)
    return chosen[:proven] if best.size < LOOSEST * alone.size else []


def _gain_needed(before: _Fit, candidates: int) -> float:
    """A slow residual has few independent values, and one of many tags will fit those by chance.

    This is the risk inflation criterion, which cross-validation lacks once it has been used to choose.
    """
    residuals = before.residuals[np.isfinite(before.residuals)]
    independent = len(residuals) / autocorrelation_time(residuals)
    return min(GAIN, float(candidates ** (-1 / independent)))


def _shares_noise(table: RegressorTable, judged: int, witnesses: list[int]) -> bool:
    noise = table.noise[:, [judged, *witnesses]]
    noise = noise[np.isfinite(noise).all(axis=1)]
    own, theirs = noise[:, 0], noise[:, 1:]
    left = own - theirs @ np.linalg.lstsq(theirs, own, rcond=None)[0]
    return bool(left @ left < COPIED * (own @ own))


def _design(table: RegressorTable, judged: int, witnesses: list[int]) -> Floats:
    """The input's own movement is among the columns, since it may lead its witnesses, or be noisy."""
    columns = table.columns
    theirs = columns[:, witnesses].reshape(len(columns), -1)
    return np.column_stack([np.ones(len(columns)), columns[:, judged, 1:3], theirs])


def _fit(
    table: RegressorTable, judged: int, witnesses: list[int], trusted: Bools | None = None
) -> _Fit | None:
    design, target = _design(table, judged, witnesses), table.columns[:, judged, LEVEL]
    complete = np.isfinite(design.sum(axis=1) + target)
    if complete.sum() < FEWEST_ROWS:
        return None
    stretches = np.array_split(np.flatnonzero(complete), STRETCHES)
    parts = [rows if trusted is None else rows[trusted[rows]] for rows in stretches]
    grams = np.array([(part := design[rows]).T @ part for rows in parts])
    moments = np.array([design[rows].T @ target[rows] for rows in parts])
    # Ridge regression on the witnesses' levels is least squares that allows for their drifts.
    penalties = np.full(design.shape[1], RIDGE)
    penalties[3::4] = (SLACK / 2) ** 2
    gram = grams.sum(axis=0) + complete.sum() * np.diag(penalties)
    moment, residuals = moments.sum(axis=0), np.full(len(design), np.nan)
    for rows, weights in zip(
        stretches, np.linalg.solve(gram - grams, (moment - moments)[..., None]), strict=True
    ):
        residuals[rows] = target[rows] - design[rows] @ weights[:, 0]
    return _Fit(np.linalg.solve(gram, moment), residuals)


def _relation(table: RegressorTable, judged: int, witnesses: list[int], twin: bool) -> Relation | None:
    rough = _fit(table, judged, witnesses)
    fit = rough and _fit(table, judged, witnesses, np.abs(rough.residuals) < OUTLYING * rough.size)
    if not fit:
        return None
    own = np.r_[1, -fit.weights[1:3], 0]
    terms: list[Term] = []
    scale, intercept = table.scales[judged], -fit.weights[0]
    for column, weights in zip([judged, *witnesses], [own, *-fit.weights[3:].reshape(-1, 4)], strict=True):
        term, constant = table.term(column, weights * scale)
        terms.append(term)
        intercept += constant / scale
    known = np.isfinite(fit.residuals)
    residuals, levels = fit.residuals[known], table.columns[known, judged, LEVEL]
    tilt = _tilt(residuals, levels)
    seen = _limit(residuals / (1 + tilt * levels).clip(*TILTED))
    limit = np.hypot(seen, DEVIATIONS * fit.frailty)
    return Relation(
        terms=tuple(terms),
        intercept=float(intercept * scale),
        limit=float(limit * scale),
        seen=float(seen / limit),
        tilt=float(tilt / scale),
        twin=twin,
    )


def _tilt(residuals: Floats, levels: Floats) -> float:
    """How the residual's size grows with the input's level. Zero unless it does in most stretches."""
    sizes = np.abs(residuals) / (np.mean(np.abs(residuals)) or 1.0)
    parts = zip(np.array_split(sizes, STRETCHES), np.array_split(levels, STRETCHES), strict=True)
    if sum(np.cov(size, level)[0, 1] > 0 for size, level in parts) < STRETCHES - 1:
        return 0.0
    return max(float(np.cov(sizes, levels)[0, 1]), 0.0)


def _limit(residuals: Floats) -> float:
    """A relation whose stretches differ has drifted, and will drift further than its history shows."""
    spread = np.sqrt(np.mean(residuals**2))
    means = np.array([part.mean() for part in np.array_split(residuals, STRETCHES)])
    drifted = np.sqrt(np.mean(means**2)) / spread
    usual = max(
        DEVIATIONS * min(spread, 1.5 * np.mean(np.abs(residuals))),
        MARGIN * np.quantile(np.abs(residuals), INSIDE),
    )
    return float(max(usual * (1 + DRIFTING * max(drifted - BY_CHANCE, 0)), 1e-3))
