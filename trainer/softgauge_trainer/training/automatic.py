"""`--model auto`: models compared on forward-chaining folds, and blended."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_trainer.auto.judging import as_running, stacking_weights
from softgauge_trainer.auto.members import (
    USUAL_DRIFT,
    Members,
    can_curve,
    fit_blend,
    held_out_members,
    in_scope,
)
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.numerics.folds import Fold
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.rows import FOLDS, Rows, gather
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipe import Member, MemberKind
from softgauge_trainer.training.effects import wrong_signs
from softgauge_trainer.training.features import FeatureSet
from softgauge_trainer.training.fitted import Candidate, FittedModel

SLOW_DRIFT = 30
TREE_SCOPES = 2
NAMES = {
    "dynamic": "linear dynamics",
    "signed": "linear dynamics with the declared signs",
    "kernel": "kernel model",
    "trees": "boosted trees",
}


def fit_auto(dataset: Dataset, feature_set: FeatureSet, progress: Progress) -> FittedModel:
    recipe = feature_set.recipe
    rows = gather(dataset, feature_set.signals, feature_set.features, dataset.train)
    signs = recipe.signs
    members = recipe.blend or _line_up(rows, feature_set, dataset.timing)
    if not sum(member.weight for member in members):
        raise InputError("Every [[blend]] weight is 0. Give one a weight, or remove them all.")

    def folds() -> Iterator[Fold]:
        for done, fold in enumerate(rows.folds()):
            progress("Comparing models", done / (FOLDS + 1))
            yield fold

    estimates = held_out_members(members, rows, folds(), signs, recipe.seed)
    judged = np.isfinite(estimates[:, 0])
    errors = as_running(rows.y[judged, None] - estimates[judged], rows.ticks[judged], dataset.timing)

    fitter = Members(rows, signs, recipe.seed)
    wrong = [wrong_signs(fitter.member(member), rows, signs) if signs else [] for member in members]
    if recipe.blend:
        weights = np.array([member.weight for member in members])
    else:
        weights, allowed = np.zeros(len(members)), np.array([not names for names in wrong])
        weights[allowed] = stacking_weights(errors[:, allowed]).round(3)
    chosen = tuple(replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True) if w)
    weights /= weights.sum()
    candidates = [
        Candidate(
            _name(member), rmse(error), float(weight), f"wrong sign for {', '.join(names)}" * bool(names)
        )
        for member, error, weight, names in zip(members, errors.T, weights, wrong, strict=True)
    ]
    compared = (*candidates, Candidate("the blend", rmse(errors @ weights), 1.0))
    if not recipe.blend and all(member.inputs for member in chosen):
        needed = {name for member in chosen for name in member.inputs or ()}
        chosen = tuple(replace(m, inputs=None) if len(m.inputs or ()) == len(needed) else m for m in chosen)
        model = fit_auto(dataset, feature_set.only(dataset, needed, chosen), progress)
        return dataclasses.replace(model, candidates=compared)
    return FittedModel(
        replace(recipe, blend=chosen),
        feature_set.signals,
        rows,
        lambda part: fit_blend(chosen, part, signs, recipe.seed),
        fitter.blend(chosen),
        estimates @ weights,
        compared,
        feature_set.views,
    )


def _line_up(rows: Rows, feature_set: FeatureSet, timing: Timing) -> Sequence[Member]:
    kinds: list[MemberKind] = ["dynamic"]
    kinds += ["signed"] if feature_set.recipe.signs.keys() & set(rows.inputs) else []
    kinds += ["kernel"] if can_curve(len(rows), timing) else []
    members = []
    for place, scope in enumerate(feature_set.scopes):
        drifts = [0, USUAL_DRIFT, *[SLOW_DRIFT] * (place == 0 and len(rows) > 4 * SLOW_DRIFT)]
        members += [in_scope(scope, kind, drift) for kind in kinds for drift in drifts]
        if "kernel" in kinds and place < TREE_SCOPES:
            members.append(in_scope(scope, "trees", drifts[-1] if len(drifts) > 2 else 0))
    return members


def _name(member: Member) -> str:
    parts = {
        NAMES[member.kind]: True,
        f"on {len(member.inputs or ())} of the inputs": member.inputs,
        f"looking back {member.reach} periods" if member.reach else "without lags": member.reach is not None,
        "with one lag of each input": member.strongest,
        f"allowing for drift over {member.drift:g} rows": member.drift,
    }
    return ", ".join(part for part, applies in parts.items() if applies)
