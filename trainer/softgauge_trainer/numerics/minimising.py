"""One interface to every optimiser."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.numerics.swarms import Cost, aco_pso, pso, pso_cg

Tuner = Literal["pattern", "aco-pso", "pso-cg", "pso"]

# Each swarm with its usual particles and generations.
SWARMS = {"pso": (pso, 30, 60), "pso-cg": (pso_cg, 30, 200), "aco-pso": (aco_pso, 30, 60)}
GRID_POINTS = 7
WORTHWHILE = 0.002


@dataclass(frozen=True)
class Minimum:
    x: Floats
    value: float
    trace: tuple[float, ...]
    """The least value so far, after each generation."""
    evaluations: int


def minimise(
    objective: Callable[[Floats], float],
    bounds: Sequence[tuple[float, float]],
    method: Tuner = "aco-pso",
    seed: int = 0,
    *,
    particles: int | None = None,
    generations: int | None = None,
    start: Sequence[float] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Minimum:
    """The best point found between each parameter's `(low, high)`. A NaN counts as the worst value.

    `start` saves the `pattern` search its grid, diagonals and finest step. `progress` is told the share done.
    """
    low, high = np.array(bounds, dtype=np.float64).T
    best, least, evaluations = low, np.inf, 0

    def cost(point: Floats) -> float:
        nonlocal best, least, evaluations
        x = low + point * (high - low)
        value = float(objective(x))
        evaluations += 1
        if value < least:
            best, least = x, value
        return np.inf if np.isnan(value) else value

    if method == "pattern":
        first = None if start is None else np.clip((start - low) / np.where(high > low, high - low, 1), 0, 1)
        total = 4 if start is None else 3
        steps = _pattern(cost, len(low), first, halvings=total - 1)
    else:
        swarm, usual_particles, usual_generations = SWARMS[method]
        total = generations or usual_generations
        steps = swarm(cost, len(low), particles or usual_particles, total, np.random.default_rng(seed))
    trace = []
    for _ in steps:
        trace.append(least)
        if progress:
            progress(len(trace) / total)
    return Minimum(best, least, tuple(trace), evaluations)


def _pattern(cost: Cost, dimensions: int, start: Floats | None, halvings: int) -> Iterator[None]:
    """The best point of a coarse grid, then steps around it, halved when none gains 0.2 %."""
    step = 1 / (GRID_POINTS - 1)
    if start is None:
        grid = np.array(list(itertools.product(np.linspace(0, 1, GRID_POINTS), repeat=dimensions)))
        # Diagonal steps follow the valley in which a wider kernel wants a larger C.
        directions = np.array(list(itertools.product((0, -1, 1), repeat=dimensions)))[1:]
        step /= 2
    else:
        grid, directions = start[None], np.vstack([-np.eye(dimensions), np.eye(dimensions)])
    costs = [cost(point) for point in grid]
    here, least = grid[np.argmin(costs)], min(costs)
    yield
    for _ in range(halvings):
        before = None
        while before is not here:
            before = here
            for direction in directions:
                while True:
                    there = np.clip(here + step * direction, 0, 1)
                    if not (value := cost(there)) + WORTHWHILE * abs(value) < least:
                        break
                    here, least = there, value
        step /= 2
        yield
