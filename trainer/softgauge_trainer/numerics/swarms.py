"""The papers' optimisers. Each searches the unit cube, and yields after every generation."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from softgauge_edge.arrays import Floats

Cost = Callable[[Floats], float]

ACCELERATION = 2.0
INERTIA = (0.9, 0.2)
TOP_SPEED = 0.2

STALL = 5
REFINED, MUTATED = 0.1, 0.2
DESCENTS = 3
PROBE = 0.01

CELLS = 20
EVAPORATION = 0.3
CYCLE = 10
ANT_GENERATIONS = 3


class Swarm:
    def __init__(
        self, cost: Cost, positions: Floats, random: Generator, top_speed: float = TOP_SPEED
    ) -> None:
        self.cost, self.random, self.top_speed = cost, random, top_speed
        self.positions = positions
        self.velocities = random.uniform(-top_speed, top_speed, positions.shape)
        self.bests = positions.copy()
        self.least = np.array([cost(position) for position in positions])

    @property
    def best(self) -> Floats:
        return self.bests[self.least.argmin()]

    def fly(self, inertia: float) -> None:
        """v ← w v + c1 r1 (pbest − x) + c2 r2 (gbest − x)"""
        own, social = ACCELERATION * self.random.random((2, *self.positions.shape))
        pull = own * (self.bests - self.positions) + social * (self.best - self.positions)
        self.velocities = np.clip(inertia * self.velocities + pull, -self.top_speed, self.top_speed)
        for particle, position in enumerate(np.clip(self.positions + self.velocities, 0, 1)):
            self.place(particle, position, self.cost(position))

    def place(self, particle: int, position: Floats, value: float) -> None:
        self.positions[particle] = position
        if value < self.least[particle]:
            self.bests[particle], self.least[particle] = position, value


def pso(cost: Cost, dimensions: int, particles: int, generations: int, random: Generator) -> Iterator[None]:
    """A plain particle swarm, with inertia falling from 0.9 to 0.2."""
    swarm = Swarm(cost, random.random((particles, dimensions)), random)
    for inertia in np.linspace(*INERTIA, generations):
        swarm.fly(inertia)
        yield


def pso_cg(
    cost: Cost, dimensions: int, particles: int, generations: int, random: Generator
) -> Iterator[None]:
    """When the swarm stalls, a tenth of it is refined by conjugate gradients, and a tenth mutated first."""
    swarm = Swarm(cost, random.random((particles, dimensions)), random)
    stalled = 0
    for inertia in np.linspace(*INERTIA, generations):
        before = swarm.least.min()
        swarm.fly(inertia)
        after = swarm.least.min()
        stalled = 0 if after + 1e-4 * abs(after) < before else stalled + 1
        if stalled == STALL:
            stalled = 0
            for particle, draw in enumerate(random.random(particles)):
                if draw < MUTATED:
                    position = swarm.positions[particle].copy()
                    if draw >= REFINED:
                        position[random.integers(dimensions)] = random.random()
                    swarm.place(particle, *conjugate_gradients(cost, position))
        yield


def conjugate_gradients(cost: Cost, here: Floats) -> tuple[Floats, float]:
    """A few Polak-Ribière steps. The probe is wide, because a validation error is rough at small scales."""
    value = cost(here)
    direction, previous = np.zeros(len(here)), None
    for _ in range(DESCENTS):
        probes = PROBE * np.eye(len(here))
        rises = [cost(np.minimum(here + probe, 1)) - cost(np.maximum(here - probe, 0)) for probe in probes]
        gradient = np.array(rises) / (np.minimum(here + PROBE, 1) - np.maximum(here - PROBE, 0))
        if not np.isfinite(gradient).all() or not gradient.any():
            break
        beta = 0.0 if previous is None else max(gradient @ (gradient - previous) / (previous @ previous), 0)
        direction, previous = beta * direction - gradient, gradient
        there, least = _line_minimum(cost, here, direction / (np.linalg.norm(direction) or 1.0))
        if not least < value:
            break
        here, value = there, least
    return here, value


def _line_minimum(cost: Cost, here: Floats, direction: Floats) -> tuple[Floats, float]:
    """The best of a few strides, or the bottom of the parabola through the best three."""
    strides = list(TOP_SPEED * 0.3 ** np.arange(4))
    values = [cost(np.clip(here + stride * direction, 0, 1)) for stride in strides]
    best = np.argsort(values)[:3]
    if np.isfinite(values).all():
        bend, slope, _ = np.polyfit(np.take(strides, best), np.take(values, best), 2)
        if bend > 0:
            strides.append(-slope / (2 * bend))
            values.append(cost(np.clip(here + strides[-1] * direction, 0, 1)))
    return np.clip(here + strides[int(np.argmin(values))] * direction, 0, 1), min(values)


def aco_pso(
    cost: Cost, dimensions: int, particles: int, generations: int, random: Generator
) -> Iterator[None]:
    """Ants search globally, the best of them seed a swarm that searches locally, and the cycle repeats.

    Each axis is cut into cells, and an ant picks a cell on each in proportion to its pheromone.
    """
    pheromone = np.ones((dimensions, CELLS))

    def deposit(ranked: Floats) -> None:
        """τ ← (1 − ρ) τ + Δτ. Δτ goes by rank, so the cost's unit is of no account."""
        pheromone[:] *= 1 - EVAPORATION
        for rank, cells in enumerate(np.minimum(ranked * CELLS, CELLS - 1).astype(int), start=1):
            pheromone[np.arange(dimensions), cells] += 1 / rank
        # A trace stays everywhere, so that no region is given up for good.
        np.maximum(pheromone, 0.05 * pheromone.max(), out=pheromone)

    elite = max(particles // 2, 2)
    leaders, scores = np.empty((0, dimensions)), np.empty(0)
    cycle = min(CYCLE, generations)
    marches = max(cycle * ANT_GENERATIONS // CYCLE, 1)
    for first in range(0, generations, cycle):
        left = min(cycle, generations - first)
        for _ in range(min(marches, left)):
            cells = [random.choice(CELLS, particles, p=trail / trail.sum()) for trail in pheromone]
            ants = (np.transpose(cells) + random.random((particles, dimensions))) / CELLS
            leaders, scores = np.vstack([leaders, ants]), np.append(scores, [cost(ant) for ant in ants])
            order = np.argsort(scores, kind="stable")[:elite]
            leaders, scores = leaders[order], scores[order]
            deposit(leaders)
            yield
        if left > marches:
            swarm = Swarm(cost, leaders, random, top_speed=TOP_SPEED / 2)
            for inertia in np.linspace(*INERTIA, left - marches):
                swarm.fly(inertia)
                yield
            leaders, scores = swarm.best[None], swarm.least.min(keepdims=True)
            deposit(leaders)
