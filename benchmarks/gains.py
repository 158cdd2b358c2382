"""The ammonia's gain on the simulated unit with its loop closed, and `whatif`'s advice applied to that unit.

python benchmarks/gains.py [--seeds 5] [--free]
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np

import softgauge_trainer
from softgauge_edge.errors import InputError
from softgauge_trainer.plant.timeline import DAY
from softgauge_trainer.plant.unit import simulate_unit

RECIPE = Path(__file__).parents[1] / "examples/jobs/nox.toml"
PERIOD, TRAINED_DAYS, SETTLING = 10, 2, 60
TAG, TARGET, STEP, AIM = "Ammonia flow", "Outlet NOx", 3.0, 35.0
DISTURBANCES, STILL, TRIALS = ("Inlet NOx", "Gas flow"), 0.01, 6


def settled(seed: int, row: int, flow: float) -> float:
    """The true outlet NOx, ten minutes after the ammonia is put in manual."""
    run = simulate_unit(PERIOD * (row + SETTLING), PERIOD, seed=seed, manual_ammonia=(PERIOD * row, flow))
    return float(run.truth[TARGET][-6:].mean())


def trial(seed: int, free: bool) -> None:
    run, split = simulate_unit((TRAINED_DAYS + 0.5) * DAY, PERIOD, seed=seed), TRAINED_DAYS * DAY // PERIOD
    recipe = tomllib.loads(RECIPE.read_text(encoding="utf-8"))
    recipe = {key: value for key, value in recipe.items() if key not in ("data", *["inputs"] * free)}
    frame = run.frame()
    sensor = softgauge_trainer.train(frame[: int(split)], **recipe)
    shares, inside, misses, refused = [], [], [], 0
    for row in range(int(split) + 500, len(frame) - SETTLING, 60):
        # `whatif` holds the other inputs still. The unit does not, so it is tried where they hardly move.
        later = slice(row, row + SETTLING)
        moved = [abs(run.truth[tag][later][-10:].mean() / run.truth[tag][row] - 1) for tag in DISTURBANCES]
        if max(moved) > STILL or len(shares) == TRIALS:
            continue
        recent, at = frame[row - 2000 : row + 1], frame["time"][row]
        try:
            step = sensor.whatif(recent, at, TAG, change=STEP)
            advice = sensor.whatif(recent, at, TAG, aim=AIM)
        except InputError:
            refused += 1
            continue
        true = settled(seed, row, step.setting) - settled(seed, row, step.present)
        shares.append(step.change / true)
        inside.append(step.lower <= true <= step.upper)
        misses.append(settled(seed, row, advice.setting) - AIM)
    figures = sensor.figures
    print(
        f"seed {seed}: found/true {np.median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f}), "
        f"inside {sum(inside)}/{len(inside)}, refused {refused}; {AIM:g} mg/m³ was missed "
        f"by {np.abs(misses).mean():.1f}; test RMSE {figures['test_rmse']:.2f}, "
        f"without the analyser {figures['unaided_rmse']:.2f}; {sensor.training.seconds:.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--free", action="store_true", help="Leave the inputs to the search.")
    options = parser.parse_args()
    for seed in range(options.seeds):
        trial(seed, options.free)
