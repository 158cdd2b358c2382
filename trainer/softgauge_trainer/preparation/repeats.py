"""Rows that an export holds more than once. A copy on the far side of a split makes memorising look right."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.numerics.noise import is_white

FEWEST_LEVELS = 20
LEAST_TIMED = 0.02
"""The share of a history with times that must recur, before it is taken for more than chance."""
PROBES, NEIGHBOURS = 300, 40
GAP, FARTHEST = 4.0, 0.15
"""Near copies are this many times closer than the next row, and within this many standard deviations."""


def first_of_each(table: Floats, timed: bool) -> Bools:
    """False for each row of `table` that copies an earlier one. Its last column is the target."""
    kept = np.ones(len(table), dtype=bool)
    if len(table) < FEWEST_LEVELS:
        return kept
    columns = [column for column in table.T[:-1] if not _counts(column)]
    if not columns:
        return kept
    columns.append(table[:, -1])
    independent = not timed or is_white(table[:, -1])
    kept = ~_exact_copies(columns, independent)
    if independent:
        kept[kept] = ~_near_copies(np.column_stack(columns)[kept])
    return kept


def _counts(column: Floats) -> bool:
    """A row number or a counter differs between copies, also where the rows were shuffled."""
    return bool((np.diff(np.sort(column) if (column % 1 == 0).all() else column) > 0).all())


def _exact_copies(columns: list[Floats], independent: bool) -> Bools:
    def copies(chosen: list[Floats]) -> Bools:
        keys = np.zeros(len(chosen[0]), dtype=np.uint64)
        for column in chosen:
            keys = (keys ^ (keys >> np.uint64(29)) ^ (column + 0.0).view(np.uint64)) * np.uint64(2**61 - 1)
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        # In a history, a row that stands still is a quiet plant or a frozen one, which other rules judge.
        starts = np.arange(len(keys)) if independent else _run_starts(keys)
        return firsts[kinds] < starts

    found = copies(columns)
    if not found.any() or (not independent and found.mean() < LEAST_TIMED):
        return np.zeros_like(found)
    # Coarse readings coincide by chance, and then far more often without the finest of them.
    levels = [len(np.unique(column)) for column in columns]
    finest = int(np.argmax(levels))
    coarser = copies(columns[:finest] + columns[finest + 1 :])
    real = levels[finest] >= FEWEST_LEVELS and coarser[~found].mean() < 0.2 * found.mean()
    return found & real


def _run_starts(keys: np.ndarray) -> Ints:
    return np.maximum.accumulate(np.arange(len(keys)) * np.r_[True, keys[1:] != keys[:-1]])


def _near_copies(table: Floats) -> Bools:
    """Copies that were rounded or jittered: rows in tight clumps, with a gap around each."""
    found, table = np.zeros(len(table), dtype=bool), table[:, np.isfinite(table).any(axis=0)]
    if len(table) <= 2 * NEIGHBOURS:
        return found
    spread = np.nanstd(table, axis=0)
    points = np.nan_to_num((table - np.nanmean(table, axis=0))[:, spread > 0] / spread[spread > 0])
    points /= max(points.shape[1], 1) ** 0.5
    probes = points[:: len(points) // PROBES + 1]
    distances = (np.partition(cdist([probe], points)[0], NEIGHBOURS)[: NEIGHBOURS + 1] for probe in probes)
    nearest = np.sort(list(distances))[:, 1:]
    if (nearest[:, 0] == 0).any():
        return found
    gaps = (nearest[:, 1:] > GAP * nearest[:, :-1]) & (nearest[:, :-1] < FARTHEST)
    # Among points that fill d dimensions, such a gap has the chance GAP^-d. Levina and Bickel estimate d.
    dimension = np.log(2) / max(np.median(np.log(nearest[:, -1] / nearest[:, NEIGHBOURS // 2 - 1])), 1e-9)
    if (clumped := gaps.any(axis=1)).mean() < 3 * GAP**-dimension + 0.05:
        return found
    sizes = gaps.shape[1] - 1 - gaps[clumped, ::-1].argmax(axis=1)
    radius = 1.5 * np.quantile(nearest[clumped, sizes], 0.9)
    found[KDTree(points).query_pairs(radius, output_type="ndarray")[:, 1]] = True
    return found
