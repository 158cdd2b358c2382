"""`--model auto`: models compared on forward-chaining folds, and blended."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.auto.judging import after_bias_update, stacking_weights
from softgauge_trainer.auto.members import (
    Members,
    can_curve,
    fit_blend,
    held_out_members,
    in_scope,
)
from softgauge_trainer.models.derived import Ratio
from softgauge_trainer.models.stack import disagreement
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.numerics.series import SLOW_DRIFT, USUAL_DRIFT
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.rows import Rows, gather
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipes.recipe import Member, MemberKind, Scope
from softgauge_trainer.training.effects import wrong_signs
from softgauge_trainer.training.features import FeatureSet
from softgauge_trainer.training.fitted import Candidate, FittedModel

TREE_SCOPES = RATIO_SCOPES = 2
RACED_ROWS, RACED_FOLDS = 24_000, 2
"""With so many rows, so many folds tell which members are not worth the rest (racing)."""
CONTENDING = 1.05
NAMES = {
    "mean": "the mean",
    "dynamic": "linear dynamics",
    "signed": "linear dynamics with the declared signs",
    "kernel": "kernel model",
    "trees": "boosted trees",
}


def fit_auto(
    dataset: Dataset, feature_set: FeatureSet, progress: Progress, members: Sequence[Member] = ()
) -> FittedModel:
    """`members` are those to compare, if not the usual line-up."""
    recipe, signs = feature_set.recipe, feature_set.recipe.signs
    rows = gather(dataset, feature_set.signals, feature_set.features, dataset.train)
    members = recipe.blend or members or _line_up(rows, feature_set, dataset.timing)
    if not sum(member.weight for member in members):
        raise InputError("Every [[blend]] weight is 0. Give one a weight, or remove them all.")

    fitter = partial(Members, signs=signs, seed=recipe.seed)
    whole = fitter(rows)
    if not recipe.blend:
        members = [m for m in members if not m.ratios or _has_ratios(whole.within(m)[1])]
    progress("Comparing models", 0)
    comparing = partial(
        held_out_members, rows=rows, fitter=fitter, progress=partial(progress, "Comparing models")
    )
    if len(rows) > RACED_ROWS and not recipe.blend and signs.keys().isdisjoint(rows.inputs):
        members, estimates = _race(members, rows, comparing, dataset.timing)
    else:
        estimates = comparing(members, folds=rows.folds())
    alone = [replace(member, weight=1) for member in members]
    every = whole.blend(alone)
    derived = [{d.feature(rows.features).input: d for d in whole.blend([m]).derived} for m in alone]
    wrong = [wrong_signs(whole.blend([member]), rows, signs) if signs else [] for member in alone]

    def weighed(errors: Floats, ticks: Ints) -> tuple[Floats, tuple[Member, ...], tuple[Candidate, ...]]:
        judged = np.isfinite(errors[:, 0])
        errors = after_bias_update(errors[judged], ticks[judged], dataset.timing)
        weights = np.array([member.weight for member in members], dtype=float)
        if not recipe.blend:
            allowed = np.array([not names for names in wrong])
            weights[~allowed], weights[allowed] = 0, stacking_weights(errors[:, allowed]).round(3)
        chosen = tuple(replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True) if w)
        weights /= weights.sum()
        remarks = [
            f"wrong sign for {', '.join(names)}" if names else ", ".join(own)
            for names, own in zip(wrong, derived, strict=True)
        ]
        compared = map(Candidate, map(_name, members), map(rmse, errors.T), weights.tolist(), remarks)
        return weights, chosen, (*compared, Candidate("the blend", rmse(errors @ weights), 1.0))

    def reweigh(everything: Rows) -> FittedModel:
        later = everything[everything.ticks > rows.ticks[-1]]
        errors = np.r_[rows.y[:, None] - estimates, later.y[:, None] - every.estimates(later.X)]
        _, blend, candidates = weighed(errors, np.r_[rows.ticks, later.ticks])
        fit = partial(fit_blend, blend, signs=signs, seed=recipe.seed)
        return dataclasses.replace(model, recipe=replace(recipe, blend=blend), fit=fit, candidates=candidates)

    weights, chosen, compared = weighed(rows.y[:, None] - estimates, rows.ticks)
    needed = {name for m in chosen if m.kind != "mean" for name in m.inputs or rows.inputs}
    if not recipe.blend and 0 < len(needed) < len(rows.inputs):
        return fit_auto(dataset, feature_set.only(dataset, needed), progress, _within(members, needed))
    model = FittedModel(
        replace(recipe, blend=chosen),
        feature_set.signals,
        rows,
        partial(fit_blend, chosen, signs=signs, seed=recipe.seed),
        whole.blend(chosen),
        estimates @ weights,
        compared,
        feature_set.views,
        disagreement(estimates, weights),
        None if recipe.blend else reweigh,
    )
    return model


def _race(
    members: Sequence[Member], rows: Rows, comparing: Callable[..., Floats], timing: Timing
) -> tuple[list[Member], Floats]:
    """The members that the later folds leave in the running, with their estimates over all the folds."""
    folds = rows.folds()
    later = comparing(members, folds=folds[-RACED_FOLDS:])
    judged = np.isfinite(later[:, 0])
    errors = after_bias_update((rows.y[:, None] - later)[judged], rows.ticks[judged], timing)
    sizes = np.sqrt(np.mean(errors**2, axis=0))
    kept = (stacking_weights(errors) > 0) | (sizes < CONTENDING * sizes.min())
    kept |= [member.kind == "mean" for member in members]
    members = list(compress(members, kept))
    return members, np.fmax(later[:, kept], comparing(members, folds=folds[:-RACED_FOLDS]))


def _has_ratios(fitter: Members) -> bool:
    return any(isinstance(one, Ratio) for one in fitter.derived)


def _within(members: Sequence[Member], inputs: set[str]) -> list[Member]:
    """The members that need no other inputs."""
    kept = [m for m in members if m.kind == "mean" or (m.inputs and inputs.issuperset(m.inputs))]
    return [replace(m, inputs=None) if len(m.inputs or ()) == len(inputs) else m for m in kept]


def _line_up(rows: Rows, feature_set: FeatureSet, timing: Timing) -> Sequence[Member]:
    kinds: list[MemberKind] = ["dynamic"]
    kinds += ["signed"] if feature_set.recipe.signs.keys() & set(rows.inputs) else []
    kinds += ["kernel"] if can_curve(len(rows), timing) else []
    members = [in_scope(Scope(), "mean", 0)]
    for place, scope in enumerate(feature_set.scopes):
        drifts = [0, USUAL_DRIFT, *[SLOW_DRIFT] * (place == 0 and len(rows) > 4 * SLOW_DRIFT)]
        members += [in_scope(scope, kind, drift) for kind in kinds for drift in drifts]
        if "kernel" in kinds and place < RATIO_SCOPES:
            members += [in_scope(replace(scope, ratios=True), "dynamic", drift) for drift in drifts[:2]]
        if "kernel" in kinds and place < TREE_SCOPES:
            members.append(in_scope(scope, "trees", drifts[-1] if len(drifts) > 2 else 0))
    return members


def _name(member: Member) -> str:
    parts = {
        NAMES[member.kind]: True,
        f"on {len(member.inputs or ())} of the inputs": member.inputs,
        f"looking back {member.reach} periods" if member.reach else "without lags": member.reach is not None,
        "with one lag of each input": member.strongest,
        "with ratios and products": member.ratios,
        f"allowing for drift over {member.drift:g} rows": member.drift,
    }
    return ", ".join(part for part, applies in parts.items() if applies)
