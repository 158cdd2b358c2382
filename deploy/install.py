"""Installs or upgrades softgauge from this archive, or goes back to the release before.

Configuration in /etc/softgauge and state in /var/lib/softgauge are kept.
"""

# This is the archive's __main__.py. It keeps to the standard library and to the syntax of Python 3.6,
# so that a gateway with the wrong Python still gets a clear refusal.

import argparse
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

GLIBC = (2, 28)
NO_32_BIT = (
    "softgauge cannot run on a 32-bit system, because ONNX Runtime has no 32-bit ARM or x86 build. "
    "Put a 64-bit Linux on the gateway (a Raspberry Pi 3 or later can run one)."
)

GROUP, COMMAND = "softgauge-engineers", "usr/local/bin/softgauge-edge"
# It names its own release, not the `current` link, so a running gateway never mixes two releases.
# An engineer's command runs as the service's user, which alone can open the state folder.
LAUNCHER = """#!{python} -IS
import grp, os, sys
try:
    engineer = os.geteuid() != 0 and grp.getgrnam("{group}").gr_gid in os.getgroups()
except KeyError:
    engineer = False
if engineer and os.path.exists("/usr/bin/sudo"):
    os.execv("/usr/bin/sudo", ["sudo", "-n", "-u", "softgauge", "/{command}", *sys.argv[1:]])
sys.path.append(os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "lib"))
from softgauge_edge.cli import main
main()
"""
# Importing every module proves the binaries on this processor. It also writes the bytecode that the
# service, which cannot write here, would otherwise compile at each start.
TRIAL = """import importlib, pkgutil, sys
sys.path.append(sys.argv[1])
import softgauge_edge
for module in pkgutil.walk_packages(softgauge_edge.__path__, "softgauge_edge."):
    importlib.import_module(module.name)
"""
USER = f'u softgauge - "softgauge soft sensors" /var/lib/softgauge\ng {GROUP}'
SUDOERS = f"%{GROUP} ALL=(softgauge) NOPASSWD: /{COMMAND}\n"
FOLDERS = "d /etc/softgauge 0770 root softgauge\nd /var/lib/softgauge 0750 softgauge softgauge\n"
FIRST_STEPS = f"""To set it up from the workbench:
  sudo usermod -aG {GROUP} YOUR-USER && sudo systemctl enable --now softgauge
Or from here:
  1. Copy your sensor files to /etc/softgauge, and edit /etc/softgauge/gateway.toml.
  2. sudo -u softgauge softgauge-edge trust /etc/softgauge/gateway.toml
  3. sudo -u softgauge softgauge-edge check /etc/softgauge/gateway.toml
  4. sudo systemctl enable --now softgauge"""


class Refusal(Exception):
    pass


class Machine(NamedTuple):
    arch: str
    is_64_bit: bool
    python: str
    libc: str


def this_machine() -> Machine:
    # A Raspberry Pi often runs 32-bit programs on a 64-bit kernel, so `uname` alone would mislead.
    python = ".".join(platform.python_version_tuple()[:2])
    return Machine(platform.machine(), sys.maxsize > 2**32, python, " ".join(platform.libc_ver()))


def check_match(manifest: Any, machine: Machine) -> None:
    rebuild = f"make archive ARCH={machine.arch} GATEWAY_PYTHON="
    if not machine.is_64_bit:
        raise Refusal(NO_32_BIT)
    if machine.arch != manifest["arch"]:
        raise Refusal(
            f"This archive is for {manifest['arch']}, and this machine is {machine.arch}. "
            f"Build another: {rebuild}{manifest['python']}"
        )
    if machine.python != manifest["python"]:
        remedy = f"Run it with python{manifest['python']}"
        if int(machine.python.partition(".")[2]) >= 11:
            remedy += f", or build another: {rebuild}{machine.python}"
        raise Refusal(
            f"This archive is for Python {manifest['python']}, and this is {machine.python}. {remedy}"
        )
    name, _, version = machine.libc.partition(" ")
    if name != "glibc" or tuple(map(int, version.split(".")[:2])) < GLIBC:
        raise Refusal(
            f"softgauge needs Linux with glibc {GLIBC[0]}.{GLIBC[1]} or later, and this machine has "
            f"{machine.libc.strip() or 'another C library'}. Use Debian 12, Ubuntu 24.04, RHEL 8 or later."
        )


def read_archive(path: Path) -> Any:
    """The manifest and the files, once all of them are known to be whole."""
    damaged = Refusal(f"{path} is damaged. Copy it to the gateway again.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            files = {name: archive.read(name) for name in manifest["files"]}
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise damaged from error
    if manifest["files"] != {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}:
        raise damaged
    return manifest, files


def run(*command: str, given: str = "") -> str:
    """What went wrong, or nothing if the command succeeded."""
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    return (result.stderr.strip() or f"exit status {result.returncode}") if result.returncode else ""


def point(link: Path, target: str) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    new = link.with_name(f".{link.name}.new")
    new.unlink(missing_ok=True)
    new.symlink_to(target)
    new.replace(link)


class Installation:
    """/opt/softgauge holds a folder for each release, and the links `current` and `previous`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "opt/softgauge"
        self.has_systemd = root == Path("/") and Path("/run/systemd/system").is_dir()

    def release(self, link: str) -> str:
        return (self.home / link).resolve().name if (self.home / link).exists() else ""

    def flush(self) -> None:
        if self.root == Path("/"):  # A disk image is flushed when it is unmounted.
            os.sync()

    def lock(self) -> None:
        import fcntl  # Not on Windows, where the archive's builder imports this file.

        self.home.mkdir(parents=True, exist_ok=True)
        try:
            fcntl.flock(os.open(self.home, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Refusal("Another installation is under way. Wait for it to end.") from error

    def install(self, manifest: Any, files: Any) -> None:
        python = os.path.realpath(sys.executable)
        digest = hashlib.sha256(json.dumps([manifest, python]).encode()).hexdigest()
        name, before = f"{manifest['version']}-{digest[:8]}", self.release("current")
        if not (self.home / name).exists():
            self.unpack(files, python, name)
        self.make_user_and_folders(files["gateway.toml"])
        self.activate(name)
        print(f"softgauge {name} is {'already ' if name == before else ''}installed.")
        if not before:
            print(FIRST_STEPS)
        elif name != before:
            print(f"To go back to {before}: sudo python3 /opt/softgauge/current/install.py --roll-back")

    def roll_back(self) -> None:
        name = self.release("previous")
        if not name:
            raise Refusal(f"There is no earlier release in {self.home} to go back to.")
        self.activate(name)
        print(f"softgauge is back at {name}. Roll back again to undo this.")
        print("An older release may start without corrections and freezes. See `softgauge-edge correction`.")

    def unpack(self, files: Any, python: str, name: str) -> None:
        staging = self.home / "unpacking"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            (staging / "bin").mkdir(parents=True)
            for member, data in files.items():
                if member.endswith(".whl"):
                    zipfile.ZipFile(io.BytesIO(data)).extractall(staging / "lib")
                else:
                    (staging / member.replace("__main__", "install")).write_bytes(data)
            (staging / "bin/softgauge-edge").write_text(
                LAUNCHER.format(python=python, group=GROUP, command=COMMAND)
            )
            (staging / "bin/softgauge-edge").chmod(0o755)
            problem = run(python, "-IS", "-c", TRIAL, str(staging / "lib"))
            if problem:
                raise Refusal(f"This release does not run on this machine, and was not installed:\n{problem}")
            self.flush()  # After a power cut, a release that has its name is whole.
            staging.rename(self.home / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def make_user_and_folders(self, sample: bytes) -> None:
        config = self.root / "etc/softgauge/gateway.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        if not config.exists():
            config.write_bytes(sample)
        if os.geteuid() == 0:
            for program, lines in (("systemd-sysusers", USER), ("systemd-tmpfiles --create", FOLDERS)):
                problem = run(*program.split(), f"--root={self.root}", "-", given=lines)
                if problem:
                    raise Refusal(f"Cannot set up the user softgauge and its folders: {problem}")
            self.admit_engineers()

    def admit_engineers(self) -> None:
        """sudo passes over a file with a dot in its name, so it never reads half of this one."""
        rule = self.root / "etc/sudoers.d/softgauge"
        rule.parent.mkdir(mode=0o750, exist_ok=True)
        rule.with_suffix(".new").write_text(SUDOERS)
        rule.with_suffix(".new").chmod(0o440)
        rule.with_suffix(".new").replace(rule)

    def activate(self, name: str) -> None:
        """Switch to a release. A service that was running and does not start on it gets its old one back."""
        before = self.release("current")
        was_running = self.has_systemd and not run("systemctl", "is-active", "softgauge")
        self.switch(name)
        if name == before:
            return
        if was_running and run("systemctl", "restart", "softgauge"):
            self.switch(before)
            problem = run("systemctl", "restart", "softgauge")
            raise Refusal(
                f"The service did not start on {name}, so {before} is back "
                f"{'but did not start either' if problem else 'and running'}. "
                "The cause is in: journalctl -u softgauge"
            )
        if before:
            point(self.home / "previous", before)
        for installer in list(self.home.glob("[0-9]*/install.py")):
            if installer.parent.name not in (name, before):
                shutil.rmtree(installer.parent)

    def switch(self, name: str) -> None:
        unit = self.root / "etc/systemd/system/softgauge.service"
        unit.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.home / name / unit.name, unit.with_suffix(".new"))
        unit.with_suffix(".new").replace(unit)
        point(self.root / COMMAND, "/opt/softgauge/current/bin/softgauge-edge")
        point(self.home / "current", name)
        self.flush()
        if self.has_systemd:
            run("systemctl", "daemon-reload")


def check_access(root: Path) -> None:
    if root == Path("/") and os.geteuid() != 0:
        raise Refusal("This needs root. Run it again with sudo.")
    if root == Path("/") and os.path.realpath(sys.executable).startswith(("/home/", "/root/")):
        raise Refusal(f"The service cannot use {sys.executable}, in a home folder. Use the system's Python.")
    if not shutil.which("systemd-sysusers"):
        raise Refusal("This machine has no systemd, which the installer needs to set up the service.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roll-back", action="store_true", help="go back to the release before")
    parser.add_argument(
        "--root", type=Path, default=Path("/"), help="install under this folder, for a disk image"
    )
    options = parser.parse_args()
    installation, archive = Installation(options.root.resolve()), Path(__file__).parent
    os.umask(0o022)
    try:
        if not options.roll_back:
            if not archive.is_file():
                raise Refusal("To install, run the .pyz archive that `make archive` builds.")
            manifest, files = read_archive(archive)
            check_match(manifest, this_machine())
        check_access(installation.root)
        installation.lock()
        if options.roll_back:
            installation.roll_back()
        else:
            installation.install(manifest, files)
    except (Refusal, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
