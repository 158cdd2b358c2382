"""Builds the one file that installs softgauge on a gateway with no network.

It runs on any connected machine with Python 3.11 and pip, whatever that machine's own system and processor.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipapp
from pathlib import Path

from install import GLIBC, NO_32_BIT

DEPLOY = Path(__file__).resolve().parent
CHECKOUT = DEPLOY.parent
ARCHITECTURES = {"aarch64": "aarch64", "arm64": "aarch64", "x86_64": "x86_64", "amd64": "x86_64"}


def architecture(name: str) -> str:
    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    is_32_bit = re.fullmatch(r"arm(|hf|el|32|v[5-8]l?)|i[36]86", name)
    raise argparse.ArgumentTypeError(NO_32_BIT if is_32_bit else f"{name!r} is not aarch64 or x86_64.")


def python_version(text: str) -> str:
    match = re.fullmatch(r"3\.(\d+)(\.\d+)?", text)
    if not match or int(match[1]) < 11:
        raise argparse.ArgumentTypeError(f"softgauge needs Python 3.11 or later, not {text!r}.")
    return f"3.{match[1]}"


def pip(*arguments: str | Path) -> None:
    if subprocess.run(
        [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *arguments]
    ).returncode:
        sys.exit("No archive was written: pip could not get a package. Its message is above.")


def gather_wheels(folder: Path, arch: str, python: str) -> None:
    # pip would choose dependencies for this machine's Python and system, so it is given the whole list.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC[1] + 1))]
    target = [f"--python-version={python}", *(f"--platform={tag}_{arch}" for tag in tags)]
    pins = CHECKOUT / "pins" / "gateway.txt"
    pip("download", "--no-deps", "--only-binary=:all:", *target, "--dest", folder, "--requirement", pins)
    pip("wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)


def build(arch: str, python: str, output: Path) -> Path:
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    archive = output / f"softgauge-{version}-{arch}-py{python}.pyz"
    with tempfile.TemporaryDirectory() as scratch:
        content = Path(scratch)
        gather_wheels(content / "wheels", arch, python)
        shutil.copy(DEPLOY / "install.py", content / "__main__.py")
        for name in ("softgauge.service", "gateway.toml"):
            shutil.copy(DEPLOY / name, content)
        files = {
            path.relative_to(content).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in sorted(content.rglob("*.*"))
        }
        manifest = {"version": version, "arch": arch, "python": python, "files": files}
        (content / "manifest.json").write_text(json.dumps(manifest, indent=1))
        output.mkdir(parents=True, exist_ok=True)
        partial = archive.with_suffix(".partial")
        zipapp.create_archive(content, partial)
    return partial.replace(archive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=architecture, required=True, help="`uname -m` on the gateway")
    parser.add_argument("--python", type=python_version, required=True, help="the gateway's, such as 3.11")
    parser.add_argument("--output", type=Path, default=Path("dist"), help="a folder (default: dist)")
    options = parser.parse_args()
    try:
        archive = build(options.arch, options.python, options.output)
    except OSError as error:
        sys.exit(f"No archive was written: {error}")
    print(f"Wrote {archive} ({archive.stat().st_size / 1e6:.0f} MB)")
    print(f"SHA-256 {hashlib.sha256(archive.read_bytes()).hexdigest()}")
    print(f"Copy it to the gateway, and run there: sudo python{options.python} {archive.name}")


if __name__ == "__main__":
    main()
