"""Is a reading true, by its witnesses? A regression on other tags implies it, and leaves a residual.

An input has up to four such relations, on different witnesses. Any of them may accuse it. Another one
acquits it by showing that the gap is not the input's, and so is a witness's. The doubt is a latch: it rises
at a relation's limit, and falls only when a relation that could have seen it is within half of its own.
A twin may fail with the input, as two probes on one sample line do. So it overrules other witnesses only
once one of them has failed a relation in which neither the input nor a twin has a part.

A fault that creeps in is wrong long before it reaches the limit. A residual on its way there is a *strain*,
which widens the model's own interval by its usual effect, and by the chance that the plant has changed. That
needs no run of the model, and raises no flag.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Hold, Hysteresis, Since
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.memory import LASTING, Memory, indices
from softgauge_edge.engine.terms import Sums
from softgauge_edge.sensor.spec import MOST_RELATIONS, NORMAL_90, TILTED, Relation

AGREED = 0.5
DECISIVE = 0.75
"""Shares of a relation's limit: within which it agrees, and by which it must rule a gap out."""
SLACK, TAUT = 0.35, 0.7
"""Shares of the limit, between which a strain goes from counting for nothing to counting in full."""
ALIKE = 0.25
"""Two jumps that differ by less than this share are of one size."""
BRIEF = 2
"""Ticks of a gap that leave the filters fit for use."""
FILLED_AFTER_TAUS = 2
UNFILLED = 2.0
"""Limits are so many times wider while a relation's filters are filling."""


def rules_out(residual: Floats, limit: Floats, gap: Floats) -> Bools:
    """Whether a relation with this residual shows that the input is not off by `gap`."""
    missed = np.abs(residual - gap)
    return (missed > DECISIVE * limit) & (missed > 2 * np.abs(residual))


def _ramp(values: Floats, start: float, stop: float) -> Floats:
    return np.minimum(np.maximum((values - start) / (stop - start), 0), 1)


def _cross_checks(channels: Channels, relations: Sequence[tuple[int, Relation]]) -> Ints:
    """Pairs of places in `relations`: one of an input that has twins, and one that tests a witness of it."""
    pairs = []
    for _, own in groupby(enumerate(relations), key=lambda each: channels.owners[each[1][0]]):
        tags = {place: {term.input for term in relation.terms} for place, (_, relation) in own}
        for place in tags:
            at, relation = relations[place]
            twins = {term.input for each in channels.inputs[at].relations if each.twin for term in each.terms}
            if twins and not relation.twin:
                pairs += [
                    (place, other) for other in tags if tags[other] & tags[place] and not tags[other] & twins
                ]
    return indices(pairs).reshape(-1, 2).T


class Leaps(NamedTuple):
    """Ticks x channels."""

    size: Floats
    """Of the last jump."""
    since: Ints
    within: Ints
    """A witness has leapt with this channel if its ticks `since` its own last leap are no more than these."""


class Testimony(NamedTuple):
    """Ticks x channels, from the tightest relation that has its witnesses and is not overruled, or NaN."""

    residual: Floats
    limit: Floats
    dissent: Floats
    """The largest residual that training never saw, overruled or not, or zero.

    With a finding of the input's own it makes two against one.
    """


class Witnesses:
    def __init__(self, memory: Memory, channels: Channels) -> None:
        found = [
            (at, rank, relation)
            for at, input in enumerate(channels.inputs)
            for rank, relation in enumerate(sorted(input.relations, key=lambda each: each.twin))
        ]
        self._owners, self._width = channels.owners, len(channels.inputs)
        self._judged = indices([at for at, _, _ in found])
        self._cells = indices([at * MOST_RELATIONS + rank for at, rank, _ in found])
        self._sums = Sums([(relation, channels.places[channels.owners[at]]) for at, _, relation in found])
        self._limits = np.array([relation.limit for _, _, relation in found])
        self._seen = np.array([relation.seen for _, _, relation in found])
        self._tilts = np.array([relation.tilt for _, _, relation in found])
        means = np.array([input.doubt.mean if input.doubt else 0.0 for input in channels.inputs])
        self._untilted = 1 - self._tilts * means[self._judged]
        self._gains = np.array([relation.effect / relation.limit / NORMAL_90 for _, _, relation in found])
        self._effects = np.array(
            [each.relations[0].effect if each.relations else 0 for each in channels.inputs]
        )
        self._first_channels, self._refills = channels.starts, channels.refills
        self._twins = np.zeros((self._width, MOST_RELATIONS), dtype=bool)
        self._twins.flat[self._cells] = [relation.twin for _, _, relation in found]
        self._cross_checks = _cross_checks(channels, [(at, relation) for at, _, relation in found])
        kinds = groupby((at, relation.twin) for at, _, relation in found)
        self._ranks = indices([rank for _, alike in kinds for rank, _ in enumerate(alike)])
        self._firsts, self._sensors = np.flatnonzero(self._ranks == 0), len(channels.specs)
        owners = channels.owners[self._judged]
        self._strained, self._starts = np.unique(owners[self._firsts], return_index=True)
        self._remoteness = np.array([spec.budget.remoteness for spec in channels.specs])[owners]
        self._filling = FILLED_AFTER_TAUS * channels.recent
        self._since_unfit = Since(memory, "unfit witness", channels.owners)
        self._since_agreed = Since(memory, "witnesses agreed", channels.owners)
        self._accusation = Hold(memory.about(channels.names), "contradicted", channels.owners)
        self._latch = Hysteresis(memory.about(channels.names), "contradiction", channels.owners)
        self._accepted = memory.keep(f"{LASTING}accepted residual", channels.owners, 0.0)
        self._residuals = self._present_limits = np.empty((1, 0))
        self._ticks = 0

    def __call__(self, regressors: Floats, unfit: Ints, lying: Bools) -> Floats | None:
        """Ticks x channels: how far off each reading is held to be. None if all are in agreement.

        `unfit` is for how many ticks a reading has been no use. A relation is void while any of its are,
        or while one of its witnesses is `lying`.
        """
        self._hear(regressors, unfit, lying)
        beyond = np.abs(self._residuals) > self._present_limits
        if not np.count_nonzero(beyond) and not self._latch.any:
            return None
        residuals, limits = self._upheld(self._residuals)
        shares = np.nan_to_num(np.abs(residuals) / limits, nan=-1.0)
        worst = shares.argmax(axis=2)[..., None]
        residual, share = (np.take_along_axis(table, worst, axis=2)[..., 0] for table in (residuals, shares))
        accused = self._accusation(np.where(share > 1, residual, np.nan))
        able = np.fmin.reduce(limits, axis=2) <= np.abs(accused) / DECISIVE
        standing = self._latch(share > 1, able & (share < AGREED))
        return np.abs(np.where(able, residual, accused)) * standing

    def strain(self, contradicted: Floats | None) -> Floats:
        """Ticks x sensors, for the block that was heard last: the variance that the worst strain adds."""
        variances = np.zeros((self._ticks, self._sensors))
        if not len(self._judged):
            return variances
        sizes = np.abs(self._residuals)
        shares = sizes / self._present_limits
        # Beyond the limit the doubt itself takes over.
        short = shares <= 1 if contradicted is None else (shares <= 1) & (contradicted[:, self._judged] == 0)
        creeping = self._gains * sizes * _ramp(shares / self._seen, SLACK, TAUT) * short
        each = creeping * creeping + self._remoteness * _ramp(shares, AGREED, 1)
        # The tightest relation that has its witnesses speaks for an input, and so does its tightest twin.
        own = each.take(self._firsts, axis=1)
        if np.count_nonzero(own != own):
            for rank in range(1, MOST_RELATIONS):
                later = np.fmax.reduceat(np.where(self._ranks == rank, each, np.nan), self._firsts, axis=1)
                own = np.where(own == own, own, later)
        variances[:, self._strained] = np.maximum.reduceat(np.fmax(own, 0), self._starts, axis=1)
        return variances

    def onset(self, contradicted: Floats | None) -> Floats | None:
        """Ticks x sensors: the half-width that a strain had reached, while its doubt is still in the lags."""
        if contradicted is None:
            self._since_agreed.ticks[:] = 0
            return None
        since = self._since_agreed(~(contradicted > 0))
        effects = self._effects * ((since > 0) & (since <= self._refills))
        return np.maximum.reduceat(effects, self._first_channels, axis=1)

    def testimony(self, leaps: Leaps | None = None) -> Testimony:
        """For the block that was heard last."""
        own = self._residuals
        if leaps and len(self._judged):
            own = np.where(self._sharing(leaps), np.nan, own)
        residuals, limits = self._upheld(own)
        tightest = np.nan_to_num(limits, nan=np.inf).argmin(axis=2)[..., None]
        unseen = np.abs(self._residuals) > self._seen * self._present_limits
        dissents = np.nan_to_num(self._by_input(np.where(unseen, self._residuals, 0)))
        loudest = np.abs(dissents).argmax(axis=2)[..., None]
        chosen = (residuals, tightest), (limits, tightest), (dissents, loudest)
        return Testimony(*(np.take_along_axis(table, at, axis=2)[..., 0] for table, at in chosen))

    def accept(self, owner: int) -> None:
        """From now on a residual between none and the one that stands is as good as none."""
        standing = (self._owners == owner) & (self._latch.value > 0)
        self._accepted[standing] += self._accusation.value[standing]
        self._latch.value[standing] = 0

    def _sharing(self, leaps: Leaps) -> Bools:
        """Ticks x relations: whether its witnesses may share the fault that made the input jump.

        A fault in common adds the same to each tag. The process moves each by an amount of its own.
        """
        theirs, own = self._sums.channels, self._sums.firsts
        leapt = leaps.since[:, theirs] <= leaps.within[:, own]
        alike = np.abs(leaps.size[:, theirs] - leaps.size[:, own]) < ALIKE * np.abs(leaps.size[:, own])
        return self._sums.any_after_first(leapt & alike) & ~self._sums.any_after_first(leapt & ~alike)

    def _hear(self, regressors: Floats, unfit: Ints, lying: Bools) -> None:
        self._ticks = len(unfit)
        if not len(self._judged):
            return
        factors = self._untilted + self._tilts * regressors[:, self._judged, 0]
        residuals, limits = (
            self._sums(regressors),
            self._limits * np.fmin(np.fmax(factors, TILTED[0]), TILTED[1]),
        )
        fit_for = self._since_unfit(unfit > BRIEF)
        if np.count_nonzero(unfit):
            residuals[self._sums.least(-unfit) < 0] = np.nan
        if np.count_nonzero(lying):
            residuals[self._sums.any_after_first(lying[:, self._sums.channels])] = np.nan
        if np.count_nonzero(fit_for <= self._filling):
            least = self._sums.least(fit_for)
            limits = limits * np.where(least <= self._filling[self._judged], UNFILLED, 1)
        if np.count_nonzero(self._accepted):
            accepted = self._accepted[self._judged]
            residuals -= residuals.clip(np.minimum(accepted, 0), np.maximum(accepted, 0))
        self._residuals, self._present_limits = residuals, limits

    def _upheld(self, heard: Floats) -> tuple[Floats, Floats]:
        """Ticks x channels x relations: residuals and limits. NaN where one is absent or overruled."""
        residuals, limits = self._by_input(heard), self._by_input(self._present_limits)
        void, discredited = np.isnan(residuals), self._discredited()
        for other in range(MOST_RELATIONS):
            may_overrule = self._twins | discredited | ~self._twins[:, other, None]
            heeded = may_overrule & ~discredited[..., other, None]
            void |= heeded & rules_out(residuals[..., other, None], limits[..., other, None], residuals)
        residuals[void] = limits[void] = np.nan
        return residuals, limits

    def _discredited(self) -> Bools:
        """As `_by_input`: which relations of an input with twins have a witness that fails another."""
        relations, tests = self._cross_checks
        failed = np.abs(self._residuals[:, tests]) > self._present_limits[:, tests]
        failures = np.zeros(self._residuals.shape)
        rows, pairs = failed.nonzero()
        failures[rows, relations[pairs]] = 1
        return self._by_input(failures) > 0

    def _by_input(self, values: Floats) -> Floats:
        """Ticks x relations as ticks x channels x an input's relations, with NaN for those that it lacks."""
        table = np.full((self._ticks, self._width * MOST_RELATIONS), np.nan)
        if len(self._cells):
            table[:, self._cells] = values
        return table.reshape(self._ticks, -1, MOST_RELATIONS)
