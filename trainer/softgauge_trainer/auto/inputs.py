"""The search for inputs and their dynamics. At each step the simplest of the near-best choices is taken."""

from collections.abc import Mapping, Sequence

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.auto.judging import as_running
from softgauge_trainer.auto.kernel import QUICK
from softgauge_trainer.auto.members import Members, can_curve
from softgauge_trainer.auto.taps import bank, best_tap, longest_reach
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.ranges import spikiness
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipe import Member, MemberKind, TagRules
from softgauge_trainer.training.design import held_out
from softgauge_trainer.training.effects import input_swings
from softgauge_trainer.training.figures import rmse
from softgauge_trainer.training.rows import Rows, gather

MOST_INPUTS = 24
SCREENED_FEATURES = 500
SEARCH_ROWS, TAP_ROWS = 6000, 2500
FEWEST_FOR_DYNAMICS = 60
NEAR_EQUAL = 1.015
DRIFT = 3
LINEAR = ("pls", "linear")
SPIKY = 0.001
FAINT = 0.02
"""A feature whose effect is below this share of the error is dropped."""


def search_inputs(
    dataset: Dataset,
    given: Mapping[str, list[Feature] | None],
    delays: Mapping[str, int],
    free: bool,
    progress: Progress,
) -> tuple[Signals, list[Feature]]:
    """`given` holds each candidate's features, or None where they are to be found. `free` lets inputs go."""
    search, names = _Search(dataset, given, delays), list(given)
    step = "Finding inputs and dynamics"
    progress(step, 0)
    while free and len(names) > MOST_INPUTS:
        names = search.shortlist(names)
    progress(step, 0.2)
    rows = search.dynamics(names)
    progress(step, 0.6)
    if free:
        rows = search.fewer_inputs(rows)
    progress(step, 0.9)
    rows = search.fewer_features(rows)
    search.smooth_spikes(rows)
    return search.signals, list(rows.features)


class _Search:
    def __init__(
        self, dataset: Dataset, given: Mapping[str, list[Feature] | None], delays: Mapping[str, int]
    ):
        self._dataset, self._given, self._delays, self.signals = dataset, given, delays, dataset.signals
        self._labels = dataset.train[evenly(len(dataset.train), SEARCH_ROWS)]
        self._reach = longest_reach(int(np.ptp(self._labels.ticks)), dataset.timing.period)
        if len(self._labels) < FEWEST_FOR_DYNAMICS:
            self._reach = 0
        curved = can_curve(len(self._labels), dataset.timing) and dataset.recipe.model.kind not in LINEAR
        kind: MemberKind = "kernel" if curved else "dynamic"
        self._members = [Member(kind=kind, weight=1, drift=drift) for drift in (0, DRIFT)]
        self._signed = [name for name, rules in dataset.recipe.tags.items() if rules.sign and name in given]

    def shortlist(self, names: list[str]) -> list[str]:
        """The better half of very many candidates, judged in batches through a few coarse windows."""
        windows = len(bank("", self._reach, growth=4))
        sizes: list[float] = []
        for batch in np.array_split(names, len(names) * windows // SCREENED_FEATURES + 1):
            offered = [self._offer(str(name), self._reach, growth=4) for name in batch]
            sizes += self._importance(self._gather([f for own in offered for f in own])).tolist()
        ranked = np.argsort(
            [-np.inf if name in self._signed else -size for name, size in zip(names, sizes, strict=True)]
        )
        return [names[place] for place in np.sort(ranked[: max(MOST_INPUTS, min(len(names) // 2, 80))])]

    def dynamics(self, names: list[str]) -> Rows:
        """None, one dead time and time constant for each input, or a bank of some reach."""
        rows = self._gather([feature for name in names for feature in self._offer(name, self._reach)])
        if not self._reach:
            return rows
        taps = self._best_taps(rows)
        reaches = [reach for reach in (2, 8, 24, 72, 216, 648) if 1.5 * reach < self._reach]
        choices = [
            [feature for name in names for feature in self._offer(name, 0)],
            [feature for name in names for feature in self._given[name] or [taps[name]]],
        ]
        for reach in [*reaches, self._reach]:
            exact = {name: [tap] * (tap.lag + tap.tau <= 2 * reach) for name, tap in taps.items()}
            choices.append([f for name in names for f in [*self._offer(name, reach), *exact.get(name, [])]])
        rows = self._gather(list(dict.fromkeys(feature for choice in choices[::-1] for feature in choice)))
        place = {feature: column for column, feature in enumerate(rows.features)}
        return self._simplest([rows.columns([place[f] for f in dict.fromkeys(choice)]) for choice in choices])

    def fewer_inputs(self, rows: Rows) -> Rows:
        sizes = self._importance(rows)
        sizes[np.isin(rows.inputs, self._signed)] = np.inf
        rank = np.argsort(np.argsort(-sizes))[rows.groups]
        counts = [n for n in (1, 2, 3, 4, 5, 6, 8, 10, 13, 17) if len(self._signed) <= n < len(rows.inputs)]
        return self._simplest([*(rows.columns(np.flatnonzero(rank < count)) for count in counts), rows])

    def fewer_features(self, rows: Rows) -> Rows:
        fitter = self._fitter(rows)
        sizes = np.max([fitter.relevance(member.kind, member.drift) for member in self._members], axis=0)
        error = rmse(fitter.blend(self._members).predict(rows.X) - rows.y) / rows.y.std()
        strongest = np.zeros(len(rows.inputs))
        np.maximum.at(strongest, rows.groups, sizes)
        fixed = np.array([self._given[feature.input] is not None for feature in rows.features])
        return rows.columns(
            np.flatnonzero(fixed | (sizes >= np.minimum(FAINT * error, strongest[rows.groups])))
        )

    def smooth_spikes(self, rows: Rows) -> None:
        """A median of 3 for the inputs with spikes, if the target does not follow them."""
        recipe, signals = self._dataset.recipe, self.signals

        def spiky(name: str) -> bool:
            values = signals.values[: rows.ticks[-1], signals.column(name)]
            open_ = not (recipe.median or recipe.tags.get(name, TagRules()).median)
            return open_ and self._dataset.history.timed and spikiness(values[np.isfinite(values)]) > SPIKY

        if names := list(filter(spiky, rows.inputs)):
            self.signals = signals.smoothed(names, 3)
            smooth = self._gather(rows.features)
            shared = np.intersect1d(rows.ticks, smooth.ticks)
            rough, smooth = (part[np.isin(part.ticks, shared)] for part in (rows, smooth))
            if self._error(smooth) >= self._error(rough):
                self.signals = signals

    def _offer(self, name: str, reach: int, growth: float = 1.4) -> list[Feature]:
        return self._given[name] or bank(name, reach, self._delays[name], growth)

    def _gather(self, features: Sequence[Feature]) -> Rows:
        return gather(self._dataset, self.signals, features, self._labels, provisional=True)

    def _fitter(self, rows: Rows) -> Members:
        return Members(rows, {}, self._dataset.recipe.seed, QUICK)

    def _best_taps(self, rows: Rows) -> dict[str, Feature]:
        linear, recent = self._fitter(rows).fit("dynamic", DRIFT), rows[-TAP_ROWS:]
        errors, taps = recent.y - linear.predict(recent.X), {}
        for group, name in enumerate(rows.inputs):
            if self._given[name] is None:
                mine, first = rows.groups == group, Feature(input=name, lag=self._delays[name])
                effect = errors + recent.X[:, mine] @ linear.coef_[mine]
                taps[name] = best_tap(self.signals, first, self._reach, recent.ticks, effect, DRIFT)
        return taps

    def _importance(self, rows: Rows) -> Floats:
        return input_swings(self._fitter(rows).blend(self._members), rows, 600)

    def _error(self, rows: Rows) -> float:
        errors = rows.y - held_out(lambda part: self._fitter(part).blend(self._members), rows, 3)
        known = np.isfinite(errors)
        return rmse(as_running(errors[known, None], rows.ticks[known], self._dataset.timing))

    def _simplest(self, choices: Sequence[Rows]) -> Rows:
        """`choices` grow in complexity."""
        distinct = list({choice.features: choice for choice in choices}.values())
        errors = np.array([self._error(choice) for choice in distinct])
        return distinct[int(np.argmax(errors <= NEAR_EQUAL * errors.min() + 1e-4 * distinct[0].y.std()))]
