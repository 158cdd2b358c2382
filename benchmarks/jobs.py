"""The four example jobs on the simulated unit, judged against its true values.

python -m benchmarks.jobs [--quick] [nox] [inlet] [horizon] [fly-ash] [ph] [signs]

Each sensor is trained on the first part of a run, and judged on the days that follow it. An estimate that is
`bad` counts as the baseline's value, so that a sensor gains nothing by keeping silent.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from softgauge_trainer.plant.timeline import DAY, HOUR
from softgauge_trainer.plant.unit import simulate_unit
from tests.plant.examples import example, gain, part, replay, rmse, train

PERIOD = 10
UPSETS = {"shutdowns": [(20 * HOUR, 23 * HOUR)], "analyser_outages": [(9 * HOUR, 10 * HOUR)]}


def trained(recipe, seed, days, folder, **options):
    """The sensor, and the half as many days that follow its history."""
    run = simulate_unit(1.5 * days * DAY, PERIOD, seed=seed, **UPSETS, **options)
    return train(recipe, part(run, 0, days * DAY), folder)[0], part(run, days * DAY)


def compare(what, estimates, baseline, truth, where, target):
    value, lower, upper = (estimates[name].to_numpy() for name in ("value", "lower", "upper"))
    ours = rmse((np.where(np.isnan(value), baseline, value) - truth)[where])
    theirs = rmse((baseline - truth)[where])
    inside = np.mean(((lower <= truth) & (truth <= upper))[where])
    print(
        f"  {what:52} RMSE {ours:7.3f} against {theirs:7.3f}, ratio {ours / theirs:.2f} ({target}); "
        f"answered {np.isfinite(value[where]).mean():.1%}, inside the interval {inside:.0%}"
    )


def nox(seed, days, folder):
    sensor, run = trained(example("jobs/nox"), seed, days, folder)
    estimates, reading, truth = replay(sensor, run), run.readings["Outlet NOx"], run.truth["Outlet NOx"]
    outlet, inlet = (run.readings[f"{side} NOx purge"] == 1 for side in ("Outlet", "Inlet"))
    compare("NOx in outlet purges, against the frozen reading", estimates, reading, truth, outlet, "≤ 0.33")
    compare("NOx in inlet purges, against the late reading", estimates, reading, truth, inlet, "no target")
    compare("NOx otherwise, against the late reading", estimates, reading, truth, ~inlet & ~outlet, "< 1")


def inlet(seed, days, folder):
    sensor, run = trained(example("jobs/inlet-nox"), seed, days, folder)
    estimates, reading, truth = replay(sensor, run), run.readings["Inlet NOx"], run.truth["Inlet NOx"]
    purge = run.readings["Inlet NOx purge"] == 1
    compare("Inlet NOx in purges, against the frozen reading", estimates, reading, truth, purge, "< 1")
    compare("Inlet NOx otherwise, against the late reading", estimates, reading, truth, ~purge, "< 1")


def horizon(seed, days, folder):
    ahead = 60 // PERIOD
    for name, delay, columns in (("gas", "60s", "truth"), ("analyser", "0s", "readings")):
        recipe = example("jobs/nox") | {"horizon": "60s", "analyser_delay": delay}
        sensor, run = trained(recipe, seed, days, folder / name)
        reading, future = run.readings["Outlet NOx"], np.roll(getattr(run, columns)["Outlet NOx"], -ahead)
        # Only where the analyser works both now and a minute on, which is where it is hardest to beat.
        working = np.convolve(run.readings["Outlet NOx purge"], np.ones(4 * ahead + 1), "same") == 0
        working[-ahead:] = False
        what = f"The {name} in 60 s, against the last reading"
        compare(what, replay(sensor, run), reading, future, working, "< 1")


def fly_ash(seed, days, folder):
    recipe, end = example("jobs/fly-ash"), 40 * 8 * HOUR + 60
    del recipe["train_rows"]
    whole = simulate_unit(end + 3 * days * DAY, 30, seed=seed)
    sensor, _ = train(recipe, part(whole, 0, end), folder)
    run = part(whole, end)
    estimates = replay(sensor, run, lab=True)
    times, value = estimates["time"].to_numpy(), estimates["value"].to_numpy()
    held = whole.lab.values[np.searchsorted(whole.lab.reported, times, "right") - 1]
    truth = run.truth["Fly ash carbon"][estimates["row"]]
    compare("Momentary carbon, against the last result", estimates, held, truth, slice(None), "≤ 0.5")
    means = [np.nanmean(value[(times > end - 8 * HOUR * 1e9) & (times <= end)]) for end in run.lab.times]
    ours, theirs = rmse(means - run.lab.values), rmse(np.diff(whole.lab.values)[-len(means) :])
    what = f"The next {len(means)} results, against the one before each"
    print(f"  {what:52} RMSE {ours:7.3f} against {theirs:7.3f}, ratio {ours / theirs:.2f} (≤ 0.5)")


def ph(seed, days, folder):
    sensor, run = trained(example("jobs/slurry-ph"), seed, days, folder)
    estimates, truth = replay(sensor, run), run.truth["Slurry pH A"]
    a, b = (run.readings[f"pH {probe} flush"] == 1 for probe in "AB")
    clean = np.convolve(a | b, np.ones(10))[: len(a)] == 0
    mean = (run.readings["Slurry pH A"] + run.readings["Slurry pH B"]) / 2
    held = mean[np.maximum.accumulate(np.where(clean, np.arange(len(a)), 0))]
    compare("pH with both probes flushed, against holding it", estimates, held, truth, a & b, "no target")
    compare("pH with one flushed, against holding it", estimates, held, truth, a ^ b, "no target")
    compare("pH otherwise, against the probes' mean", estimates, held, truth, clean, "no target")


def signs(seed, days, folder):
    """Inlet NOx is left out, as in a plant with no inlet analyser: ammonia then stands in for it."""
    recipe = {key: example("jobs/nox")[key] for key in ("target", "period", "running", "data")}
    recipe["inputs"] = ["Ammonia flow", "Unit load", "Flue gas O2"]
    declared = {"tags": {"Ammonia flow": {"sign": "-"}}}
    for name, changes in (("undeclared", {}), ("declared", declared), ("full recipe", example("jobs/nox"))):
        sensor, run = trained(recipe | changes, seed, days, folder / name)
        found = gain(sensor, run, "Ammonia flow", 2.0)
        print(
            f"  Gain of ammonia with the loop closed, {name:12} {found:+.2f} mg/m³ per kg/h (true: about -2)"
        )


JOBS = {"nox": nox, "inlet": inlet, "horizon": horizon, "fly-ash": fly_ash, "ph": ph, "signs": signs}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="default: all")
    parser.add_argument("--quick", action="store_true", help="one seed, and two days of history for six")
    parser.add_argument("--seed", type=int, default=11, help="the first")
    arguments = parser.parse_args()
    for seed in range(arguments.seed, arguments.seed + (1 if arguments.quick else 3)):
        print(f"Seed {seed}")
        for job in arguments.jobs or JOBS:
            with tempfile.TemporaryDirectory() as folder:
                JOBS[job](seed, 2 if arguments.quick else 6, Path(folder))
