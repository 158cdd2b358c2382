"""Time and peak memory of reading simulated exports: a month at 1 s of 50 tags, and a tenth of it.

    python benchmarks/loading.py [--quick] [--folder FOLDER]

Each file is read in a process of its own, imports included, and every tag's mean is checked.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TAGS = 50
MONTH = 30 * 86_400
SECONDS, GIGABYTES = 30, 4
FORMS = ["CSV", "local CSV", "Parquet", "long CSV"]


def write(path: Path, form: str, rows: int) -> dict[str, float]:
    """Returns each tag's mean. The local CSV is GBK, with semicolons, decimal commas and historian words."""
    import polars as pl

    random = np.random.default_rng(0)
    names = [f"测点{tag}" if form == "local CSV" else f"TAG{tag}" for tag in range(TAGS)]
    sums, counts, parts = np.zeros(TAGS), np.zeros(TAGS), []
    with path.open("wb") as file:
        for first in range(0, rows, 100_000):
            seconds = np.arange(first, min(first + 100_000, rows))
            values = random.normal(300, 40, (len(seconds), TAGS)).round(4)
            if form == "local CSV":
                values[random.random(values.shape) < 0.001] = np.nan
            sums += np.nansum(values, axis=0)
            counts += np.isfinite(values).sum(axis=0)
            times = pl.Series("time", (1_704_067_200 + seconds) * 1000).cast(pl.Datetime("ms"))
            frame = pl.DataFrame(values, names).fill_nan(None).insert_column(0, times)
            if form == "Parquet":
                parts.append(path.with_suffix(f".{first}"))
                frame.write_parquet(parts[-1])
            elif form == "local CSV":
                style = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S"}
                text = frame.write_csv(include_header=not first, null_value="Bad Input", **style)
                file.write(text.replace("\n", "\r\n").encode("gbk"))
            else:
                frame = frame.unpivot(index="time", variable_name="tag") if form == "long CSV" else frame
                file.write(frame.write_csv(include_header=not first, datetime_format="%F %T").encode())
    if parts:
        pl.scan_parquet(parts).sink_parquet(path)
        for part in parts:
            part.unlink()
    return dict(zip(names, sums / counts, strict=True))


def read(path: Path) -> dict[str, object]:
    from softgauge_trainer.history import Source, read_history

    history = read_history([Source(path)])
    usage = resource.getrusage(resource.RUSAGE_SELF)
    figures = {"done": time.time(), "cpu": time.process_time(), "peak": usage.ru_maxrss * 1024 / 1e9}
    return figures | {"means": {tag: np.nanmean(history.samples(tag).values) for tag in history.tags}}


def apart(*arguments: object) -> dict:
    """This script's answer in a new process, whose peak memory then owes nothing to the others."""
    run = subprocess.run([sys.executable, __file__, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
    return json.loads(run.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a twentieth of the size")
    parser.add_argument("--folder", type=Path, help="where to put the files, up to 1.3 GB at a time")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return print(json.dumps(write(Path(options.write[0]), options.write[1], int(options.write[2]))))
    if options.read:
        return print(json.dumps(read(options.read)))

    print(f"Target: {MONTH:,} rows of {TAGS} tags in under {SECONDS} s and {GIGABYTES} GB.\n")
    print("| Form | Rows | File, MB | Time, s | CPU, s | Peak memory, GB |\n|---|--:|--:|--:|--:|--:|")
    largest = MONTH // 20 if options.quick else MONTH
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder) / "export"
        for form in options.forms:
            for rows in (largest // 10, largest):
                # A long table has a row for each value, so it is given a tenth of the time.
                moments, lines = (rows // 10, rows // 10 * TAGS) if form == "long CSV" else (rows, rows)
                means = apart("--write", path, form, moments)
                began = time.time()
                found = apart("--read", path)
                np.testing.assert_allclose([found["means"][tag] for tag in means], list(means.values()))
                print(
                    f"| {form} | {lines:,} | {path.stat().st_size / 1e6:,.0f} | {found['done'] - began:.1f} "
                    f"| {found['cpu']:.1f} | {found['peak']:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
