"""Local SVRs as small problems of their own, and the search for their C, width and ε."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.jit.svr import solve_svr
from softgauge_trainer.numerics.minimising import Tuner, minimise

_STEP = 0.05
"""Parameters are tried at this spacing of their logarithms, so a swarm that has settled costs nothing."""
_QUERY_FOLDS = 5


class Parameters(NamedTuple):
    C: float
    width: float
    epsilon: float


@dataclass(frozen=True)
class LocalProblem:
    """Samples to fit and points to estimate, as squared distances."""

    between: Floats
    towards: Floats
    targets: Floats

    @classmethod
    def of(cls, samples: Floats, targets: Floats, queries: Floats) -> "LocalProblem":
        return cls(cdist(samples, samples, "sqeuclidean"), cdist(queries, samples, "sqeuclidean"), targets)

    def estimates(self, parameters: Parameters) -> Floats:
        rate = -0.5 / parameters.width**2
        kernel = np.exp(rate * self.between)
        coefficients, bias = solve_svr(kernel, self.targets, parameters.C, parameters.epsilon)
        return np.exp(rate * self.towards) @ coefficients + bias


Trial = tuple[LocalProblem, Floats]
"""A problem, with the true targets of its points."""


def rmse(trials: Sequence[Trial], parameters: Parameters) -> float:
    errors = np.concatenate([problem.estimates(parameters) - truth for problem, truth in trials])
    return float(np.sqrt(np.mean(errors**2)))


@dataclass(frozen=True)
class Search:
    """Looks for the parameters that are not `given`, for standardised data with `inputs` columns."""

    given: Mapping[str, float]
    inputs: int
    tuner: Tuner
    particles: int | None
    generations: int | None
    seed: int

    @property
    def usual(self) -> Parameters:
        return Parameters(3.0, float(np.sqrt(self.inputs)), 0.03)._replace(**self.given)

    def quick(self) -> "Search":
        return replace(self, tuner="pattern")

    def for_query(self, samples: Floats, targets: Floats, start: Parameters) -> Parameters:
        """By cross-validation among one query's neighbours."""
        folds = np.arange(len(targets)) % _QUERY_FOLDS
        held = [folds == fold for fold in np.unique(folds)] if len(targets) > 1 else []
        trials = [(LocalProblem.of(samples[~out], targets[~out], samples[out]), targets[out]) for out in held]
        return self.best(trials, start)[0]

    def best(self, trials: Sequence[Trial], start: Parameters) -> tuple[Parameters, tuple[float, ...]]:
        """The parameters with the least error, and that error by generation."""
        size = np.sqrt(self.inputs)
        ranges = {"C": (0.03, 1000), "width": (size / 20, size * 20), "epsilon": (0.001, 0.5)}
        open_ = [name for name in ranges if name not in self.given]
        if not open_ or not trials:
            return start, ()

        def at(logarithms: Floats) -> Parameters:
            values = 10 ** (np.round(logarithms / _STEP) * _STEP)
            return start._replace(**dict(zip(open_, values.tolist(), strict=True)))

        error = cache(lambda parameters: rmse(trials, parameters))
        found = minimise(
            lambda logarithms: error(at(logarithms)),
            [(np.log10(ranges[name][0]), np.log10(ranges[name][1])) for name in open_],
            self.tuner,
            self.seed,
            particles=self.particles,
            generations=self.generations,
            start=[np.log10(getattr(start, name)) for name in open_],
        )
        return at(found.x), found.trace
