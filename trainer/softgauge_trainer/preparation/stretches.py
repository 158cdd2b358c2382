"""Stretches of history in which the target does not follow the inputs as it does in the rest.

A quick linear model is fitted with each part of the history left out in turn, then again without the blocks
of time that it fits badly. A stretch is suspect where the held-out errors are several times the usual. That
alone would also catch a rare load or a storm, which are worth learning. So a suspect must begin or end
abruptly, as a fault or its repair does, and contradict the rest. Either learning it doubles a curved model's
errors on the other rows, or two lesser signs agree: it raises them, its own are gross, one tag alone leaps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.signals import Signals

MOST_ROWS, FEWEST_ROWS, MOST_TAGS = 4000, 50, 20
TAPS = ((0, 0.0), (1, 2.0), (5, 4.0), (14, 8.0), (20, 40.0))
"""Lags and time constants, in ticks."""
BLOCKS, FOLDS, KNOTS = 40, 10, 6
PENALTIES = (1e-4, 1e-2)
SUSPECT, GROSS = 3.0, 10.0
"""A stretch's errors, as multiples of the usual."""
HARMFUL, CONTRADICTING = 1.3, 1.8
"""Factors by which learning a stretch raises the errors elsewhere."""
ABRUPT = 0.7
SHORTEST, LONGEST = 0.01, 0.4
"""Shares of the rows: of one stretch, and of all together."""


@dataclass(frozen=True)
class Stretch:
    first: int
    last: int
    """Ticks, both within it."""
    excess: float
    """Its errors, as a multiple of the usual."""
    culprit: str | None
    """The one tag that leaps at its ends, if there is one."""
    lasting: bool
    """It runs to the end of the history, so it is the plant's new state and no fault."""


def in_faulty(stretches: Sequence[Stretch], ticks: Ints) -> Bools:
    inside = np.zeros(len(ticks), dtype=bool)
    for stretch in stretches:
        inside |= (ticks >= stretch.first) & (ticks <= stretch.last) & (not stretch.lasting)
    return inside


def find_stretches(
    signals: Signals, names: Sequence[str], ticks: Ints, y: Floats, target: str, window: int = 1
) -> list[Stretch]:
    """`y` is the target at `ticks`, and `names` are the candidate inputs."""
    stride = len(ticks) // MOST_ROWS + 1
    every, ticks, y = ticks, ticks[::stride], y[::stride]
    if len(y) < FEWEST_ROWS:
        return []
    names = _most_related(signals, names, ticks, y)
    taps = [tap for tap in TAPS if 20 * sum(tap) < np.ptp(ticks)][: len(y) // (10 * len(names))]
    features = [Feature(input=name, lag=lag, tau=tau) for lag, tau in taps for name in names]
    X = signals.features(features, ticks, window)
    known = np.isfinite(X).mean(axis=1) > 0.9
    if known.sum() < FEWEST_ROWS:
        return []
    ticks, X, y = ticks[known], standardised(X[known]), standardised(y[known])

    def stretch(start: int, end: int, sizes: Floats, culprit: int | None) -> Stretch:
        # Thinning hides the exact ends, so the stretch reaches to the sound rows on either side.
        first = every[every.searchsorted(ticks[start - 1], "right")] if start else every[0]
        last = every[every.searchsorted(ticks[end]) - 1] if end < len(y) else every[-1]
        name = None if culprit is None else [*names, target][culprit]
        lasting = len(y) - end <= SHORTEST * len(y) or np.quantile(sizes[end:], 0.3) > SUSPECT / 2
        return Stretch(int(first), int(last), _rms(sizes[start:end]), name, bool(lasting))

    best: tuple[float, list[Stretch]] = (0.0, [])
    for errors, weights, fewest in _Blocks(X, y).robust_fits():
        sizes = np.abs(errors) / _usual(errors)
        spans = sorted(_spans(sizes))
        if len(spans) < fewest or sum(end - start for start, end in spans) > LONGEST * len(y):
            continue
        # A tag bends before its dynamics or after them. Its slow filters, bent alone, would tell the date.
        effects = (X * weights).reshape(len(y), len(taps), -1).sum(axis=1)
        bent = np.column_stack(
            [effects.sum(axis=1), np.dstack([X[:, : len(names)], effects]).reshape(len(y), -1)]
        )
        harms, found, score = _harms(np.column_stack([X, _hinges(bent)]), y, spans), [], 0.0
        for (start, end), harm in zip(spans, harms, strict=True):
            culprit = _leaping(np.column_stack([X[:, : len(names)], y]), start, end)
            excess = _rms(sizes[start:end])
            signs = (harm > HARMFUL) + (harm > CONTRADICTING) + (excess > GROSS) + (culprit is not None)
            if signs >= 2 and _edge(errors, start, end) > ABRUPT:
                found.append(stretch(start, end, sizes, culprit))
                score += np.log(sizes[start:end].clip(1e-9) / SUSPECT * 2).clip(-1, 1).sum()
        if len(found) >= fewest:
            best = max(best, (score, found), key=lambda pair: pair[0])
    return best[1]


class _Blocks:
    """Ridge regressions on any choice of blocks of rows, from each block's cross-products."""

    def __init__(self, X: Floats, y: Floats) -> None:
        self._X, self._y = np.column_stack([X, np.ones(len(y))]), y
        self._count = min(BLOCKS, len(y) // 3)
        self._block = np.arange(len(y)) * self._count // len(y)
        table = np.column_stack([self._X, y])
        parts = (table[self._block == block] for block in range(self._count))
        self._products = np.array([part.T @ part for part in parts])

    def robust_fits(self) -> Iterator[tuple[Floats, Floats, int]]:
        """Each row's error from a fit to sound blocks other than its own, and the weights of that fit.

        Each start leaves out another part of the history, and is concentrated as in least trimmed squares.
        Further starts from a small part alone get past faults that lie far apart. They are narrow-minded, so
        each fit comes with the fewest stretches that it must find to be believed.
        """
        blocks, seen = np.arange(self._count), set()
        places = (blocks - blocks[:: max(self._count // FOLDS, 1), None]) % self._count / self._count
        for chosen in (*(places >= LONGEST), *(places[::2] < LONGEST / 2)):
            fewest = 1 if chosen.mean() > LONGEST else 2
            for _ in range(3):
                errors = self._y - self._X @ self._fit(chosen, PENALTIES[len(self._y) < 1000])
                squares = np.bincount(self._block, errors**2) / np.bincount(self._block)
                chosen = squares <= (0.7 * SUSPECT) ** 2 * np.median(squares)
            if not chosen.all() and chosen.tobytes() not in seen:
                seen.add(chosen.tobytes())
                fits = [(self._held_out(chosen, p), self._fit(chosen, p)[:-1]) for p in PENALTIES]
                yield *min(fits, key=lambda fit: _usual(fit[0])), fewest

    def _fit(self, chosen: Bools, penalty: float) -> Floats:
        return _ridge(np.tensordot(chosen, self._products, 1), penalty)

    def _held_out(self, chosen: Bools, penalty: float) -> Floats:
        folds = np.arange(self._count) * FOLDS // self._count
        weights = np.array([self._fit(chosen & (folds != fold), penalty) for fold in range(FOLDS)])
        return self._y - np.einsum("ij,ij->i", self._X, weights[folds[self._block]])


def _ridge(products: Floats, penalty: float) -> Floats:
    """From the cross-products of the features, a column of ones and the target."""
    ridge = penalty * max(products[-2, -2], 1) * np.r_[np.ones(len(products) - 2), 1e-6]
    return np.linalg.solve(products[:-1, :-1] + np.diag(ridge), products[-1, :-1])


def _harms(X: Floats, y: Floats, spans: list[tuple[int, int]]) -> list[float]:
    """By what factor learning each span raises the held-out errors on the rows that are well clear of all."""
    table, rows = np.column_stack([X, np.ones(len(y)), y]), np.arange(len(y))
    margin = len(y) // 100
    sound = np.all([(rows < start - margin) | (rows >= end + margin) for start, end in spans], axis=0)
    parts = [table[sound & (rows * 2 * BLOCKS // len(y) % 4 == fold)] for fold in range(4)]
    products = np.array([part.T @ part for part in parts])

    def error(extra: Floats) -> float:
        total = products.sum(axis=0) + extra.T @ extra
        held = zip(parts, products, strict=True)
        sizes = np.abs(
            np.concatenate(
                [p[:, -1] - p[:, :-1] @ _ridge(total - own, PENALTIES[len(y) < 1000]) for p, own in held]
            )
        )
        return max(_rms(sizes.clip(max=np.quantile(sizes, 0.98))), 0.01)

    alone = error(table[:0])
    return [error(table[start:end]) / alone for start, end in spans]


def _spans(sizes: Floats) -> Iterator[tuple[int, int]]:
    """Maximum-sum runs of rows whose errors are large, given as multiples of the usual."""
    scores = np.log(sizes.clip(1e-9) / (0.6 * SUSPECT)).clip(-1, 1)
    while True:
        sums = np.r_[0.0, scores.cumsum()]
        end = int(np.argmax(sums - np.minimum.accumulate(sums)))
        start = int(np.argmin(sums[: end + 1]))
        if sums[end] - sums[start] < max(4, SHORTEST / 2 * len(sizes)):
            return
        if end - start >= SHORTEST * len(sizes) and np.quantile(sizes[start:end], 0.68) > SUSPECT:
            yield start, end
        scores[start:end] = -len(sizes)


def _edge(errors: Floats, start: int, end: int) -> float:
    """The largest leap of the errors at either end, as a share of their size within."""
    reach = max(len(errors) // 100, 2)
    smooth = median_filter(errors, reach | 1, mode="nearest")
    leaps = np.abs(smooth[reach:] - smooth[:-reach])
    ends = [edge for edge in (start, end) if reach <= edge <= len(errors) - reach]
    largest = max((leaps[max(edge - 3 * reach, 0) : edge + 2 * reach].max() for edge in ends), default=0.0)
    return float(largest / _rms(errors[start:end]))


def _leaping(table: Floats, start: int, end: int) -> int | None:
    """The one column that leaps, far beyond its other steps, at each end that lies inside the table."""
    reach = 3
    moves = np.abs(table[reach:] - table[:-reach])
    sizes = moves / np.maximum(np.quantile(moves, 0.99, axis=0), 0.2)
    edges = [edge for edge in (start, end) if reach < edge < len(table) - reach]
    leaps = np.array([sizes[max(edge - 4 * reach, 0) : edge + reach].max(axis=0) > 2 for edge in edges])
    both = np.flatnonzero(leaps.all(axis=0) & bool(edges))
    return int(both[0]) if len(both) == 1 else None


def _most_related(signals: Signals, names: Sequence[str], ticks: Ints, y: Floats) -> list[str]:
    """By their correlation with the target in most parts of the history, which no one part can spoil."""
    table = np.column_stack([signals.values[ticks][:, [signals.column(name) for name in names]], y])
    parts = [standardised(part) for part in np.array_split(table, 5)]
    strength = np.median([np.abs(part[:, -1] @ part[:, :-1]) for part in parts], axis=0)
    return [names[at] for at in np.argsort(-strength, kind="stable")[: min(MOST_TAGS, len(y) // 10)]]


def _hinges(X: Floats) -> Floats:
    """Linear splines, with which a linear fit can bend, of as many columns as the rows can bear."""
    along = standardised(X[:, : len(X) // (20 * KNOTS) + 1])
    low, high = np.quantile(along, [0.002, 0.998], axis=0)
    knots = low + (high - low) * np.linspace(0, 1, KNOTS + 2)[1:-1, None]
    return standardised(np.maximum(along[:, None] - knots, 0).reshape(len(along), -1))


def _usual(errors: Floats) -> float:
    """The RMS error in a typical part of the history, and at least a hundredth of the target's spread."""
    return max(float(np.median([_rms(part) for part in np.array_split(errors, 15)])), 0.01)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
