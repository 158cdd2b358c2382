"""The search for inputs and their dynamics.

Held-out errors seldom single out one reach or one number of inputs, and a blend of the near-best does better
than a bet on one. So the search ends with a few scopes, within the fewest inputs that do as well as all.

The steps, in order: drop the tags whose gaps cost more than they tell; shortlist the strongest; try a longer
reach; offer each a bank of lags and filters, with the one that fits it best; drop mere trends; take fewer
inputs, and fewer features; and give spiky inputs a median.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, compress

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.auto.importance import input_swings, mere_trends, missed_curves
from softgauge_trainer.auto.judging import after_bias_update, stacking_weights
from softgauge_trainer.auto.members import MOST_ROWS, Members, can_curve, held_out_members, in_scope
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.numerics.series import LEVEL_SHARE, SLOW_DRIFT, USUAL_DRIFT, level
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.ranges import spikiness
from softgauge_trainer.preparation.rows import Rows, gather
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipes.recipe import Member, MemberKind, Scope, TagRules
from softgauge_trainer.selection.taps import bank, best_tap, furthest_reach, longest_reach, without_long_lags

MOST_INPUTS, MOST_SCOPES = 24, 5
REACHES = (2, 8, 24, 72, 216, 648)
COUNTS = (1, 2, 3, 4, 5, 6, 8, 11, 16)
SCREENED_FEATURES = 500
SEARCH_ROWS, TAP_ROWS, SEARCH_FOLDS = 6000, 2500, 3
FEWEST_FOR_DYNAMICS, FEWEST_FOR_FURTHER = 60, 500
FURTHER_COST = 1.04
"""A longer memory takes longer to fill after every start."""
NEAR_EQUAL = 1.01
TAG_COST, DWARFED_COST = 0.002, 0.03
"""The share of the error that a tag must save, since it is one more way to fail."""
DWARFED = 0.08
"""An effect below this share of the largest is often one that chance gave to an idle tag."""
EVIDENT, MOST_EVIDENT = 0.25, 8
"""An input is evident if its effect is a quarter of the error or more, and is not dwarfed."""
ROWS_PER_INPUT = 4
SPIKY = 0.001
FAINT = 0.02
"""A feature whose effect is below this share of the error is dropped."""


def search_inputs(
    dataset: Dataset,
    given: Mapping[str, list[Feature] | None],
    delays: Mapping[str, int],
    progress: Progress,
) -> tuple[Signals, list[Feature], tuple[Scope, ...]]:
    """`given` holds each candidate's features, or None where they are to be found."""
    search, names, free = _Search(dataset, given, delays), list(given), dataset.recipe.finds_inputs
    step = "Finding inputs and dynamics"
    progress(step, 0)
    if free and dataset.gappy:
        names = search.worth_their_gaps(names)
    while free and len(names) > search.most_inputs:
        names = search.shortlist(names)
    progress(step, 0.2)
    search.reach_further(names)
    rows, scopes = search.dynamics(names)
    if free:
        rows = search.without_trends(rows)
    errors = search.errors(rows, scopes)
    progress(step, 0.5)
    if free:
        rows, scopes, errors = search.fewer_inputs(rows, scopes, errors)
    progress(step, 0.9)
    scopes = _for_blending(scopes, errors) if search.blended else [scopes[_simplest(errors, rows)]]
    rows, scopes = search.fewer_features(rows, scopes)
    search.smooth_spikes(rows, scopes[0])
    return search.signals, list(rows.features), tuple(scopes)


def overlooks_a_regime(dataset: Dataset, features: Sequence[Feature]) -> bool:
    """Whether the data, with its test part, shows a candidate without features to act in some regime."""
    read = {feature.input for feature in features}
    unread = [name for name in dataset.candidates if name not in read and name not in dataset.gappy]
    if not unread:
        return False
    offered = [*features, *(Feature(input=name) for name in unread)]
    rows = gather(
        dataset,
        dataset.signals,
        offered,
        dataset.labels[evenly(len(dataset.labels), MOST_ROWS)],
        provisional=True,
    )
    regimes = Members(rows, dataset.recipe.signs, dataset.recipe.seed, quick=True).regimes
    return any(acting in unread for acting, _ in regimes)


def _for_blending(scopes: Sequence[Scope], errors: Floats) -> list[Scope]:
    """The scopes with most weight. Single lags are picked with hindsight, so one scope has all its lags."""
    weights, sizes = stacking_weights(errors), np.mean(errors**2, axis=0)
    ranked = [at for at in np.argsort(-weights, kind="stable")[:MOST_SCOPES] if weights[at]]
    if all(scopes[at].strongest for at in ranked):
        ranked.append(next(at for at in np.argsort(sizes) if not scopes[at].strongest))
    return [scopes[at] for at in ranked]


def _simplest(errors: Floats, rows: Rows) -> int:
    """The first column of `errors` that is as good as the best."""
    sizes = np.sqrt(np.mean(errors**2, axis=0))
    return int(np.argmax(sizes <= NEAR_EQUAL * sizes.min() + 1e-4 * rows.y.std()))


class _Search:
    def __init__(
        self, dataset: Dataset, given: Mapping[str, list[Feature] | None], delays: Mapping[str, int]
    ) -> None:
        self._dataset, self._given, self._delays, self.signals = dataset, given, delays, dataset.signals
        self._labels, recipe = dataset.train[evenly(len(dataset.train), SEARCH_ROWS)], dataset.recipe
        self._reach = longest_reach(int(np.ptp(self._labels.ticks)), dataset.timing.period)
        if len(self._labels) < FEWEST_FOR_DYNAMICS or all(given.values()):
            self._reach = 0
        curved = can_curve(len(self._labels), dataset.timing) and not recipe.model.facts.linear
        self._kind: MemberKind = "kernel" if curved else "dynamic"
        self._signed = [name for name in recipe.signs if name in given]
        self.most_inputs = max(min(MOST_INPUTS, len(self._labels) // ROWS_PER_INPUT), len(self._signed), 1)
        self.blended = recipe.model.kind == "auto"

    def worth_their_gaps(self, names: list[str]) -> list[str]:
        """By the logarithmic score. In a gap the sensor has no value, which is as bad as another time's."""
        sizes, gaps = self._coarse_importance(names), self._dataset.gappy
        strongest = sorted(names, key=lambda name: -sizes[name])[: self.most_inputs]
        rows = self._gather([feature for name in strongest for feature in self._offer(name, growth=4)])
        with_it, blind = np.mean(self.errors(rows, [Scope()]) ** 2) + 1e-300, 2 * self._labels.values.var()

        def pays(name: str) -> bool:
            without = min(with_it + sizes[name] ** 2, blind)
            return bool((1 - gaps[name]) * np.log(without / with_it) >= gaps[name] * np.log(blind / without))

        kept = [name for name in names if name not in gaps or np.isinf(sizes[name]) or pays(name)]
        # Filled gaps of so strong an input would be errors that any idle tag might fit.
        if strong := [feature for name in kept if name in gaps for feature in self._offer(name)]:
            X = self.signals.features(strong, self._labels.ticks)
            self._labels = self._labels[np.all(np.isfinite(X), axis=1)]
        return kept or names

    def shortlist(self, names: list[str]) -> list[str]:
        """The better half of very many candidates."""
        sizes = self._coarse_importance(names)
        kept = sorted(sizes, key=lambda name: -sizes[name])[: max(self.most_inputs, min(len(names) // 2, 80))]
        return [name for name in names if name in kept]

    def reach_further(self, names: list[str]) -> None:
        """Beyond the usual reach, if that clearly pays: a tank or a pipeline can take days."""
        furthest = furthest_reach(int(np.ptp(self._labels.ticks)), self._reach)
        if furthest <= 2 * self._reach or len(self._labels) < FEWEST_FOR_FURTHER:
            return
        reaches = [self._reach, *[3 * self._reach] * (furthest > 5 * self._reach), furthest]
        self._reach = furthest
        rows = self._gather([feature for name in names for feature in self._offer(name, growth=2)])
        errors = self.errors(rows, [Scope(reach=reach) for reach in reaches])
        self._reach = reaches[_simplest(errors * FURTHER_COST ** np.arange(len(reaches)), rows)]

    def dynamics(self, names: list[str]) -> tuple[Rows, list[Scope]]:
        """Every feature on offer, and scopes from none of its dynamics to all."""
        rows = self._gather([feature for name in names for feature in self._offer(name)])
        if not self._reach:
            return rows, [Scope()]
        effects, ticks = self._fitter(rows).own_effects()[-TAP_ROWS:], rows.ticks[-TAP_ROWS:]
        features = []
        for name, effect in zip(rows.inputs, effects.T, strict=True):
            own = self._offer(name)
            if self._given[name] is None:
                own.append(best_tap(self.signals, own[0], self._reach, ticks, effect, USUAL_DRIFT))
            features += sorted(set(own), key=lambda feature: (feature.lag, feature.tau))
        shorter = [Scope(reach=reach) for reach in REACHES if 1.5 * reach < self._reach]
        scopes = [Scope(reach=0), Scope(strongest=True), *shorter, Scope()]
        return self._gather(features), scopes

    def errors(self, rows: Rows, scopes: Sequence[Scope]) -> Floats:
        """Held-out rows x scopes."""
        members = [member for scope in scopes for member in self._members(scope)]
        estimates = held_out_members(members, rows, rows.folds()[-SEARCH_FOLDS:], self._fitter)
        errors = rows.y[:, None] - estimates.reshape(len(rows), len(scopes), -1).mean(axis=2)
        known = np.isfinite(errors[:, 0])
        errors, timing = errors[known], self._dataset.timing
        if timing.every:
            return after_bias_update(errors, rows.ticks[known], timing)
        # A few folds hold very few independent slow errors, and any tag that happened to fit those would win.
        return errors - LEVEL_SHARE * level(errors, SLOW_DRIFT)

    def without_trends(self, rows: Rows) -> Rows:
        fitter = self._fitter(rows)
        effects, errors = fitter.linear_parts()
        kept = ~mere_trends(effects, errors) | (missed_curves(errors, rows) > 0) | self._needed(rows, fitter)
        return rows.only(list(compress(rows.inputs, kept))) if kept.any() else rows

    def fewer_inputs(
        self, rows: Rows, scopes: list[Scope], errors: Floats
    ) -> tuple[Rows, list[Scope], Floats]:
        best = _simplest(errors, rows)
        sizes = self._importance(rows, scopes[best])
        ranked = sorted(sizes, key=lambda name: -sizes[name])
        needed = int(np.isinf([*sizes.values()]).sum())
        counts = [count for count in COUNTS if needed <= count < len(ranked)]
        largest = max(filter(np.isfinite, sizes.values()), default=0.0)
        least = max(EVIDENT * min(rmse(errors[:, best]), largest), DWARFED * largest)
        evident = min(sum(size > least for size in sizes.values()), MOST_EVIDENT)
        if not counts:
            return rows, scopes, errors
        fewer = [replace(scopes[best], inputs=tuple(ranked[:count])) for count in counts]
        own = upto = np.column_stack([self.errors(rows, fewer), errors[:, best]])
        squares = np.mean(own**2, axis=0) + 1e-300
        if self.blended:
            # What counts is the blend of all the scopes up to each. The better ones weigh much more.
            weights = (squares.min() / squares) ** 3 + 1e-300
            upto = np.cumsum(own * weights, axis=1) / np.cumsum(weights)
        tags = np.array([*counts, len(ranked)])
        costs = np.cumsum([DWARFED_COST if sizes[name] < DWARFED * largest else TAG_COST for name in ranked])
        # Folds are short and few, and often miss the conditions in which an evident input matters.
        first = int(np.argmax(tags >= evident))
        enough = first + _simplest((upto * (1 + costs[tags - 1]))[:, first:], rows)
        if enough < len(counts):
            rows = rows.only(ranked[: counts[enough]])
            errors = self.errors(rows, scopes)
        if not self.blended:
            return rows, scopes, errors
        return rows, [*fewer[:enough], *scopes], np.column_stack([own[:, :enough], errors])

    def fewer_features(self, rows: Rows, scopes: list[Scope]) -> tuple[Rows, list[Scope]]:
        """Without the features that no scope has a use for, and with the scopes that are still distinct."""
        fitter, kept, seen = self._fitter(rows), np.zeros(len(rows.features), dtype=bool), {}
        for scope in scopes:
            (columns, part), members = fitter.within(scope), self._members(scope)
            sizes = np.max([part.relevance(member.kind, member.drift) for member in members], axis=0)
            error = rmse(fitter.blend(members).predict(rows.X) - rows.y) / rows.y.std()
            groups, strongest = rows.groups[columns], np.zeros(len(rows.inputs))
            np.maximum.at(strongest, groups, sizes)
            kept[columns] |= sizes >= np.minimum(FAINT * error, strongest[groups])
            seen[scope] = columns
        used = np.isin(rows.groups, rows.groups[kept])
        kept |= used & [self._given[feature.input] is not None for feature in rows.features]
        distinct: dict[bytes, Scope] = {}
        for scope, columns in seen.items():
            own, every = columns[kept[columns]], len(scope.inputs or ()) == len(set(rows.groups[kept]))
            plain = replace(scope, inputs=None) if every else scope
            distinct.setdefault(own.tobytes(), Scope() if len(own) == kept.sum() else plain)
        return rows.columns(np.flatnonzero(kept)), list(distinct.values())

    def smooth_spikes(self, rows: Rows, scope: Scope) -> None:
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
            before, after = (
                self.errors(part[np.isin(part.ticks, shared)], [scope]) for part in (rows, smooth)
            )
            if rmse(after) >= rmse(before):
                self.signals = signals

    def _offer(self, name: str, growth: float = 1.4) -> list[Feature]:
        offered = bank(name, self._reach, self._delays[name], growth)
        analyser = self.signals.input(name).kind == "analyser"
        return self._given[name] or (without_long_lags(offered) if analyser else offered)

    def _gather(self, features: Sequence[Feature]) -> Rows:
        return gather(self._dataset, self.signals, features, self._labels, provisional=True)

    def _fitter(self, rows: Rows) -> Members:
        return Members(rows, {}, self._dataset.recipe.seed, quick=True)

    def _members(self, scope: Scope) -> list[Member]:
        return [in_scope(scope, self._kind, drift) for drift in (0, USUAL_DRIFT)]

    def _coarse_importance(self, names: list[str]) -> dict[str, float]:
        """In batches, through a few wide windows."""
        windows = len(bank("", self._reach, growth=4))
        sizes: dict[str, float] = {}
        for batch in np.array_split(names, len(names) * windows // SCREENED_FEATURES + 1):
            offered = [self._offer(str(name), growth=4) for name in batch]
            sizes |= self._importance(self._gather([f for own in offered for f in own]), Scope())
        return sizes

    def _importance(self, rows: Rows, scope: Scope) -> dict[str, float]:
        """By a model that allows for drift, which gives slow tags little by chance. The needed come first."""
        fitter = self._fitter(rows)
        model = fitter.blend([in_scope(scope, self._kind, USUAL_DRIFT)])
        swings = input_swings(model, rows, 600)
        if self._kind == "kernel":
            swings = np.hypot(swings, missed_curves(rows.y - model.predict(rows.X), rows))
        return dict(
            zip(rows.inputs, np.where(self._needed(rows, fitter), np.inf, swings).tolist(), strict=True)
        )

    def _needed(self, rows: Rows, fitter: Members) -> Bools:
        """The engineer wants the effect of an input with a sign. And a regime that is rare adds little to the
        mean error, but the plant may stay in it for days.
        """
        return np.isin(rows.inputs, [*self._signed, *chain(*fitter.regimes)])
