"""The aarch64 archive on an emulated gateway, against this x86 machine: python -m benchmarks.arm [--quick]

It builds the archive, installs it with Debian's arm64 Python under qemu-user-static, and runs every kind of
model on both processors over simulated data. Then the installed gateway reads node-opcua, encrypted, and
publishes to Mosquitto. Emulation says nothing of speed. Exits with 1 if the processors disagree.

Needs Debian, qemu-user-static and what `make test` installs. It installs only in a temporary folder.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.unit import simulate_unit
from softgauge_trainer.settings.kinds import KINDS
from tests.peers import wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer
from tests.sensors import linear_sensor

CHECKOUT = Path(__file__).resolve().parents[1]
QEMU = "qemu-aarch64-static"
PERIOD = 60
TARGET = "Flue gas O2"
INPUTS = ["Unit load", "Total coal", "Total air", "FD fan flow", "ID fan flow"]
# ONNX Runtime crashes on a cpuinfo that is not ARM's. This is a Cortex-A72, as in a Raspberry Pi 4.
CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""


def run(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(result.args)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def arm_python(folder: Path) -> Path:
    """Unpacks Debian's arm64 Python, which has no pip, and returns a program that runs it."""
    state, system = folder / "apt", folder / "arm64"
    for path in (state / "lists/partial", state / "archives/partial", system / "proc"):
        path.mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Debug::NoLocking": 1,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], capture_output=True)  # Other sources may have no arm64.
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, system)
    if not (system / "lib").exists():
        (system / "lib").symlink_to("usr/lib")
    (system / "proc/cpuinfo").write_text(CPUINFO)
    # With -0, Python takes the wrapper for itself, so what it starts is emulated too.
    wrapper = system / "usr/bin/emulated-python"
    qemu = f"{shutil.which(QEMU)} -cpu cortex-a72 -L {system} -0 {wrapper}"
    wrapper.write_text(f'#!/bin/sh\nexec {qemu} {system}/usr/bin/python3 "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def install(python: Path, folder: Path) -> Path:
    version = run(python, "--version").split()[1]
    run(
        sys.executable,
        CHECKOUT / "deploy/build_archive.py",
        "--arch=aarch64",
        f"--python={version}",
        f"--output={folder}",
    )
    [archive] = folder.glob("*.pyz")
    run(python, archive, "--root", folder / "root")
    release = folder / "root/opt/softgauge/current"
    installed = sum(path.stat().st_size for path in release.rglob("*"))
    print(f"{archive.name}: {archive.stat().st_size / 1e6:.0f} MB, {installed / 1e6:.0f} MB installed\n")
    return release


def compare_models(python: Path, release: Path, folder: Path, rows: int, ticks: int) -> bool:
    unit = simulate_unit((rows + ticks) * PERIOD, period=PERIOD).frame()
    history, unseen, tags = folder / "history.csv", folder / "ticks.npz", [*INPUTS, TARGET]
    unit.head(rows).write_csv(history)
    np.savez(unseen, tags=tags, values=unit.tail(ticks).select(tags).to_numpy())
    train = [Path(sys.executable).with_name("softgauge"), "train", history, "--target", TARGET]
    train += ["--inputs", ",".join(INPUTS), "--lags", "0,1,2"]
    cases = {kind: ["--model", kind] for kind in KINDS}
    for kind in ("pls", "jit"):
        cases[f"{kind} with references"] = [
            "--model",
            kind,
            "--reference-every=10min",
            "--reference-delay=2min",
        ]

    print(
        "| Model | Estimates | Largest difference | Allowed | Other reasons | Agrees |\n" + "|---" * 6 + "|"
    )
    verdicts = []
    for name, options in cases.items():
        model = folder / f"{name}.onnx"
        run(*train, *options, "-o", model)
        replay = [CHECKOUT / "benchmarks/arm_replay.py", model, unseen]
        run(sys.executable, *replay, folder / "here.npz")
        run(python, "-IS", *replay, folder / "arm.npz", release / "lib")
        here, arm = np.load(folder / "here.npz"), np.load(folder / "arm.npz")
        assert arm["machine"] == "aarch64" != here["machine"]
        # The self-test allows the export's parity bound twice over. Here it is allowed once.
        allowed = load_sensor(model).spec.self_test.tolerance / 2
        difference = np.nanmax(abs(arm["numbers"] - here["numbers"]))
        others = (arm["reasons"] != here["reasons"]).sum()
        verdicts.append(difference <= allowed and not others)
        estimates = np.isfinite(arm["numbers"][:, 0]).sum()
        row = [
            name,
            estimates,
            f"{difference:.1e}",
            f"{allowed:.1e}",
            others,
            "yes" if verdicts[-1] else "NO",
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    return all(verdicts)


def run_gateway(release: Path, folder: Path) -> bool:
    program = release / "bin/softgauge-edge"
    sensors = {"double": linear_sensor(folder / "double.onnx", {"Load": 2.0})}
    with (
        OpcuaServer(folder, {"Load": 300.5}, modes=["SignAndEncrypt"]) as server,
        Mosquitto(folder) as broker,
        Subscriber(broker) as scada,
    ):
        secure = {"security": "encrypt", "timeout": "30s"}
        config = Gateway(folder, server.endpoint, broker.url, sensors, ["Load"], opcua=secure).path
        run(program, "trust", "--yes", config)
        print(f"\ncheck: {run(program, 'check', '--quiet', config).strip()}")

        def good_values() -> list[float]:
            return [each["value"] for each in scada.json("plant/value/double") if each["quality"] == "good"]

        with subprocess.Popen([program, "run", config], stderr=subprocess.DEVNULL) as gateway:
            try:
                wait_for(lambda: len(good_values()) >= 5, "five good estimates", seconds=300)
            finally:
                gateway.terminate()
    values = set(good_values())
    print(f"run: published {values} for 2 × 300.5, and stopped with exit status {gateway.returncode}")
    return values == {601} and gateway.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    rows, ticks = (600, 100) if parser.parse_args().quick else (6000, 1000)
    if not shutil.which(QEMU):
        sys.exit("Install the emulator first: apt-get install qemu-user-static")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = arm_python(folder)
        release = install(python, folder)
        results = [compare_models(python, release, folder, rows, ticks), run_gateway(release, folder)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
