"""How long `--help` takes, for both commands and each of their subcommands: python -m benchmarks.startup"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROUNDS = 7


def show_help(command: list[str]) -> tuple[float, float, str]:
    """The wall and CPU seconds, and the text."""
    program, *arguments = command
    began, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    text = subprocess.check_output([Path(sys.executable).with_name(program), *arguments, "--help"], text=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, text


def main() -> None:
    print("| Command | Median wall, s | Median CPU, s |\n|---|---|---|")
    for program in ("softgauge", "softgauge-edge"):
        listed = show_help([program])[2].partition("Commands:\n")[2].splitlines()
        for command in [[program], *([program, line.split()[0]] for line in listed if line[2:3].strip())]:
            wall, cpu, _ = zip(*(show_help(command) for _ in range(ROUNDS)), strict=True)
            print(f"| `{' '.join(command)} --help` | {median(wall):.2f} | {median(cpu):.2f} |", flush=True)


if __name__ == "__main__":
    main()
