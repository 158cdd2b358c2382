"""The rows that a model learns from: features at the labelled ticks, in time order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.folds import Fold, forward_folds
from softgauge_trainer.preparation.dataset import FEWEST_LABELS, Dataset, Labels, tally
from softgauge_trainer.preparation.outliers import inliers
from softgauge_trainer.preparation.ranges import CLIP_MARGIN, believable, widened
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.stretches import in_faulty

FOLDS = 4
MOST_CELLS = 20_000_000
MOST_ROWS = 100_000


@dataclass(frozen=True)
class Rows:
    features: tuple[Feature, ...]
    ticks: Ints
    X: Floats
    y: Floats
    removed: dict[str, Labels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Rows":
        return replace(self, ticks=self.ticks[rows], X=self.X[rows], y=self.y[rows])

    def columns(self, columns: Sequence[int] | Ints) -> "Rows":
        return replace(self, features=tuple(self.features[c] for c in columns), X=self.X[:, columns])

    def only(self, names: Collection[str]) -> "Rows":
        return self.columns([c for c, feature in enumerate(self.features) if feature.input in names])

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(feature.input for feature in self.features))

    @property
    def groups(self) -> Ints:
        """Each feature's place in `inputs`."""
        places = {name: place for place, name in enumerate(self.inputs)}
        return np.array([places[feature.input] for feature in self.features])

    @property
    def delays(self) -> Floats:
        """Each feature's mean delay in ticks, beyond the least of its input's."""
        delays, nearest = np.array([f.lag + f.tau for f in self.features]), np.full(len(self.inputs), np.inf)
        np.minimum.at(nearest, self.groups, delays)
        return delays - nearest[self.groups]

    @cached_property
    def spreads(self) -> Floats:
        """For each input, the largest standard deviation among its features."""
        spreads = np.zeros(len(self.inputs))
        np.maximum.at(spreads, self.groups, self.X.std(axis=0))
        return spreads

    @property
    def latest(self) -> Ints:
        """Each input's column with the least delay."""
        order = np.lexsort((self.delays, self.groups))
        return order[np.unique(self.groups[order], return_index=True)[1]]

    @property
    def spacing(self) -> float:
        """The usual ticks between rows."""
        return float(np.median(np.diff(self.ticks)))

    @property
    def gap(self) -> int:
        """Rows over which features reach back."""
        return int(max(feature.lag + feature.tau for feature in self.features) / self.spacing)

    def folds(self) -> list[Fold]:
        return forward_folds(len(self), FOLDS, self.gap)

    def split(self, fold: Fold) -> tuple["Rows", Floats]:
        """The earlier rows, and the later features clipped as a sensor trained on those would clip them."""
        earlier, groups = self[: len(fold[0])], self.groups
        lows, highs = earlier.X.min(axis=0), earlier.X.max(axis=0)
        limits = [
            widened(lows[groups == group].min(), highs[groups == group].max(), CLIP_MARGIN)
            for group in range(groups.max() + 1)
        ]
        return earlier, self.X[fold[1]].clip(*np.array(limits)[groups].T)


def gather(
    dataset: Dataset, signals: Signals, features: Sequence[Feature], labels: Labels, provisional: bool = False
) -> Rows:
    """Rows fit to learn from. Outlier rules look at the target and at these features' inputs alone.

    `provisional` rows are for choosing among many inputs, so no one input's gaps or outliers cost a row.
    """
    labels = labels[evenly(len(labels), min(MOST_ROWS, MOST_CELLS // len(features)))]
    X = signals.features(features, labels.ticks, dataset.timing.window)
    rows, removed = Rows(tuple(features), labels.ticks, X, labels.values), {}

    def keep(cause: str, kept: Bools) -> Rows:
        removed[cause] = Labels(rows.ticks, rows.y)[~kept]
        if kept.sum() < FEWEST_LABELS // 2:
            raise InputError(
                f"Only {kept.sum()} of {len(labels):,} training rows are left, since in {(~kept).sum():,} "
                f"{cause}. Check with `softgauge inspect` that the inputs and the target overlap in time."
            )
        return rows if kept.all() else rows[kept]

    if provisional:
        present = np.isfinite(X)
        usual = np.where(present, X, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        np.copyto(X, usual, where=~present & (present.mean(axis=1, keepdims=True) > 0.7))
    rows = keep("the target did not follow the inputs as usual", ~in_faulty(dataset.stretches, rows.ticks))
    rows = keep("an input was unavailable", np.all(np.isfinite(rows.X), axis=1))
    # A history of short stretches would lose too much, and the gateway will meet such rows too.
    if (sound := signals.sound(features, rows.ticks)).mean() > 0.8:
        rows = keep("buffers were refilling, or an analyser was out", sound)
    if (rule := dataset.recipe.outliers) and not provisional:
        present = signals.features([Feature(input=name) for name in rows.inputs], rows.ticks)
        rows = keep(f"the {rule} rule found an outlier", inliers(np.column_stack([present, rows.y]), rule))
    else:
        rows = keep("the target spiked far beyond its range", believable(rows.y))
    if np.ptp(rows.y) == 0:
        raise InputError(
            f"The target {dataset.recipe.target!r} is constant in the training part: it is {rows.y[0]:g} in "
            f"all {len(rows):,} usable rows.{tally(removed)} Give a history in which its instrument worked."
        )
    return replace(rows, removed=removed)
