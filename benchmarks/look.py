"""The page of `inspect` for a month of 50 simulated tags at 1 s: how long it takes to write, open and zoom.

python -m benchmarks.look [DAYS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from tests.peers.browser import open_page
from tests.report.pointing import drag

TAGS = 50
SPIKE = 5000


def write_history(path: Path, rows: int) -> None:
    """Random walks with noise, each with one spike of a single sample."""
    random, columns = np.random.default_rng(0), {}
    for number in range(TAGS):
        values = 500 + 0.05 * random.normal(size=rows).cumsum() + random.normal(size=rows)
        values[random.integers(rows)] = SPIKE
        columns[f"Tag {number}"] = values.round(2).astype(np.float32)
    times = np.datetime64("2026-01-01", "ms") + 1000 * np.arange(rows)
    pl.DataFrame({"time": times, **columns}).write_parquet(path)


def browser_cpu() -> float:
    browser = [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]
    return sum(sum(process.cpu_times()[:2]) for process in browser)


def main(days: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, look = Path(folder, "month.parquet"), Path(folder, "look.html")
        write_history(data, int(days * 86400))
        started = time.monotonic()
        subprocess.run(["softgauge", "inspect", data, "-o", look], check=True, stdout=subprocess.DEVNULL)
        seconds, cpu = time.monotonic() - started, sum(psutil.Process().cpu_times()[2:4])
        print(f"Written in {seconds:.1f} s, and {cpu:.1f} s of CPU: {look.stat().st_size / 1e6:.1f} MB")
        with open_page(look.as_uri()) as page:
            page.wait_for_selector("body.drawn")
            opened, cpu = page.evaluate("performance.now()") / 1000, browser_cpu()
            print(f"Opened in {opened:.1f} s, and {cpu:.1f} s of CPU with the browser's own start")
            page.wait_for_function("() => !due().length")
            spiked = f"all => all.filter(own => own.data.some(trace => trace.y.includes({SPIKE}))).length"
            print(f"{page.eval_on_selector_all('.tag .trend', spiked)} of {TAGS} spikes drawn")
            started = time.monotonic()
            drag(page, ".tag .trend", 0.4, 0.5)
            page.wait_for_selector("body.drawn")
            print(f"Zoomed in {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30)
