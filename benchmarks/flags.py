"""Whether quality flags cry wolf on the simulated unit, and whether they catch a faulty input.

python -m benchmarks.flags [--quick]

Each sensor is trained with nothing but a target and the names of its twins, and replayed on the days that
follow its history. Each of its two most important inputs is then stuck, biased by two standard deviations, or
swapped with the input nearest to it in size, for two hours in every twelve. A fault's first ten minutes are
not counted.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE
from softgauge_trainer.plant.unit import simulate_unit
from tests.plant.examples import gain, part, replay, train, with_readings

PERIOD = 30
TWINS = {
    "Outlet NOx": [],
    "Flue gas O2": ["Inlet O2", "Outlet O2", "O2 before air heater", "O2 after air heater"],
    "Slurry pH A": ["Slurry pH B"],
}


def report_normal(estimates):
    good = (estimates["quality"] == "good").to_numpy()
    reasons = Counter(estimates["reason"].filter(~good)).most_common(3)
    print(
        f"  normal   good {good.mean():.1%} (≥ 95 %); "
        + ", ".join(f"{reason} {count / len(good):.1%}" for reason, count in reasons)
    )


def by_importance(sensor, run):
    """The sensor's tags that are no flags, with the one that moves its estimate most in front."""
    spreads = {tag.name: run.readings[tag.name].std() for tag in load_sensor(sensor).spec.tags}
    tags = [tag for tag in spreads if len(np.unique(run.readings[tag])) > 2]
    return sorted(tags, key=lambda tag: -abs(gain(sensor, run, tag, spreads[tag] / 4)) * spreads[tag])


def report_faults(sensor, run, tag, tags):
    readings = run.readings
    own = readings[tag]
    other = min(
        set(tags) - {tag} or set(readings) - {tag}, key=lambda t: abs(readings[t].mean() - own.mean())
    )
    into = (np.arange(len(own)) * PERIOD) % (12 * HOUR) - 10 * HOUR
    during, counted = into >= 0, into >= 10 * MINUTE
    before = np.maximum.accumulate(np.where(during, 0, np.arange(len(own))))
    faults = {
        "stuck": {tag: own[before]},
        "biased": {tag: own + 2 * own.std() * during},
        "swapped": {
            tag: np.where(during, readings[other], own),
            other: np.where(during, own, readings[other]),
        },
    }
    for fault, changes in faults.items():
        estimates = replay(sensor, with_readings(run, changes)).filter(counted)
        flagged = estimates.filter(estimates["quality"] != "good")["reason"]
        named = sum(reason.partition(":")[2] in changes for reason in flagged)
        print(
            f"  {fault:8} flagged {len(flagged) / len(estimates):.1%}, naming the tag "
            f"{named / len(estimates):.1%}: {' and '.join(changes)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one seed, and six days of history for fourteen")
    parser.add_argument("--seed", type=int, default=11, help="the first")
    arguments = parser.parse_args()
    days = 6 if arguments.quick else 14
    for seed in range(arguments.seed, arguments.seed + (1 if arguments.quick else 3)):
        whole = simulate_unit(1.5 * days * DAY, PERIOD, seed=seed)
        history, future = part(whole, 0, days * DAY), part(whole, days * DAY)
        for target, twins in TWINS.items():
            with tempfile.TemporaryDirectory() as folder:
                recipe = {"target": target, "exclude": twins, "data": [{"path": "dcs.csv"}]}
                sensor, _ = train(recipe, history, Path(folder))
                print(
                    f"Seed {seed}, {target}, from {', '.join(t.name for t in load_sensor(sensor).spec.tags)}"
                )
                report_normal(replay(sensor, future))
                tags = by_importance(sensor, future)
                for tag in tags[:2]:
                    report_faults(sensor, future, tag, tags)
