"""The gateway's CPU, memory and latency against a script's, on node-opcua and Mosquitto.

python -m benchmarks.gateway [unit] [plant] [scale] [default] [--seconds N] [--quick]

Both contenders sample at the tags' rate and ask for a notification every 200 ms. The gateway runs with its
record, outbox, error budget and status page. CPU is the process's own time, which other load raises by
emptying the caches; latency needs a quiet machine. Linux only. It needs the test peers and `mosquitto_sub`.
"""

import argparse
import math
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.gateway_plant import Sensor, write_sensors
from benchmarks.gateway_trial import Delivered, Trial, Workload, watch
from benchmarks.gateway_units import write_units

SENSORS = {"unit": 5, "plant": 200, "scale": 2000, "default": 200}
AGREEMENT = 0.03
"""Of the target's standard deviation. Sampling a moving signal a little early or late accounts for it."""


class Result(NamedTuple):
    cpu: float
    memory: float
    delivered: Delivered


def measure(trials: list[Trial], seconds: int, again: bool = True) -> list[Result]:
    ticks, costs = watch(trials, seconds)
    time.sleep(1)
    results = [
        Result(share, trial.peak_mb, trial.delivered(ticks))
        for trial, (share, _) in zip(trials, costs, strict=True)
    ]
    for trial, result in zip(trials, results, strict=True):
        if not result.delivered.difference <= AGREEMENT:
            fault = f"{trial.contender} is {result.delivered.difference:.3f} σ from scikit-learn."
            if not again:
                raise SystemExit(fault)
            # The server's timers drift. When its writing passes its sampling, every tag slips by a sample.
            print(f"{fault} Taking one more window.", file=sys.stderr)
            return measure(trials, seconds, again=False)
    return results


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def compare(folder: Path, name: str, workload: Workload, turns: list[list[str]], seconds: int) -> None:
    """The contenders of one turn run at the same time. The script is the first."""
    heading(
        f"{name}: {workload.tags:,} tags at {workload.rate} Hz, {len(workload.sensors)} sensors",
        *("", "CPU, % of a core", "Script's / ours", "Peak MB", "Ours / script's", "p50, ms", "p99, ms"),
        *("Ours / script's", "Missing", "Good", "Difference / σ"),
    )
    script = None
    with workload.served(folder / name) as server:
        for turn in turns:
            with ExitStack() as stack:
                trials = [
                    stack.enter_context(Trial(folder / name / each, server, workload, each)) for each in turn
                ]
                results = measure(trials, seconds)
            server.end_subscriptions()
            script = script or results[0]
            for contender, (cpu, memory, heard) in zip(turn, results, strict=True):
                print(
                    f"| {contender} | {100 * cpu:.2f} | {script.cpu / cpu:.2f}× "
                    f"| {memory:.0f} | {memory / script.memory:.2f} | {1000 * heard.p50:.1f} "
                    f"| {1000 * heard.p99:.1f} | {heard.p99 / script.delivered.p99:.2f} "
                    f"| {heard.missing} | {heard.good:.1%} | {heard.difference:.4f} |",
                    flush=True,
                )


def scale(folder: Path, sensors: list[Sensor], seconds: int) -> None:
    heading(
        "scale: 2.5 tags to a sensor, at 1 Hz, in json; then a reload that removes one sensor",
        *("Sensors", "CPU, % of a core", "µs per estimate", "Peak MB", "p99, ms", "Missing", "Good"),
        *("Difference / σ", "Reload, s", "Missing in it", "Good in it", "p99 in it, ms"),
    )
    for count in (len(sensors) // 4, len(sensors) // 2, len(sensors)):
        workload, place = Workload(count * 5 // 2, 1, sensors[:count]), folder / f"scale{count}"
        with workload.served(place) as server, Trial(place, server, workload, "json") as trial:
            [(cpu, memory, heard)] = measure([trial], seconds)
            del trial.gateway.config["sensors"][-1], workload.sensors[-1]
            began = time.time()
            if not trial.gateway.reload():
                raise SystemExit(trial.gateway.log)
            took = time.time() - began
            time.sleep(4)
            during = trial.delivered(range(math.ceil(began), math.ceil(began + took) + 2))
        print(
            f"| {count:,} | {100 * cpu:.2f} | {1e6 * cpu / count:.0f} | {memory:.0f} "
            f"| {1000 * heard.p99:.0f} | {heard.missing} | {heard.good:.1%} | {heard.difference:.4f} "
            f"| {took:.1f} | {during.missing} | {during.good:.1%} | {1000 * during.p99:.0f} |",
            flush=True,
        )


def default(folder: Path, seconds: int) -> None:
    """The 200 are checkpointed every five minutes, so the window should be a multiple of that."""
    units = write_units(folder, SENSORS["default"])
    heading(
        f"default: sensors with analysers, on {units.tags} tags at 1 Hz, in json",
        *(
            "Sensors",
            "CPU, % of a core",
            "Peak MB",
            "MB written a day",
            "p50, ms",
            "p99, ms",
            "Missing",
            "Good",
        ),
    )
    with units.served(folder) as server, ExitStack() as stack:
        trials = [
            stack.enter_context(
                Trial(folder / str(count), server, replace(units, sensors=units.sensors[:count]), "json")
            )
            for count in (1, len(units.sensors))
        ]
        ticks, costs = watch(trials, seconds)
        time.sleep(1)
        for trial, (cpu, written) in zip(trials, costs, strict=True):
            heard = trial.delivered(ticks)
            print(
                f"| {len(trial.workload.sensors)} | {100 * cpu:.2f} | {trial.peak_mb:.0f} "
                f"| {written * 86400 / 1e6:.0f} "
                f"| {1000 * heard.p50:.1f} | {1000 * heard.p99:.1f} | {heard.missing} | {heard.good:.1%} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help="unit, plant, scale or default; all if none is given")
    parser.add_argument(
        "--seconds", type=int, default=100, help="the steady window; halved for scale, tripled for default"
    )
    parser.add_argument("--quick", action="store_const", dest="seconds", const=10, help="a window of 10 s")
    arguments = parser.parse_args()
    cases, seconds = arguments.cases or list(SENSORS), arguments.seconds
    if unknown := set(cases) - set(SENSORS):
        parser.error(f"there is no case {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        counts = [SENSORS[case] for case in cases if case != "default"]
        sensors = write_sensors(folder, max(counts), SENSORS["plant"]) if counts else []
        if "unit" in cases:
            compare(
                folder, "unit", Workload(40, 1, sensors[: SENSORS["unit"]]), [["script", "json"]], seconds
            )
        if "plant" in cases:
            turns = [["script"], ["json"], ["json-batch"], ["sparkplug"]]
            compare(folder, "plant", Workload(1000, 10, sensors[: SENSORS["plant"]]), turns, seconds)
        if "scale" in cases:
            scale(folder, sensors, seconds // 2)
        if "default" in cases:
            default(folder, 3 * seconds)


if __name__ == "__main__":
    main()
