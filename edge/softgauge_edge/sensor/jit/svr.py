"""The exact ε-SVR of a few dozen samples, in NumPy.

It minimises `½ βᵀKβ − yᵀβ + ε Σ|β|` with `Σβ = 0` and `|β| ≤ C`. At this size the time goes on calls and
not on arithmetic. So a run of very cheap iterations guesses where each coefficient lies, and an active-set
method, which is exact but moves one coefficient at a time, mends the guess.
"""

import numpy as np

from softgauge_edge.arrays import Floats, Ints

# Where a coefficient lies: at −C, between −C and 0, at 0, between 0 and C, or at C. Odd places are free.
_BIAS = 5
_LOWEST = np.array([-1, -1, 0, 0, 1, -np.inf])
_HIGHEST = np.array([-1, 0, 0, 1, 1, np.inf])
_GUESSES = 16
_RELAXATION = 1.8
_JITTER = 1e-12
"""On the diagonal, so that repeated samples leave the system solvable."""


def solve_svr(kernel: Floats, targets: Floats, C: float, epsilon: float) -> tuple[Floats, float]:
    """The coefficients β and the bias, for an RBF kernel matrix and targets of about unit size.

    The bias is NaN if no solution was reached.
    """
    size = len(targets)
    system = np.ones((size + 1, size + 1))
    system[:size, :size] = kernel
    system[size, size] = 0.0
    diagonal = system.reshape(-1)[: -1 : size + 2]
    right = np.zeros(size + 1)
    right[:size] = targets

    high, low = targets.max(), targets.min()
    if high - low <= 2 * epsilon:
        return np.zeros(size), float(high + low) / 2
    # The best stiffness is near a residual over a coefficient. Either C or the kernel's flatness sets that.
    stiffness = 0.07 * (high - low) / C + 0.1 * (1 - kernel.sum() / size**2) ** 2 + 1e-9
    if not stiffness < np.inf:  # The kernel holds NaN.
        return np.zeros(size), float("nan")
    try:
        diagonal[:] = 1 + stiffness
        solution, places = _guess(system, right, C, epsilon, stiffness)
        diagonal[:] = 1 + _JITTER
        bias = _finish(system, right, C, epsilon, solution, places)
    except np.linalg.LinAlgError:
        return np.zeros(size), float("nan")
    return solution[:size], bias


def _guess(
    stiffened: Floats, right: Floats, C: float, epsilon: float, stiffness: float
) -> tuple[Floats, Ints]:
    """Over-relaxed Douglas-Rachford splitting, with the step arranged as one matrix product."""
    size, dead = len(right) - 1, epsilon / stiffness
    inverse = np.linalg.inv(stiffened)[:size]
    knots, heights = np.array([-dead - C, -dead, dead, dead + C]), np.array([-C, 0.0, 0.0, C])
    # With p = prox(z) and v = 2p − z:  z ← z + λ (inverse (right + stiffness v) − p)
    step = inverse[:, :size] * (_RELAXATION * stiffness)
    step = np.concatenate([2 * step, -step, (_RELAXATION * inverse @ right)[:, None]], axis=1)
    entries = step.reshape(-1)
    entries[:: 2 * size + 2] -= _RELAXATION
    entries[size :: 2 * size + 2] += 1
    state = np.zeros(2 * size + 1)
    state[-1] = 1.0
    clipped, z = state[:size], state[size:-1]
    for _ in range(_GUESSES):
        z[:] = step.dot(state)
        clipped[:] = np.interp(z, knots, heights)
    places = knots.searchsorted(state[size:])
    places[size], state[size] = _BIAS, 0.0
    return state[: size + 1], places


def _finish(system: Floats, right: Floats, C: float, epsilon: float, solution: Floats, places: Ints) -> float:
    """Changes `solution` and `places` until every residual is what its coefficient's place allows."""
    # Each place has its bounds on the coefficient, and on the residual y − Kβ − bias.
    lowest, highest, slack = _LOWEST * C, _HIGHEST * C, 1e-13 * C
    least = np.array([-np.inf, -epsilon, -epsilon, epsilon, epsilon, 0.0])
    most = np.array([-epsilon, -epsilon, epsilon, epsilon, np.inf, 0.0])
    residual = right - system.dot(solution)
    for _ in range(200 + 10 * len(right)):
        free = (places & 1).nonzero()[0]
        if len(free) == 1:
            # Only the bias is free. Release the coefficient that is keenest to restore Σβ = 0.
            if residual[-1] > 0:
                places[(residual - most[places])[:-1].argmax()] += 1
            else:
                places[(least[places] - residual)[:-1].argmax()] -= 1
            continue
        own, now = places[free], solution[free]
        move = np.linalg.solve(system.take(free, 0).take(free, 1), residual[free] - least[own])
        length = np.abs(move)
        room = np.where(move > 0, highest[own] - now, now - lowest[own])
        shares = (room + slack) / (length + 1e-100)
        first = shares.argmin()
        if shares[first] < 1:
            solution[free] = now + move * (max(room[first], 0) / length[first])
            places[free[first]] += 1 if move[first] > 0 else -1
            solution[free[first]] = lowest[places[free[first]]]
            residual = right - system.dot(solution)
            continue
        solution[free] = now + move
        residual = right - system.dot(solution)
        above, below = residual - most[places], least[places] - residual
        excess = np.maximum(above, below)
        excess[free] = 0
        worst = excess.argmax()
        if excess[worst] > 1e-9 + slack:
            places[worst] += 1 if above[worst] > 0 else -1
            continue
        # Σβ = 0 puts a lone free coefficient on a bound. The bias then has a range; libsvm takes its middle.
        if len(free) == 2:
            places[free[0]] = 2 * round(solution[free[0]] / C) + 2
            solution[-1] += ((residual - most[places])[:-1].max() + (residual - least[places])[:-1].min()) / 2
        return float(solution[-1])
    return float("nan")
