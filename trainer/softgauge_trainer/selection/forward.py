"""Forward selection by partial mutual information: PMI and IPMI."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.selection.information import normal_scores, score_information
from softgauge_trainer.selection.settings import SelectionSettings, Step
from softgauge_trainer.selection.smoothers import distant_taylor, kernel_mean, local_taylor

_TRIES = 4
_MOST_INPUTS = 20
_STRAIGHT = float("inf")


@dataclass(frozen=True)
class _Fit:
    bandwidths: dict[int, float]
    """By column, in the order of choice."""
    residual: Floats
    """NaN where an input is missing."""


class ForwardSearch:
    """One run over standardised candidates `X` [rows, candidates], which may hold NaN, and a known `y`."""

    def __init__(self, X: Floats, y: Floats, names: list[str], settings: SelectionSettings) -> None:
        self._X, self._y, self._names, self._settings = X, y - y.mean(), names, settings
        self._known = np.isfinite(X)
        self._scores = [normal_scores(column) for column in X.T]
        self._thorough = settings.stop == "ebic"
        self._local = settings.method == "ipmi" and settings.slope == "local"
        self._gap = _memory(self._y) if self._thorough else 0
        self._widths = (_STRAIGHT, *(factor * len(y) ** -0.2 for factor in (3.0, 1.5)))
        self._floor = 1e-9 * self._y.var()

    def run(self) -> tuple[list[str], list[Step]]:
        best = current = _Fit({}, self._y)
        trace: list[Step] = []
        most = min(self._settings.max_inputs or _MOST_INPUTS, len(self._y) // 4)
        while len(current.bandwidths) < most and (information := self._shortlist(current)):
            trials = {column: self._extend(current, column) for column in information}
            column = max(trials, key=lambda column: self._margin(current, trials[column]))
            trial = self._retune(trials[column])
            gain, penalty = self._judge(current, trial)
            trace.append(Step("add", self._names[column], information[column], gain, penalty, _rmse(trial)))
            current = trial
            if self._margin(best, trial) > 0:
                best = trial
            # One step past a failure finds inputs that act only as a pair.
            elif len(trial.bandwidths) - len(best.bandwidths) > self._thorough:
                break
        taken = len(best.bandwidths)
        rejected = [Step("reject", s.name, s.information, s.gain, s.penalty, s.rmse) for s in trace[taken:]]
        trace = trace[:taken] + rejected[:1]
        if self._thorough:
            best = self._prune(best, trace)
        return [self._names[column] for column in best.bandwidths], trace

    def _rows(self, columns: list[int]) -> Bools:
        return np.asarray(self._known[:, columns].all(axis=1))

    def _shortlist(self, fit: _Fit) -> dict[int, float]:
        """The candidates worth a trial fit, with their information about the residual."""
        chosen = list(fit.bandwidths)
        rows = self._rows(chosen)
        counts = self._known[rows].sum(axis=0)
        fewest = max(len(rows) // 5, 4 * len(chosen) + 4)
        open_ = [column for column, count in enumerate(counts) if count >= fewest and column not in chosen]
        if not open_:
            return {}
        given, candidates, residual = self._X[rows][:, chosen], self._X[rows][:, open_], fit.residual[rows]
        if self._settings.method == "pmi" and chosen:
            scores = [
                normal_scores(rest) for rest in (candidates - kernel_mean(given, candidates, self._gap)).T
            ]
        else:
            scores = [self._scores[column][rows] for column in open_]
        target = normal_scores(residual)
        information = np.array([score_information(score, target) for score in scores])
        ranking = np.argsort(-information * counts[open_], kind="stable")
        picks = list(ranking[: _TRIES if self._thorough else 1])
        if self._thorough:
            # A candidate much like the chosen ones shares little information with the residual even
            # when the part that differs explains it all.
            picks += list(np.argsort(-_partial_fit(given, candidates, residual), kind="stable")[:2])
        return {open_[pick]: float(information[pick]) for pick in picks}

    def _fit(self, bandwidths: dict[int, float]) -> _Fit:
        if not bandwidths:
            return _Fit({}, self._y)
        rows = self._rows(list(bandwidths))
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
        widths = self._widths if self._local else self._widths[:1]
        trials = [
            self._fit(fit.bandwidths | {column: width})
            for width in widths
            if width != fit.bandwidths.get(column)
        ]
        return min([fit, *trials] if column in fit.bandwidths else trials, key=_cost)

    def _retune(self, fit: _Fit) -> _Fit:
        """Revisit the bandwidths of the curved inputs: a curve may have stood in for the newest one."""
        for column, width in list(fit.bandwidths.items())[:-1]:
            if width != _STRAIGHT:
                fit = self._extend(fit, column)
        return fit

    def _judge(self, smaller: _Fit, larger: _Fit) -> tuple[float, float]:
        """The gain and the penalty of the extra inputs, on the rows that both fits cover."""
        rows = np.isfinite(larger.residual)
        before, after = smaller.residual[rows], larger.residual[rows]
        count, penalty = float(len(after)), 2.0
        if self._thorough:
            count = _independent_rows(after)
            penalty = np.log(count) + 1.0 * np.log(len(self._names))
        gain = count * np.log((np.mean(before**2) + self._floor) / (np.mean(after**2) + self._floor))
        return float(gain), float(penalty * (len(larger.bandwidths) - len(smaller.bandwidths)))

    def _margin(self, smaller: _Fit, larger: _Fit) -> float:
        gain, penalty = self._judge(smaller, larger)
        return gain - penalty

    def _prune(self, fit: _Fit, trace: list[Step]) -> _Fit:
        """Drop inputs that later ones made needless."""
        while len(fit.bandwidths) > 1:
            without = {
                column: self._fit(
                    {other: width for other, width in fit.bandwidths.items() if other != column}
                )
                for column in fit.bandwidths
            }
            column = min(without, key=lambda column: self._margin(without[column], fit))
            smaller = self._retune(without[column])
            gain, penalty = self._judge(smaller, fit)
            if gain > penalty:
                break
            information = score_information(self._scores[column], normal_scores(smaller.residual))
            trace.append(Step("drop", self._names[column], information, gain, penalty, _rmse(smaller)))
            fit = smaller
        return fit


def _rmse(fit: _Fit) -> float:
    return float(np.sqrt(np.nanmean(fit.residual**2)))


def _cost(fit: _Fit) -> float:
    return _rmse(fit)


def _partial_fit(given: Floats, candidates: Floats, residual: Floats) -> Floats:
    """The squares in the residual that each candidate's linearly new part explains."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(given)), given]))[0]
    filled = np.nan_to_num(candidates)
    new = filled - basis @ (basis.T @ filled)
    return (residual @ new) ** 2 / ((new**2).sum(axis=0) + 1e-9)


def _autocorrelation(values: Floats) -> Floats:
    centred = values - values.mean()
    products = fftconvolve(centred, centred[::-1])[len(values) - 1 :]
    return products / max(products[0], 1e-300)


def _memory(values: Floats) -> int:
    """For how many rows a series stays like itself: 0 for independent samples."""
    alike = _autocorrelation(values)[1 : len(values) // 10 + 1] > max(0.1, 2 / np.sqrt(len(values)))
    return int(alike.cumprod().sum())


def _independent_rows(residual: Floats) -> float:
    """How many independent rows would tell as much: `n / (1 + 2 Σ ρ²)`."""
    correlations = _autocorrelation(residual)[1 : _memory(residual) + 1]
    return float(len(residual) / (1 + 2 * correlations @ correlations))
