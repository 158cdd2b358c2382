"""`--model auto`: models compared on forward-chaining folds, and blended."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.optimize import nnls

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.auto.judging import as_running
from softgauge_trainer.auto.members import Members, can_curve, fit_blend
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipe import Member, MemberKind
from softgauge_trainer.training.design import Candidate, Design
from softgauge_trainer.training.effects import wrong_signs
from softgauge_trainer.training.figures import rmse
from softgauge_trainer.training.rows import Rows, gather
from softgauge_trainer.training.structure import Structure

DRIFTS = (0, 30, 3)
SMALLEST_WEIGHT = 0.04
NAMES = {
    "dynamic": "linear dynamics",
    "signed": "linear dynamics with the declared signs",
    "kernel": "kernel model",
    "trees": "boosted trees",
}


def design_auto(dataset: Dataset, structure: Structure, progress: Progress) -> Design:
    recipe = structure.recipe
    rows = gather(dataset, structure.signals, structure.features, dataset.train)
    signs = recipe.signs
    members = recipe.blend or _line_up(rows, bool(signs.keys() & set(rows.inputs)), dataset.timing)
    if not sum(member.weight for member in members):
        raise InputError("Every [[blend]] weight is 0. Give one a weight, or remove them all.")

    estimates, folds = np.full((len(rows), len(members)), np.nan), rows.folds()
    for done, (earlier, later) in enumerate(folds):
        progress("Comparing models", done / (len(folds) + 1))
        fitter = Members(rows[earlier], signs, recipe.seed)
        for column, member in enumerate(members):
            estimates[later, column] = fitter.fit(member.kind, member.drift).predict(rows.X[later])
    judged = slice(folds[0][1][0], None)
    errors = as_running(rows.y[judged, None] - estimates[judged], rows.ticks[judged], dataset.timing)

    fitter = Members(rows, signs, recipe.seed)
    wrong = [wrong_signs(fitter.fit(member.kind, member.drift), rows, signs) for member in members]
    if recipe.blend:
        weights = np.array([member.weight for member in members])
    else:
        weights, allowed = np.zeros(len(members)), np.array([not names for names in wrong])
        weights[allowed] = _weigh(errors[:, allowed]).round(3)
    chosen = tuple(replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True) if w)
    weights /= weights.sum()
    candidates = [
        Candidate(
            _name(member), rmse(error), float(weight), f"wrong sign for {', '.join(names)}" * bool(names)
        )
        for member, error, weight, names in zip(members, errors.T, weights, wrong, strict=True)
    ]
    return Design(
        replace(recipe, blend=chosen),
        structure.signals,
        rows,
        lambda part: fit_blend(chosen, part, signs, recipe.seed),
        fitter.blend(chosen),
        estimates @ weights,
        (*candidates, Candidate("the blend", rmse(errors @ weights), 1.0)),
        structure.views,
    )


def _line_up(rows: Rows, signed: bool, timing: Timing) -> Sequence[Member]:
    kinds: list[MemberKind] = ["dynamic"]
    kinds += ["signed"] if signed else []
    kinds += ["kernel", "trees"] if can_curve(len(rows), timing) else []
    drifts = [drift for drift in DRIFTS if drift < len(rows) / 4]
    return [
        Member(kind=kind, weight=1, drift=drift)
        for kind in kinds
        for drift in drifts[: 2 if kind == "trees" else None]
    ]


def _weigh(errors: Floats) -> Floats:
    """Weights that sum to 1, averaged over resamplings of whole stretches, so that no one stretch decides."""
    stretches = np.array([part.T @ part for part in np.array_split(errors, min(12, len(errors)))])
    stretches /= np.diagonal(stretches.sum(axis=0)).min() or 1.0
    count, random = errors.shape[1], np.random.default_rng(0)
    weights = np.zeros(count)
    for shares in random.exponential(size=(100, len(stretches))):
        root = np.linalg.cholesky(np.tensordot(shares, stretches, 1) + 0.05 * np.eye(count)).T
        solution = nnls(np.vstack([root, np.ones(count)]), np.r_[np.zeros(count), 1.0])[0]
        weights += solution / solution.sum()
    weights[weights < SMALLEST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def _name(member: Member) -> str:
    return NAMES[member.kind] + (f", allowing for drift over {member.drift:g} rows" if member.drift else "")
