"""CPU time and peak memory of every workstation command and of the Python API, at two sizes.

    python -m benchmarks.commands [--quick] [--rows N ...] [--folder FOLDER] [PATTERN ...]

The data is 30 tags of the simulated unit, a row a minute, and the target is its flue-gas O2. `predict` and
`evaluate` get a second run of the same length. Each figure is of one new process, imports included.
A pattern is a regular expression that picks jobs by name, such as "predict" or "svr|kelm".
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

TARGET, TAGS, PERIOD = "Flue gas O2", 30, 60
AT = "2026-01-06 00:00"
SMALL_FILE, PULLED_TAGS = 100, 3
ANALYSER = "--reference-every 1min --reference-delay 1min"
MODELS = {
    **{kind: f"--model {kind}" for kind in ("auto", "pls", "svr", "kelm", "jit", "lstm")},
    **{kind: f"--model {kind}" for kind in ("linear", "trees", "elm", "lssvm", "bp")},
    "auto, lab reference": "--reference-every 8h --reference-delay 2h",
    "auto, analyser": ANALYSER,
    "jit, learning": f"--model jit {ANALYSER}",
}
API = f"""
import polars, softgauge_trainer
old, new = (polars.read_csv(name, try_parse_dates=True) for name in ("old.csv", "new.csv"))
sensor = softgauge_trainer.train(old, {TARGET!r})
sensor.save("api.onnx"), sensor.predict(new), sensor.evaluate(new).save("api.evaluation.html")
"""
SOFTGAUGE = str(Path(sys.executable).with_name("softgauge"))


def jobs() -> dict[str, list[str]]:
    table = {
        f"inspect, {SMALL_FILE} rows": ["inspect", "small.csv"],
        "inspect": ["inspect", "old.csv"],
        "inspect, with its page": ["inspect", "old.csv", "-o", "look.html"],
        **{
            f"select {method}": ["select", "old.csv", "--target", TARGET, "--method", method]
            for method in ("ipmi", "pmi", "mi")
        },
    }
    for name, options in MODELS.items():
        sensor = f"{name}.onnx"
        table[f"train {name}"] = ["train", "old.csv", "--target", TARGET, "-o", sensor, *options.split()]
        table[f"predict {name}"] = ["predict", sensor, "new.csv", "-o", "estimates.csv"]
        table[f"evaluate {name}"] = ["evaluate", sensor, "new.csv"]
    table[f"predict auto, {SMALL_FILE} rows"] = ["predict", "auto.onnx", "small.csv", "-o", "estimates.csv"]
    table["inspect a sensor"] = ["inspect", "linear.onnx"]
    table["compare"] = ["compare", "linear.onnx", "trees.onnx", "new.csv", "-o", "compared.html"]
    table["explain"] = ["explain", "trees.onnx", "old.csv", "--at", AT]
    span = ["--start", "2024-01-01", "--end", "2034-01-01"]
    return {
        **{name: [SOFTGAUGE, *arguments] for name, arguments in table.items()},
        "API: train, save, predict, evaluate": [sys.executable, "-c", API],
        f"pull, {PULLED_TAGS} tags": [SOFTGAUGE, "pull", "gateway.toml", *span, "-o", "pulled.parquet"],
    }


def write_data(folder: Path, rows: int) -> None:
    from softgauge_trainer.plant.unit import START, simulate_unit

    duration = rows * PERIOD
    for name, seed in (("old", 101), ("new", 102)):
        run = simulate_unit(duration, PERIOD, seed=seed, start=START + (name == "new") * duration * 10**9)
        # Another oxygen probe would leave the search nothing to find.
        others = [tag for tag in run.readings if not re.search(r"\bO2|purge|flush", tag)]
        frame = run.frame().select("time", TARGET, *others[: TAGS - 1])
        frame.write_csv(folder / f"{name}.csv", datetime_format="%F %T")
    frame.head(SMALL_FILE).write_csv(folder / "small.csv", datetime_format="%F %T")


@contextmanager
def historian(folder: Path, rows: int) -> Iterator[None]:
    from tests.peers.opcua import OpcuaServer, node

    history = [[1_704_067_200 + row * PERIOD, row % 97] for row in range(rows)]
    tags = {f"tag{number}": {"value": 0, "history": history} for number in range(PULLED_TAGS)}
    with OpcuaServer(folder, tags) as server:
        (folder / "gateway.toml").write_text(
            f'state_dir = "state"\nopcua = {{ endpoint = "{server.endpoint}", security = "none" }}\n'
            'mqtt = { url = "mqtt://127.0.0.1" }\n[tags]\n'
            + "".join(f'{tag} = "{node(tag)}"\n' for tag in tags)
        )
        yield


def measure(command: list[str], folder: Path) -> str:
    """The table's cells for one run."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    return f"{cpu:.1f} | {wall:.1f} | {usage.ru_maxrss / 1024:,.0f}"


def run_job(name: str, folder: Path, rows: int) -> str:
    command = jobs()[name]
    if not (folder / "small.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # A child's peak memory starts from its parent's, so this process never holds the data.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_data, (folder, rows))
    for sensor in map(Path, command[2:4] if command[0] == SOFTGAUGE else []):
        if sensor.suffix == ".onnx" and not (folder / sensor).exists():
            run_job(f"train {sensor.stem}", folder, rows)
    with historian(folder, rows) if command[1] == "pull" else nullcontext():
        return measure(command, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", default=[""], help="default: every job")
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000], metavar="N")
    parser.add_argument("--quick", dest="rows", action="store_const", const=[2000], help="2,000 rows alone")
    parser.add_argument("--folder", type=Path, help="keeps the data and the sensors for the next run")
    options = parser.parse_args()
    names = [name for name in jobs() if any(re.search(pattern, name) for pattern in options.patterns)]
    if not names:
        parser.error(f"no job matches. The jobs are: {'; '.join(jobs())}")

    print("| Job |", *(f"{rows:,} rows: CPU, s | Wall, s | Peak, MB |" for rows in options.rows))
    print("|---|" + "--:|--:|--:|" * len(options.rows))
    with nullcontext(options.folder) if options.folder else tempfile.TemporaryDirectory() as folder:
        for name in names:
            cells = (run_job(name, Path(folder, str(rows)), rows) for rows in options.rows)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
