"""Forward selection by partial mutual information: PMI and IPMI."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.numerics.information import normal_scores, score_information
from softgauge_trainer.selection.evidence import BayesFactorTest, likeness
from softgauge_trainer.selection.smoothers import distant_taylor, kernel_mean, local_taylor
from softgauge_trainer.settings.selection import SelectionSettings, Step

_SHORTLIST = 8
_TRIES = 3
_MOST_INPUTS = 20
_STRAIGHT = float("inf")


@dataclass(frozen=True)
class _Fit:
    bandwidths: dict[int, float]
    """By column, in the order of choice."""
    residual: Floats
    """NaN where an input is missing."""

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.nanmean(self.residual**2)))


class ForwardSearch:
    """One run over standardised candidates `X` [rows, candidates], which may hold NaN, and a known `y`."""

    def __init__(self, X: Floats, y: Floats, names: list[str], settings: SelectionSettings) -> None:
        self._X, self._y, self._names, self._settings = X, y - y.mean(), names, settings
        self._known = np.isfinite(X)
        self._scores = [normal_scores(column) for column in X.T]
        self._aic = settings.stop == "aic"
        self._local = settings.method == "ipmi" and settings.slope == "local"
        self._gap = 0 if self._aic else len(likeness(self._y))
        self._widths = [_STRAIGHT, *(factor * len(y) ** -0.2 for factor in (3.0, 1.2) if self._local)]
        self._most = min(settings.max_inputs or _MOST_INPUTS, len(y) // 4)
        # The more candidates, the better the luckiest looks. This admits one by chance in about 2 % of runs.
        self._penalty = 2.0 if self._aic else float(1 + 2 * np.log(max(len(names), 10)))
        self._trace: list[Step] = []

    def run(self) -> tuple[list[str], list[Step]]:
        fit = self._grow(_Fit({}, self._y))
        if not self._aic:
            fit = self._prune(fit)
        return [self._names[column] for column in fit.bandwidths], self._trace

    def _grow(self, fit: _Fit) -> _Fit:
        while len(fit.bandwidths) < self._most and (information := self._information(fit)):
            larger, step = (self._by_aic if self._aic else self._by_evidence)(fit, information)
            steps = [step]
            if step.action == "reject" and not self._aic and len(fit.bandwidths) + 2 <= self._most:
                larger, steps = self._pair(fit, information) or (larger, steps)
            self._trace += steps
            if steps[-1].action == "reject":
                break
            fit = self._retune(larger)
        return fit

    def _by_aic(self, fit: _Fit, information: dict[int, float]) -> tuple[_Fit, Step]:
        column = next(iter(information))
        larger = self._extend(fit, column)
        gain = self._fall(fit, larger)
        return larger, self._step("add" if gain > self._penalty else "reject", column, fit, gain, larger)

    def _by_evidence(self, fit: _Fit, information: dict[int, float]) -> tuple[_Fit, Step]:
        """Of the most informative candidates with enough evidence, the best that lowers the error."""
        evidence = self._evidence(fit, information)
        passing = [column for column in information if evidence[column] > self._penalty][:_SHORTLIST]
        strongest = max(evidence, key=evidence.__getitem__)
        rejected = None
        for column in sorted({strongest, *passing}, key=evidence.__getitem__, reverse=True)[:_TRIES]:
            larger = self._extend(fit, column)
            if evidence[column] > self._penalty and self._fall(fit, larger) > 0:
                return larger, self._step("add", column, fit, evidence[column], larger)
            rejected = rejected or self._step("reject", column, fit, evidence[column], larger)
        assert rejected
        return fit, rejected

    def _pair(self, fit: _Fit, information: dict[int, float]) -> tuple[_Fit, list[Step]] | None:
        """Take the most informative candidate on trust, to find inputs that act only together."""
        first = next(iter(information))
        between = self._extend(fit, first)
        if not (information := self._information(between)):
            return None
        larger, step = self._by_evidence(between, information)
        gain = self._evidence(fit, [first])[first]
        if step.action == "reject" or min(gain + step.gain, self._fall(fit, larger)) < 4 * self._penalty:
            return None
        return larger, [self._step("add", first, fit, gain, between), step]

    def _prune(self, fit: _Fit) -> _Fit:
        """Drop inputs that later ones made needless."""
        while len(fit.bandwidths) > 1:
            without: dict[int, _Fit] = {}
            evidence: dict[int, float] = {}
            for column in fit.bandwidths:
                without[column] = self._fit({c: width for c, width in fit.bandwidths.items() if c != column})
                evidence |= self._evidence(without[column], [column])
            needless = [
                column
                for column in fit.bandwidths
                if evidence[column] <= self._penalty or self._fall(without[column], fit) <= 0
            ]
            if not needless:
                break
            column = min(needless, key=evidence.__getitem__)
            fit = without[column]
            self._trace.append(self._step("drop", column, fit, evidence[column], fit))
        return fit

    def _information(self, fit: _Fit) -> dict[int, float]:
        """What each open candidate shares with the residual, highest first."""
        chosen, rows = list(fit.bandwidths), np.isfinite(fit.residual)
        counts = self._known[rows].sum(axis=0)
        fewest = max(len(rows) // 5, 4 * len(chosen) + 4)
        columns = [column for column, count in enumerate(counts) if count >= fewest and column not in chosen]
        information = dict(zip(columns, self._shared(fit, columns), strict=True))
        return dict(sorted(information.items(), key=lambda item: -item[1] * counts[item[0]]))

    def _shared(self, fit: _Fit, columns: list[int]) -> list[float]:
        rows = np.isfinite(fit.residual)
        if self._settings.method == "pmi" and fit.bandwidths:
            given, candidates = self._X[rows][:, list(fit.bandwidths)], self._X[rows][:, columns]
            scores = [normal_scores(u) for u in (candidates - kernel_mean(given, candidates, self._gap)).T]
        else:
            scores = [self._scores[column][rows] for column in columns]
        residual = normal_scores(fit.residual[rows])
        return [score_information(score, residual) for score in scores]

    def _evidence(self, fit: _Fit, columns: Iterable[int]) -> dict[int, float]:
        rows = np.isfinite(fit.residual)
        if fit.rmse < 1e-6 * self._y.std():  # What is left is rounding.
            return dict.fromkeys(columns, 0.0)
        # The judge takes out a plane itself, without the slow errors that leaving out stretches brings.
        plane = self._local and all(width == _STRAIGHT for width in fit.bandwidths.values())
        judge = BayesFactorTest(
            self._X[rows][:, list(fit.bandwidths)], (self._y if plane else fit.residual)[rows]
        )
        # A gap counts as the candidate's mean, so it is credited only for the rows that it covers.
        return {column: judge(np.nan_to_num(self._X[rows, column])) for column in columns}

    def _fit(self, bandwidths: dict[int, float]) -> _Fit:
        if not bandwidths:
            return _Fit({}, self._y)
        rows: Bools = np.asarray(self._known[:, list(bandwidths)].all(axis=1))
        X, y, gap = self._X[rows][:, list(bandwidths)], self._y[rows], min(self._gap, int(rows.sum()) // 6)
        if self._local:
            estimate = local_taylor(X, y, gap, np.array(list(bandwidths.values())))
        elif self._settings.method == "ipmi":
            estimate = distant_taylor(X, y, gap)
        else:
            estimate = kernel_mean(X, y[:, None], gap)[:, 0]
        residual = np.full(len(rows), np.nan)
        residual[rows] = y - estimate
        return _Fit(bandwidths, residual)

    def _extend(self, fit: _Fit, column: int) -> _Fit:
        """The fit with this input, at the bandwidth that suits it best."""
        now = fit.bandwidths.get(column)
        trials = (
            fit if width == now else self._fit(fit.bandwidths | {column: width}) for width in self._widths
        )
        return min(trials, key=lambda trial: trial.rmse)

    def _retune(self, fit: _Fit) -> _Fit:
        """Revisit the last few curved inputs: a curve may have stood in for the newest input."""
        curved = [column for column, width in list(fit.bandwidths.items())[:-1] if width != _STRAIGHT]
        for column in curved[-3:]:
            fit = self._extend(fit, column)
        return fit

    def _fall(self, smaller: _Fit, larger: _Fit) -> float:
        """The fall in `n log var(residual)`, on the rows that both fits cover."""
        rows, floor = np.isfinite(larger.residual), 1e-12 * self._y.var()
        before, after = (np.mean(fit.residual[rows] ** 2) + floor for fit in (smaller, larger))
        return float(rows.sum() * np.log(before / after))

    def _step(
        self, action: Literal["add", "drop", "reject"], column: int, without: _Fit, gain: float, after: _Fit
    ) -> Step:
        return Step(
            action, self._names[column], self._shared(without, [column])[0], gain, self._penalty, after.rmse
        )
